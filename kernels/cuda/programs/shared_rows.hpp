#pragma once

// Some bodies walk through an item's rows and leave one row of sums. A warp alone would wait for memory once a row,
// with too few items to fill the GPU. Here each of a block's warps runs the body on a share of the rows, with its sums
// going to shared memory, and the block then adds the shares in order.

#include "common/norm.hpp"
#include "common/reductions.hpp"
#include "gpu/programs/teams.hpp"

namespace memgrid::gpu {

MEMGRID_DEVICE Floats& sums_of(kernels::ColumnSums& body) { return body.out; }
MEMGRID_DEVICE void skip(kernels::ColumnSums& body, int64_t elements) { body.x = body.x + elements; }

MEMGRID_DEVICE Floats& sums_of(kernels::RmsNormGradient& body) { return body.gain_parts; }
MEMGRID_DEVICE void skip(kernels::RmsNormGradient& body, int64_t elements) {
  body.x = body.x + elements;
  body.dy = body.dy + elements;
  body.dx = body.dx + elements;
  if (body.plus) body.plus = body.plus + elements;
  if (body.dx_copy) body.dx_copy = body.dx_copy + elements;
}

template <class Body>
struct SharedRows {
  static constexpr int kThreads = kTeamWarps * kWarp;
  static constexpr int64_t kWidest = 1024;
  static constexpr int64_t kShare = Body::kRows / kTeamWarps;
  static_assert(Body::kRows % kTeamWarps == 0);
  struct Shared {
    alignas(16) float sums[kTeamWarps][kWidest];
  };
  Body body;

  int64_t blocks() const { return body.items(); }

  template <class Thread>
  MEMGRID_DEVICE void operator()(Thread thread, Shared& shared) const {
    const int warp = thread.index() / kWarp;
    const int64_t width = body.grid.width;
    const int64_t rows = least(Body::kRows, body.grid.rows - thread.block() * Body::kRows);
    Body share = body;
    const Floats out = sums_of(share) + thread.block() * width;
    if (warp * kShare < rows) {
      skip(share, (thread.block() * Body::kRows + warp * kShare) * width);
      share.grid.rows = least(kShare, rows - warp * kShare);
      sums_of(share) = {shared.sums[warp]};
      share(WarpTeam<Thread>{thread}, 0);
    }
    thread.sync_block();
    for (int column = thread.index(); column < width; column += kThreads) {
      float sum = 0;
      for (int other = 0; other * kShare < rows; ++other) sum += shared.sums[other][column];
      out.set(column, sum);
    }
  }
};

}  // namespace memgrid::gpu
