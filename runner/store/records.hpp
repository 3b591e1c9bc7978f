#pragma once

// The JSON files of a run's folder. Only the holder of the folder's lock writes them.

#include "store/store.hpp"
#include "support/json.hpp"

namespace memgrid {

/// How a run ended: done with its result, or failed or diverged with the cause.
struct RunRecord {
  RunState state = RunState::kFailed;
  std::string cause;
  int64_t step = 0;  ///< At which it failed or diverged.
  std::optional<RunResult> result;
  PluginHashes plugin_hashes;
  int64_t ended_at = 0;  ///< write_record() sets it.
};

void write_stored_run(const std::filesystem::path& folder, const StoredRun& run);

void write_record(const std::filesystem::path& folder, const RunRecord& record);
/// Nothing for a run that has not ended. A damaged record, or another run's, reads as a failure, so that the run is
/// made again.
std::optional<RunRecord> read_record(const std::filesystem::path& folder);

/// Progress is only ever shown, so it is not synced, and a failure to write or read it is let pass.
void write_progress(const std::filesystem::path& folder, const LiveProgress& progress);
std::optional<LiveProgress> read_progress(const std::filesystem::path& folder);

/// Removes what a run that has ended does not keep, and what a killed process left half written.
void tidy_run(const std::filesystem::path& folder, const std::string& keep);
void remove_partial_files(const std::filesystem::path& folder);
bool has_checkpoint(const std::filesystem::path& folder);

Json json_of(const ParameterCounts& parameters);

}  // namespace memgrid
