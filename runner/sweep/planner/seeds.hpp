#pragma once

#include "sweep/planner/tuning.hpp"

namespace memgrid {

/// Decides the compared rows: those at each configuration's value, with the seeds that its comparisons need.
void choose_seeds(const Experiment& experiment, const Configurations& configurations,
                  const std::vector<TunedValue>& values, const OutcomeOf& outcome_of, Decisions& decisions);

}  // namespace memgrid
