#pragma once

#include <span>
#include <vector>

#include "common/launch.hpp"

namespace memgrid::gpu {

/// Where a launch goes. It follows the earlier launches of its branch, and those that it awaits on other branches.
struct Placing {
  int branch = 0;
  std::vector<size_t> awaits;
};

/// Spreads launches over at most `branches` branches, so that every two that conflict keep their order. While a branch
/// is free, a launch waits for nothing but what it depends on. Background launches have up to half as many branches
/// again to themselves, so that nothing else queues behind them. Branches are numbered as they come into use.
std::vector<Placing> place_on_branches(std::span<const kernels::Launch> launches, int branches);

}  // namespace memgrid::gpu
