#pragma once

// What a sweep settles before its first run starts.

#include "store/store.hpp"
#include "sweep/schedule/causality_gate.hpp"
#include "sweep/schedule/machine.hpp"

namespace memgrid {

/// Gives the runs their recorded times of a step, with a note where those come from other hardware.
void use_recorded_timings(Experiment& experiment, const Store& store, const Registry& registry, DeviceKind device,
                          const std::string& device_name);

/// Shares the machine out among the runs that could start at once in an empty store, so that results do not change it.
Machine share_among_first(const Machine& machine, const Experiment& whole, const std::vector<PlannedRun>& runs);

/// Throws if a plugin of one of these runs sees what it is asked to predict. Returns one run for each configuration
/// that crashed or hung in the check.
std::vector<const Run*> refuse_peeking(CausalityGate& gate, const Experiment& experiment,
                                       const std::vector<const Run*>& runs, const Registry& registry,
                                       DeviceKind device);

}  // namespace memgrid
