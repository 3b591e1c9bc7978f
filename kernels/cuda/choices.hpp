#pragma once

#include <map>
#include <string>

namespace memgrid::gpu {

/// The alternatives that the environment can select; see docs/gpu.md.
struct Choices {
  std::string attention = "checked";  ///< MEMGRID_CUDA_ATTENTION: checked, flash or simple.
  std::string products = "timed";     ///< MEMGRID_CUDA_PRODUCTS: timed, first or plain.
  std::string teams = "mixed";        ///< MEMGRID_CUDA_TEAMS: mixed or warps.
  std::string symmetry = "unused";    ///< MEMGRID_CUDA_SYMMETRY: unused or halves.
  std::string uploads = "direct";     ///< MEMGRID_CUDA_UPLOADS: direct or ahead.
  std::string epilogues = "chained";  ///< MEMGRID_CUDA_EPILOGUES: chained, fused or separate.
  std::string head = "fused";         ///< MEMGRID_CUDA_HEAD: fused or bands.
  std::string groups = "all";         ///< MEMGRID_CUDA_GROUPS: all, bodies or none.
  int branches = 8;                   ///< MEMGRID_CUDA_BRANCHES.

  /// Throws an Error for a value that means nothing.
  static Choices from_environment();
  std::map<std::string, std::string> named() const;
};

}  // namespace memgrid::gpu
