#pragma once

// Testing an operand's type for every pack costs a GPU registers, and keeps its loads from being issued together. So
// a body of a training step lists its operands, each with the type that it has in a bf16 step:
//
//   void each_operand(Visit visit) { visit(x, kWide); visit(out, kNarrow); }
//
// It is then compiled for that mix and for all f32, with the types as constants, and once more for any other mix.

#include "common/floats.hpp"

namespace memgrid::kernels {

inline constexpr bool kWide = false;
inline constexpr bool kNarrow = true;

struct SetType {
  bool is_mixed;
  MEMGRID_SHARED void operator()(Floats& operand, bool in_mix) const { operand.is_narrow = is_mixed && in_mix; }
};

struct TestType {
  bool is_mixed;
  bool* all_fit;
  MEMGRID_SHARED void operator()(const Floats& operand, bool in_mix) const {
    *all_fit = *all_fit && (!operand || operand.is_narrow == (is_mixed && in_mix));
  }
};

template <class Body>
concept ListsOperands = requires(Body body) {
  body.each_operand(SetType{});
};

/// Whether the operands that are present have the types of a bf16 step or, unless `is_mixed`, are all f32.
template <ListsOperands Body>
MEMGRID_SHARED bool has_types(Body body, bool is_mixed) {
  bool all_fit = true;
  body.each_operand(TestType{is_mixed, &all_fit});
  return all_fit;
}

template <ListsOperands Body>
MEMGRID_SHARED Body with_types(Body body, bool is_mixed) {
  body.each_operand(SetType{is_mixed});
  return body;
}

/// Calls run(body). Each call below is inlined, so the compiler folds the tests of type in the first two.
template <class Body, class Run>
MEMGRID_SHARED void with_known_types(const Body& body, Run run) {
  if constexpr (ListsOperands<Body>) {
    if (has_types(body, false)) return run(with_types(body, false));
    if (has_types(body, true)) return run(with_types(body, true));
  }
  run(body);
}

/// The same for one tensor, in a body that is too large to copy.
template <class Run>
MEMGRID_SHARED void with_known_type(Floats tensor, Run run) {
  tensor.is_narrow ? run(Floats{tensor.data, kNarrow}) : run(Floats{tensor.data, kWide});
}

}  // namespace memgrid::kernels
