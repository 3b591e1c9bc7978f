#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "train/logged.hpp"
#include "train/numerics.hpp"
#include "train/run_plan.hpp"
#include "train/trunk.hpp"

namespace memgrid {

/// What the store keeps in a run's folder, beside the files of train().
namespace run_files {
inline constexpr const char* kSettings = "settings.json";
inline constexpr const char* kResult = "result.json";
inline constexpr const char* kProgress = "progress.json";
inline constexpr const char* kLog = "log.txt";
inline constexpr const char* kLock = "lock";
}  // namespace run_files

/// In the store's root. All runs share the timed choices of GPU kernels, so a run made again gives the same bits.
inline constexpr const char* kTuningFile = "tuning.jsonl";

enum class RunState { kQueued, kRunning, kDone, kFailed, kDiverged, kStale };
/// "queued", "running", "done", "failed", "diverged" or "stale".
std::string_view to_string(RunState state);

/// Plugin name to the hash of its file.
using PluginHashes = std::map<std::string, std::string>;

/// What a run that reached its last step records.
struct RunResult {
  int64_t steps = 0;
  double flops = 0;  ///< A large budget is past the range of 64-bit integers.
  int64_t tokens = 0;
  double nats_per_token = 0;
  std::optional<double> nats_per_byte;  ///< Unknown without a tokeniser.
  double seconds = 0;
  ParameterCounts parameters;
  double passes = 0;
  std::string device;  ///< "cpu" or "cuda".
  std::string device_name;
  int64_t threads = 0;  ///< 0 on a GPU.
  std::string precision;
  std::string validation_fingerprint;  ///< Scores compare only where this is equal.
  std::string build_hash;              ///< Of the program, its libraries and the back end.
  PluginHashes plugin_hashes;
  std::map<std::string, std::string> versions;   ///< Of memgrid, the driver and the libraries.
  std::string module;                            ///< The back end's, such as "cpu-avx2". Empty in release 0.1.
  std::vector<std::filesystem::path> libraries;  ///< Every shared library that its last process had loaded.
  int64_t numerics = kUnrecordedNumerics;
  std::string tokenizer_hash;  ///< Empty without one, and in release 0.1, like the two below.
  std::string metrics_hash;
  std::string weights_hash;                      ///< Of the tensors' checksums.
  std::string blow_up;                           ///< How it blew up, if it did.
  Logged logged;                                 ///< The means over the last tenth of the run.
  std::vector<std::string> changed_on_resuming;  ///< Such as "threads (1, 2)".
  int64_t branched_at = 0;  ///< The steps that it took from its trunk. `flops` and `seconds` include them.
};

/// The device's kind with the libraries, instructions and kernels that decide its rounding: "cpu vectors=avx2 …".
std::string describe_back_end(std::string_view device, const std::map<std::string, std::string>& versions);

/// How far an unfinished run has come.
struct LiveProgress {
  int64_t step = 0;
  int64_t steps = 0;
  double loss = 0;
  double seconds_per_step = 0;
};

struct RunStatus {
  RunState state = RunState::kQueued;
  std::string cause;                     ///< Why it is failed, diverged or stale, or what puts its score in doubt.
  std::optional<RunResult> result;       ///< There exactly when it is done or stale.
  std::optional<LiveProgress> progress;  ///< Of a run that is running or was interrupted.
  bool outdated = false;                 ///< Whether one of its plugins has been rebuilt since it ended.
  int64_t ended_at = 0;                  ///< In milliseconds since 1970.
};

/// What a run was started with.
struct StoredRun {
  std::string id;
  RunSpec spec;  ///< As stored: resolve_run() fills in the keys added since.
  std::vector<std::filesystem::path> plugin_folders;
  PluginHashes plugin_hashes;
  std::string keep;     ///< "checkpoint", "weights" or "results".
  int64_t threads = 0;  ///< 0 on a GPU.
  std::string tokenizer_hash;
  Trunk trunk;
};

/// Throws an Error where the folder holds no run, another run's settings, or a newer format.
StoredRun read_stored_run(const std::filesystem::path& folder);

/// The folder that --results names. Making a Store creates nothing.
class Store {
 public:
  explicit Store(std::filesystem::path root) : root_(std::move(root)) {}

  const std::filesystem::path& root() const { return root_; }
  std::filesystem::path run_folder(const std::string& id) const { return root_ / "runs" / id; }
  std::filesystem::path trunk_folder(const std::string& id) const { return root_ / "trunks" / id; }
  std::filesystem::path timings_folder() const { return root_ / "timings"; }
  /// Holds runs.csv, the tables and the snapshot.
  std::filesystem::path experiment_folder(const std::string& name) const { return root_ / name; }
  std::filesystem::path snapshot_file(const std::string& name) const { return root_ / name / "experiment.json"; }

  /// The runs that have ever started, and the experiments that have a snapshot. Both are sorted.
  std::vector<std::string> run_ids() const;
  std::vector<std::string> experiment_names() const;

  /// A run is stale when the registry holds another build of one of its plugins. An unknown id is queued.
  RunStatus status(const std::string& id, const Registry& registry) const;

  /// The folder of the run that a folder, an id or the start of one id names. The Error lists candidates.
  std::filesystem::path find_run(const std::string& name) const;

 private:
  std::filesystem::path root_;
};

}  // namespace memgrid
