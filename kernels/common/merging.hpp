#pragma once

// What a GPU can do in fewer launches. The graph marks launches by these rules, and the CUDA back end merges them.

#include <concepts>

#include "common/group.hpp"
#include "common/launch.hpp"

namespace memgrid::kernels {

template <class Kind, class... Kinds>
concept OneOf = (std::same_as<Kind, Kinds> || ...);

/// The bodies of which a step has many small, independent launches.
template <class Kind>
concept GroupedBody = OneOf<Kind, Map, ColumnSums, AdamW, MovingAverage, ChunkSquares, UnitNorm, Descend>;

/// The bodies that can finish a product while its result is still on the chip.
template <class Kind>
concept Epilogue = OneOf<Kind, Rope, SwiGlu, SwiGluGradient, RmsNorm, RmsNormGradient>;

/// The columns of a result that one block of a GPU holds. A norm and the head need whole rows there.
inline constexpr int64_t kBlockColumns = 256;

inline bool is_aligned(Floats tensor) { return reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0; }

/// Whether memgrid's own tensor-core product takes it: the factors are in bf16, and all rows are whole packs of eight.
inline bool suits_tensor_cores(const Matmul& call) {
  const auto in_packs = [](const Matrix& matrix, int64_t rows, int64_t columns) {
    return is_aligned(matrix.data) &&
           (matrix.stride | matrix.batch_stride | (matrix.transposed ? rows : columns)) % 8 == 0;
  };
  return call.a.data.is_narrow && in_packs(call.a, call.m, call.k) && in_packs(call.b, call.k, call.n) &&
         in_packs(call.out, call.m, call.n) && is_aligned(call.plus) && (call.m | call.n | call.k) < (1 << 30);
}

inline bool suits_tensor_cores(const HeadGradient& call) {
  const HeadLoss& f = call.forward;
  return f.x.is_narrow && call.dx.is_narrow && !call.dlosses.is_narrow && f.width % 64 == 0 &&
         f.width <= kBlockColumns && (f.rows | f.vocab) < (1 << 30) && is_aligned(f.x) && is_aligned(f.weight) &&
         is_aligned(call.dx);
}

/// Stacks of matrices that are too small to fill a GPU, such as Muon's. cuBLASLt does larger ones better.
inline bool joins_groups(const Matmul& call) {
  return call.batch > 1 && call.m * call.n * call.k <= (1 << 26) && suits_tensor_cores(call);
}

// What each epilogue takes from the product, and that tensor's shape.
struct Taken {
  Floats tensor;
  Extent extent;
};
inline Taken taken_by(const Rope& body) {
  return {body.x, {body.position == nullptr ? body.rows : 0, body.heads.qkv_width()}};
}
inline Taken taken_by(const SwiGlu& body) { return {body.x, {body.extent.rows, 2 * body.extent.width}}; }
inline Taken taken_by(const SwiGluGradient& body) { return {body.dy, body.extent}; }
inline Taken taken_by(const RmsNorm& body) { return {body.x, body.extent}; }
inline Taken taken_by(const RmsNormGradient& body) { return {body.dy, body.extent}; }

/// The gradients follow dy W, and the others x Wᵀ.
template <Epilogue Body>
inline constexpr bool kTransposesWeight = !OneOf<Body, SwiGluGradient, RmsNormGradient>;

/// Whether the body takes the whole result of the product, in a form that one kernel can do together with it.
template <Epilogue Body>
bool can_finish(const Matmul& call, Body body) {
  const Taken taken = taken_by(body);
  bool all_aligned = true;
  body.each_operand([&](Floats operand, bool /*in_mix*/) { all_aligned = all_aligned && is_aligned(operand); });
  const bool fits_block = OneOf<Body, RmsNorm, RmsNormGradient> ? call.n <= kBlockColumns : !call.plus;
  const bool splits_in_packs = !std::same_as<Body, SwiGlu> || call.n % 16 == 0;
  return suits_tensor_cores(call) && call.batch == 1 && !call.a.transposed &&
         call.b.transposed == kTransposesWeight<Body> && taken.tensor.data == call.out.data.data &&
         taken.extent.rows == call.m && taken.extent.width == call.n && call.out.stride == call.n &&
         has_types(body, true) && all_aligned && fits_block && splits_in_packs;
}

/// The rows that one block of a GPU takes through a chain of products, and the most products in a chain.
inline constexpr int64_t kBlockRows = 64;
inline constexpr int kMostInChain = 6;

/// Whether a block can do its own rows of the product, and they are the same share of every tensor.
inline bool joins_chains(const Matmul& call) {
  return suits_tensor_cores(call) && call.batch == 1 && !call.a.transposed && call.m % kBlockRows == 0 &&
         call.a.stride == call.k && call.out.stride == call.n;
}

/// The launches from the first on that are marked to share one. It ends before a mark of the kind `cut`.
inline std::span<const Launch> first_merged(std::span<const Launch> launches, Merge cut = Merge::kNone) {
  size_t count = 1;
  while (count < launches.size() && launches[count].merge != Merge::kNone && launches[count].merge != cut) ++count;
  return launches.first(count);
}

}  // namespace memgrid::kernels
