#include "store/own_files.hpp"

#include <fmt/format.h>

#include <fstream>
#include <sstream>

#include "store/records.hpp"
#include "support/hash.hpp"
#include "train/checkpoint.hpp"

namespace memgrid {
namespace {

std::string hash_of_checksums(const SafetensorsFile& file) {
  Hasher hasher;
  for (const auto& [name, entry] : file.entries()) {
    if (const std::string* checksum = file.find_metadata("checksum:" + name)) hasher.add(name + *checksum);
  }
  return to_hex(hasher.digest());
}

}  // namespace

std::string weights_hash(const fs::path& file) { return hash_of_checksums(SafetensorsFile(file)); }

void require_own_model_file(const SafetensorsFile& file) {
  const fs::path folder = file.path().parent_path();
  const fs::path name = file.path().filename();
  const bool is_weights = name == run_files::kWeights;
  if (!is_weights && name != run_files::kCheckpoint && name != run_files::kOlderCheckpoint) return;
  const auto refuse = [&](const std::string& fault) {
    throw Error(fmt::format("{} {}; to open it all the same, give it another name", file.path().string(), fault));
  };
  if (fs::exists(folder / run_files::kSettings)) {
    StoredRun run = read_stored_run(folder);
    if (!is_weights) run.spec.settings = {};  // A later start may have changed those outside the id.
    if (!was_written_by(file, run.id, run.spec)) refuse("belongs to another run than " + run.id);
  }
  const std::optional<RunRecord> record = is_weights ? read_record(folder) : std::nullopt;
  if (!record || !record->result || record->result->weights_hash.empty()) return;
  if (hash_of_checksums(file) != record->result->weights_hash) refuse("is not the model that the run scored");
}

std::optional<std::string> read_own_metrics(const fs::path& folder, const std::optional<RunResult>& result) {
  // Read and not mapped, because a resuming run shortens the file.
  std::ostringstream stream;
  stream << std::ifstream(folder / run_files::kMetrics).rdbuf();
  std::string text = std::move(stream).str();
  if (result && !result->metrics_hash.empty() && to_hex(hash_bytes(text)) != result->metrics_hash) return std::nullopt;
  return text;
}

}  // namespace memgrid
