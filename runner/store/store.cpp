#include "store/store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "store/records.hpp"
#include "store/run_lock.hpp"
#include "support/text.hpp"

namespace memgrid {
namespace {

/// The names of the folders in `parent` that hold the file.
std::vector<std::string> folders_with(const fs::path& parent, const fs::path& file) {
  std::vector<std::string> names;
  if (!fs::is_directory(parent)) return names;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent)) {
    std::error_code unreadable;
    if (fs::exists(entry.path() / file, unreadable)) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> rebuilt_plugins(const PluginHashes& hashes, const Registry& registry) {
  std::vector<std::string> names;
  for (const auto& [name, hash] : hashes) {
    const auto plugin = registry.plugins().find(name);
    if (plugin != registry.plugins().end() && plugin->second.file_hash != hash) names.push_back(name);
  }
  return names;
}

std::vector<std::string> doubts_about(const RunResult& result) {
  std::vector<std::string> doubts;
  if (!result.blow_up.empty()) doubts.push_back(result.blow_up);
  if (!result.changed_on_resuming.empty()) {
    doubts.push_back(fmt::format("it resumed with a change of {}", fmt::join(result.changed_on_resuming, " and ")));
  }
  return doubts;
}

std::string list_candidates(const Store& store, const std::vector<std::string>& ids) {
  constexpr size_t kMostListed = 20;
  std::string list;
  for (size_t i = 0; i < std::min(ids.size(), kMostListed); ++i) {
    list += "\n  " + printable(ids[i]);
    try {
      const RunSpec spec = read_stored_run(store.run_folder(ids[i])).spec;
      list += printable(fmt::format("  memory.plugin={} seed={}", memory_names(spec.settings), spec.seed));
    } catch (const Error&) {
      list += "  (unreadable)";
    }
  }
  return ids.size() > kMostListed ? fmt::format("{}\n  and {} more", list, ids.size() - kMostListed) : list;
}

}  // namespace

std::string_view to_string(RunState state) {
  constexpr std::array kNames{"queued", "running", "done", "failed", "diverged", "stale"};
  return kNames.at(static_cast<size_t>(state));
}

std::string describe_back_end(std::string_view device, const std::map<std::string, std::string>& versions) {
  constexpr std::array<std::string_view, 4> kKeepTheBits{"memgrid", "driver", "uploads", "branches"};
  std::string text(device);
  for (const auto& [name, version] : versions) {
    if (std::ranges::count(kKeepTheBits, name) == 0) text += fmt::format(" {}={}", name, version);
  }
  return text;
}

std::vector<std::string> Store::run_ids() const { return folders_with(root_ / "runs", run_files::kSettings); }
std::vector<std::string> Store::experiment_names() const { return folders_with(root_, snapshot_file("").filename()); }

RunStatus Store::status(const std::string& id, const Registry& registry) const {
  const fs::path folder = run_folder(id);
  // The lock is looked at first: a run writes its record before it lets go, so it never seems queued in between.
  const bool locked = is_locked(folder / run_files::kLock);
  std::optional<RunRecord> record = read_record(folder);
  if (!record) return {.state = locked ? RunState::kRunning : RunState::kQueued, .progress = read_progress(folder)};

  RunStatus status{record->state, record->cause, std::move(record->result), std::nullopt, false, record->ended_at};
  if (status.state == RunState::kFailed) {
    status.progress = read_progress(folder);
    return status;
  }
  if (status.result) status.cause = fmt::format("{}", fmt::join(doubts_about(*status.result), "; "));
  const std::vector<std::string> rebuilt = rebuilt_plugins(record->plugin_hashes, registry);
  if (rebuilt.empty()) return status;
  status.outdated = true;
  status.cause += fmt::format("{}rebuilt since it ran: {}", status.cause.empty() ? "" : "; ", fmt::join(rebuilt, ", "));
  if (status.state == RunState::kDone) status.state = RunState::kStale;
  return status;
}

fs::path Store::find_run(const std::string& name) const {
  for (const fs::path& folder : {fs::path(name), run_folder(name)}) {
    std::error_code unreadable;
    if (!name.empty() && fs::exists(folder / run_files::kSettings, unreadable)) return folder;
  }
  const std::vector<std::string> ids = run_ids();
  std::vector<std::string> matches;
  std::ranges::copy_if(ids, std::back_inserter(matches), [&](const auto& id) { return id.starts_with(name); });
  if (matches.size() == 1 && !name.empty()) return run_folder(matches[0]);
  const std::string root = printable(root_.string());
  if (matches.size() > 1) {
    throw Error(fmt::format("'{}' starts the ids of {} runs in {}:{}", printable(name), matches.size(), root,
                            list_candidates(*this, matches)));
  }
  throw Error(fmt::format("'{}' is neither a run's folder nor an id in {}{}", printable(name), root,
                          ids.empty() ? ", which has no runs; --results names another store"
                                      : ", which has:" + list_candidates(*this, ids)));
}

}  // namespace memgrid
