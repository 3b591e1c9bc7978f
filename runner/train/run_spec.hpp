#pragma once

#include <string>
#include <vector>

#include "loader/registry.hpp"

namespace memgrid {

/// All that defines a run. `settings` holds every key in full, such as "model.width", "memory.plugin" and
/// "optim.tables.beta1", with defaults filled in and paths absolute.
struct RunSpec {
  int64_t seed = 1;
  Settings settings;
  double step_seconds = 0;  ///< As timed, for a budget of time. 0 until then.
};

/// A section whose key "plugin" names a plugin. That plugin's options are further keys of the section.
struct PluginSection {
  std::string name;
  PluginKind kind;
  std::string default_plugin;  ///< For the memory this is "none", which is no plugin.
};
std::vector<PluginSection> plugin_sections();

/// The keys that belong to no plugin, each section's "plugin" among them.
Schema core_schema();

/// The core keys, and those of the plugins that `changes` selects.
Schema run_schema(const Registry& registry, const Settings::Map& changes);

/// The defaults with `changes`, checked one by one. Throws SettingError.
/// It also brings up to date the settings of a stored run, which lack the keys added since.
RunSpec resolve_run(const Registry& registry, int64_t seed, const Settings::Map& changes);

/// The plugin of a section, or null for "none".
const LoadedPlugin* plugin_of(const Registry& registry, const Settings& settings, const std::string& section);

/// Opens what the `[data]` keys name. Throws SettingError.
Corpus open_corpus(const Registry& registry, const Settings& settings);

}  // namespace memgrid
