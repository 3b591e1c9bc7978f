#pragma once

#include "common/cross_entropy.hpp"
#include "gpu/device/teams.hpp"

namespace memgrid::gpu {

/// The loss passes over a row of logits three times. Here a block reads the row once, into shared memory.
struct LossOfCachedRow {
  static constexpr int kThreads = kTeamWarps * kWarp;
  static constexpr int64_t kRowBytes = 32 << 10;  ///< Several blocks still fit a multiprocessor.
  struct Shared {
    alignas(16) std::byte row[kRowBytes];
    float parts[kTeamWarps];
  };
  kernels::CrossEntropy body;

  bool fits() const { return body.extent.width * (body.logits.is_narrow ? 2 : 4) <= kRowBytes; }
  int64_t blocks() const { return body.items(); }

  template <class Thread>
  MEMGRID_DEVICE void operator()(Thread thread, Shared& shared) const {
    const BlockTeam<Thread> team{thread, shared.parts};
    kernels::with_known_types(body, [&](const kernels::CrossEntropy& loss) {
      const Floats row = loss.logits + thread.block() * loss.stride;
      const Floats copy{shared.row, row.is_narrow};
      kernels::each_pack(team, loss.extent.width, [&](int64_t at, int n) { copy.store(at, n, row.load(at, n)); });
      team.sync();
      loss.score(team, thread.block(), copy);
    });
  }
};

}  // namespace memgrid::gpu
