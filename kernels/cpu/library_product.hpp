#pragma once

#include <functional>

#include "common/calls.hpp"

namespace memgrid::cpu {

/// One product on the calling thread, given that thread's scratch memory. Its result is f32, and `plus` is absent or
/// is the result itself.
struct PreparedProduct {
  std::function<void(const kernels::Matmul&, float* scratch)> multiply;
  int64_t scratch_floats = 0;
};

/// Through oneDNN: in bf16 where the inputs are and the processor has the instructions, and else in f32.
PreparedProduct prepare_library_product(const kernels::Matmul& call);

/// oneDNN's matmul primitive, which is its only way to bf16. It takes no scale.
PreparedProduct prepare_primitive(const kernels::Matmul& call);

bool has_bf16_instructions();

}  // namespace memgrid::cpu
