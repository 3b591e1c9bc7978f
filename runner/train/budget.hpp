#pragma once

#include "train/run_plan.hpp"

namespace memgrid {

/// The key that bears the name of the budget's plugin, such as "budget.flops", and its value if that is a number.
std::string budget_key(const Settings& settings);
std::optional<double> budget_size(const Settings& settings);

/// Whether the run's length depends on how long its steps take: its budget leaves the option `step_seconds` at 0.
bool budget_needs_timing(const Settings& settings);

/// Whether it does, and no step has been timed yet. Its number of steps is then a guess.
bool awaits_timing(const RunSpec& spec);

/// Asks the budget's plugin, with its options `parameters` and `step_seconds` filled in where it leaves them at 0.
/// `plan` needs its costs of a step and its parameters.
int64_t count_steps(const RunSpec& spec, const Registry& registry, const RunPlan& plan, DeviceKind device);

/// For want of a measurement: the FLOPs a second of one core, or of one GPU.
constexpr double guessed_flops(DeviceKind device) { return device == DeviceKind::kCuda ? 100e12 : 50e9; }

}  // namespace memgrid
