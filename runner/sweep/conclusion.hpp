#pragma once

// What a sweep leaves when its last run has ended.

#include "sweep/schedule/supervisor.hpp"

namespace memgrid {

/// Writes runs.csv and the report for the whole experiment, and returns the table for the terminal.
std::string write_tables(const Experiment& whole, const Store& store);

struct SweepOutcome {
  std::vector<RunStatus> statuses;  ///< Of the runs that the sweep came to want.
  int64_t unscored = 0;             ///< Those that failed, or diverged where a comparison needs them.
};
SweepOutcome outcome_of(const Experiment& whole, const Sweep& sweep, const SweepEnd& end);

}  // namespace memgrid
