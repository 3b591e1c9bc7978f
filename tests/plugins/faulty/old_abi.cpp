// A plugin from another release. Its code must never be called.

#include <cstdlib>
#include <memgrid/plugin.hpp>

namespace {
[[gnu::constructor]] void start() { std::abort(); }
}  // namespace

extern "C" __attribute__((visibility("default"))) const memgrid::PluginEntry memgrid_plugin{
    memgrid::kAbiVersion - 1, memgrid::kLibraryAbi, []() -> memgrid::Plugin { std::abort(); }};
