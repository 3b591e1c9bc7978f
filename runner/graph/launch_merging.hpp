#pragma once

// Passes that mark the launches which a GPU can run as one kernel, by the rules of common/merging.hpp.

#include <vector>

#include "common/launch.hpp"

namespace memgrid {

/// Whether `next` can be the epilogue of `product`, which comes just before it.
bool is_epilogue(const kernels::Launch& product, const kernels::Launch& next);

/// Brings together products of which each takes rows that the one before has finished, and marks them as chains.
/// Epilogues must be marked already. Returns where each launch was before.
std::vector<size_t> chain_products(std::vector<kernels::Launch>& launches);

/// Brings small, independent launches of one kind together, and marks them as groups. The longest chain of launches
/// gets no longer. Returns where each launch was before.
std::vector<size_t> group_launches(std::vector<kernels::Launch>& launches);

}  // namespace memgrid
