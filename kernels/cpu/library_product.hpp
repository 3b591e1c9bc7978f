#pragma once

#include <functional>

#include "common/calls.hpp"

namespace memgrid::cpu {

/// One product, of a batch of one, on the calling thread, given that thread's scratch memory.
struct PreparedProduct {
  std::function<void(float* scratch)> multiply;
  int64_t scratch_floats = 0;
};

/// Through oneDNN: in bf16 where the inputs are and the processor has the instructions, and else in f32.
PreparedProduct prepare_library_product(const kernels::Matmul& call);

/// Whether oneDNN is the faster for this type: with AMX, which memgrid's own product does not use, and without AVX2.
/// MEMGRID_CPU_PRODUCTS overrides it.
bool prefers_library(bool is_narrow);

bool library_has_bf16();

}  // namespace memgrid::cpu
