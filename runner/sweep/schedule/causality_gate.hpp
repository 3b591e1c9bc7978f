#pragma once

#include <map>

#include "common/device.hpp"
#include "experiment/experiment.hpp"

namespace memgrid {

/// Keeps from training every memory that has not passed the causality check. Workers run the very builds that the
/// registry holds, so one check stands for all the runs of a configuration.
class CausalityGate {
 public:
  struct Refusal {
    std::string cause;
    bool is_verdict = false;  ///< Else the check itself crashed or hung.
  };

  /// Null for a run that may train. The check has a process of its own and computes on the CPU. In a build without
  /// that back end it takes `device` and this process, as CUDA does not survive a fork, and a crash ends the command.
  const Refusal* refusal(const Experiment& experiment, const Run& run, const Registry& registry, DeviceKind device);

  /// Checks many runs in one process, for refusal() to look up. It stops at the first verdict against one.
  void check(const Experiment& experiment, const std::vector<const Run*>& runs, const Registry& registry,
             DeviceKind device);

 private:
  std::map<Settings::Map, Refusal> outcomes_;  ///< By configuration. A pass has no cause.
};

}  // namespace memgrid
