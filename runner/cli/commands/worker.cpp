#include "sweep/schedule/worker.hpp"

#include "cli/command.hpp"

namespace memgrid {

Command worker_command() {
  return {.name = "worker",
          .operands = "FOLDER",
          .details = "Trains one run. 'memgrid run' starts it.",
          .example = "memgrid run experiments/quickstart.toml",
          .flags = {device_flag(),
                    {"supervisor", "PID", "the process to end with"},
                    {"smoke", "", "take a few steps"},
                    {"pinned", "HASH:FD:FILE", "a plugin's build", "", true}},
          .run = [](const Arguments& arguments) -> int {
            std::vector<PinnedLibrary> plugins;
            for (const std::string& word : arguments.texts("pinned")) plugins.push_back(pinned_library_of(word));
            return run_worker({arguments.operands()[0],
                               arguments.text("device") == "cuda" ? DeviceKind::kCuda : DeviceKind::kCpu,
                               arguments.count("supervisor", {.least = 1}), arguments.has("smoke"), plugins});
          }};
}

}  // namespace memgrid
