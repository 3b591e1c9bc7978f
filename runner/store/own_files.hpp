#pragma once

// Whether the large files in a run's folder are the ones that the run wrote.

#include "model/safetensors.hpp"
#include "store/store.hpp"

namespace memgrid {

/// The hash of the tensors' checksums, so it reads only the header.
std::string weights_hash(const fs::path& file);

/// Throws an Error if the file has the name and place of a run's weights or checkpoint, and is not that.
void require_own_model_file(const SafetensorsFile& file);

/// The text of a run's metrics, or nothing where it is not the one that its result names.
std::optional<std::string> read_own_metrics(const fs::path& folder, const std::optional<RunResult>& result);

}  // namespace memgrid
