#pragma once

#include "cuda_tests/any_gpu/rig.hpp"

namespace memgrid::gpu_tests {

/// Makes a body's tensors for an extent of the given size. Outputs start as random numbers too.
using BodyCase = std::function<kernels::Kernel(Rig& rig, kernels::Extent extent)>;

std::vector<BodyCase> body_cases();

}  // namespace memgrid::gpu_tests
