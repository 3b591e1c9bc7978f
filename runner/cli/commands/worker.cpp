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
                    {"timing", "", "time them"},
                    {"pinned", "HASH:FD:FILE", "a plugin's build", "", true},
                    {"library", "HASH:FD:FILE", "the build of one of memgrid's libraries", "", true}},
          .run = [](const Arguments& arguments) -> int {
            const auto pinned = [&](const char* flag) {
              std::vector<PinnedLibrary> libraries;
              for (const std::string& word : arguments.texts(flag)) libraries.push_back(pinned_library_of(word));
              return libraries;
            };
            return run_worker({arguments.operands()[0],
                               arguments.text("device") == "cuda" ? DeviceKind::kCuda : DeviceKind::kCpu,
                               arguments.count("supervisor", {.least = 1}), arguments.has("smoke"), pinned("pinned"),
                               pinned("library"), arguments.has("timing")});
          }};
}

}  // namespace memgrid
