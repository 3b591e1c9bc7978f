#pragma once

#include <array>
#include <map>

#include "support/files.hpp"
#include "train/run_spec.hpp"

namespace memgrid {

/// A run's data, and the means to tell that it still is what was opened. Shards are too large to copy or to hash again,
/// so they are hashed once and then watched: no write leaves a file's change time as it was, even one that is undone.
class WatchedInputs {
 public:
  /// Opens the data. It watches the files that any corpus plugin maps, the tokeniser, and the files that options name.
  WatchedInputs(const Registry& registry, const Settings& settings);

  const Corpus& corpus() const { return corpus_; }
  /// Throws an Error that names a file which has changed since.
  void require_unchanged() const;

 private:
  /// The inode, the size, and the change time's seconds and nanoseconds. All are zero for a missing file.
  using Stamp = std::array<int64_t, 4>;
  static Stamp stamp_of(const fs::path& file);

  Corpus corpus_;
  std::map<fs::path, Stamp> stamps_;
};

}  // namespace memgrid
