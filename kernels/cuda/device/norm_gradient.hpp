#pragma once

#include "common/norm.hpp"
#include "gpu/device/teams.hpp"

namespace memgrid::gpu {

/// A warp that walked through an item's rows alone would wait for memory once a row, with too few items to fill the
/// GPU. Here a block takes the item and each warp one row, whose share of the gain's gradient goes to shared memory.
/// The block then adds the shares in order.
struct SharedNormGradient {
  using Body = kernels::RmsNormGradient;
  static constexpr int kThreads = Body::kRows * kWarp;
  static constexpr int64_t kWidest = 1024;
  struct Shared {
    alignas(16) float shares[Body::kRows][kWidest];
  };
  Body body;

  bool fits() const { return body.extent.width <= kWidest; }
  int64_t blocks() const { return body.items(); }

  template <class Thread>
  MEMGRID_DEVICE void operator()(Thread thread, Shared& shared) const {
    const int warp = thread.index() / kWarp;
    const int64_t width = body.extent.width;
    const int64_t rows = least(Body::kRows, body.extent.rows - thread.block() * Body::kRows);
    if (warp < rows) {
      const Body row = one_row(thread.block() * Body::kRows + warp, shared.shares[warp]);
      kernels::with_known_types(row, [&](const Body& known) { known(WarpTeam<Thread>{thread}, 0); });
    }
    thread.sync_block();
    for (int column = thread.index(); column < width; column += kThreads) {
      float sum = 0;
      for (int other = 0; other < rows; ++other) sum += shared.shares[other][column];
      body.gain_partials.set(thread.block() * width + column, sum);
    }
  }

  MEMGRID_DEVICE Body one_row(int64_t row, float* share) const {
    const auto from_row = [&](Floats matrix) { return matrix ? matrix + row * body.extent.width : matrix; };
    return {from_row(body.x),  body.gain, from_row(body.dy),      from_row(body.plus),
            from_row(body.dx), {share},   {1, body.extent.width}, from_row(body.dx_copy),
            body.epsilon};
  }
};

}  // namespace memgrid::gpu
