#pragma once

#include "sweep/slurm.hpp"

namespace memgrid {

struct Cluster {
  DeviceKind device = DeviceKind::kCuda;
  int64_t most_tasks = 1001;  ///< Slurm's default.
  bool answers = false;
};

struct RoundRequest {
  Store store;
  Cluster cluster;
  int64_t per_task = 2;
  bool rerun = false;
  bool dry = false;
  std::optional<std::set<std::string>> sent;  ///< What the earlier rounds sent. None for the user's own command.
};

/// Submits the runs of `selected` that are wanted so far: an array for those that can start, and one after it for each
/// further budget on their trunks. While the sweep has decisions to make, a last job submits the next round.
void submit_round(Experiment& whole, const Experiment& selected, const Registry& registry, const Slurm& slurm,
                  const RoundRequest& request);

}  // namespace memgrid
