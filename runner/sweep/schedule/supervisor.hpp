#pragma once

#include "sweep/schedule/causality_gate.hpp"
#include "sweep/schedule/machine.hpp"
#include "sweep/schedule/stop_signals.hpp"
#include "sweep/store.hpp"

namespace memgrid {

struct Sweep {
  const Experiment& experiment;
  const std::vector<PlannedRun>& runs;
  const Registry& registry;
  Store store;
  Machine machine;     ///< Shared out.
  bool rerun = false;  ///< Whether to redo the runs whose plugins have been rebuilt.
  bool smoke = false;  ///< Whether workers take a few steps and record nothing. The store is then a scratch folder.
  std::map<std::string, std::string> environment;  ///< Further variables for the workers.
  CausalityGate causality;                         ///< What has been checked already. The supervisor checks the rest.
  std::vector<std::map<std::string, std::string>> device_environments;  ///< Variables for each device, or empty.
};

struct SweepEnd {
  enum class Kind { kFinished, kInterrupted, kDiskFull, kAllFailing };
  Kind kind = Kind::kFinished;
  std::string cause;
  int64_t failed = 0;
};

/// Trains the runs that have not ended, each in its own process, and waits for those that another supervisor holds.
/// Throws when it comes to a run that cannot fit the machine.
SweepEnd supervise(const Sweep& sweep, const StopSignals& signals);

}  // namespace memgrid
