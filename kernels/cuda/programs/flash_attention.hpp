#pragma once

// Attention in bf16 on tensor cores, by the method of FlashAttention-2 (Dao, 2023). Scores never leave the registers,
// and masked tiles are skipped. The backward pass computes them twice, once by query and once by key, so that each
// gradient has one owner and is summed in one order.

#include "gpu/programs/tiles.hpp"

namespace memgrid::gpu {

inline constexpr float kDotToPower = kScoreScale * kLog2E;  ///< exp(score) is two to the power of this times q · k.

struct KeysAndValues {
  Tile keys[2], values[2];

  template <class Warp>
  MEMGRID_DEVICE void fetch(const Warp& warp, const Head& head, Floats qkv, int tile) {
    warp.fetch(keys[tile % 2], head.of(qkv, kKeys), tile);
    warp.fetch(values[tile % 2], head.of(qkv, kValues), tile);
  }
};

/// The softmax of a lane's two rows, brought up to date a tile at a time.
struct RunningSoftmax {
  float peaks[2] = {kMasked, kMasked};  ///< Of the dot products.
  float sums[2] = {};                   ///< Over this lane's columns alone.

  /// Turns dot products into weights, and fades what was mixed under a lower peak.
  template <class Thread>
  MEMGRID_DEVICE void weigh(Thread thread, Square (&strips)[kStrips], Sums& mixed) {
    float higher[2] = {peaks[0], peaks[1]};
    MEMGRID_UNROLL
    for (int i = 0; i < kStrips * Square::kCells; ++i) {
      higher[Square::side(i)] = fmaxf(higher[Square::side(i)], strips[i / Square::kCells][i % Square::kCells]);
    }
    float fades[2];
    MEMGRID_UNROLL
    for (int side = 0; side < 2; ++side) {
      higher[side] = max_of_lanes<4>(thread, higher[side]);
      fades[side] = thread.two_to_the((peaks[side] - higher[side]) * kDotToPower);
      peaks[side] = higher[side];
      sums[side] *= fades[side];
    }
    static_assert(kStrips == kHead / 16, "one loop serves the weights and the sums");
    MEMGRID_UNROLL
    for (int i = 0; i < kStrips * Square::kCells; ++i) {
      float& cell = strips[i / Square::kCells][i % Square::kCells];
      cell = thread.two_to_the((cell - peaks[Square::side(i)]) * kDotToPower);
      sums[Square::side(i)] += cell;
      mixed.squares[i / Square::kCells][i % Square::kCells] *= fades[Square::side(i)];
    }
  }
};

struct FlashAttention {
  static constexpr int kThreads = kTileThreads;
  using Shared = KeysAndValues;
  Attention call;

  int64_t blocks() const { return Head::blocks(call, kTile); }

  template <class Thread>
  MEMGRID_DEVICE void operator()(Thread thread, Shared& shared) const {
    const Head head(call, thread.block());
    const int own = head.stretch_from_end(kTile);
    const TileWarp<Thread> warp(thread, own, head.time);
    const Operands queries = warp.load(head.of(call.qkv, kQueries));
    RunningSoftmax softmax;
    Sums mixed{};
    const auto fetch = [&](int tile) { shared.fetch(warp, head, call.qkv, tile); };
    walk_tiles(thread, 0, own + 1, fetch, [&](int tile) {
      Square strips[kStrips];
      MEMGRID_UNROLL
      for (int strip = 0; strip < kStrips; ++strip) strips[strip] = warp.dots(queries, shared.keys[tile % 2], strip);
      if (tile == own) mask_later_keys(warp, strips, tile);
      softmax.weigh(thread, strips, mixed);
      MEMGRID_UNROLL
      for (int strip = 0; strip < kStrips; ++strip) warp.mix(mixed, strips[strip], shared.values[tile % 2], strip);
    });
    MEMGRID_UNROLL
    for (int side = 0; side < 2; ++side) {
      softmax.sums[side] = sum_of_lanes<4>(thread, softmax.sums[side]);
      const float log_sum = softmax.peaks[side] * kScoreScale + logf(softmax.sums[side]);
      if (warp.lane % 4 == 0 && warp.position(side) < head.time) head.of(call.log_sums)[warp.position(side)] = log_sum;
    }
    warp.store(head.of(call.out), mixed, 1 / softmax.sums[0], 1 / softmax.sums[1]);
  }

  template <class Warp>
  MEMGRID_DEVICE static void mask_later_keys(const Warp& warp, Square (&strips)[kStrips], int tile) {
    MEMGRID_UNROLL
    for (int i = 0; i < kStrips * Square::kCells; ++i) {
      const int key = tile * kTile + i / Square::kCells * kStrip + warp.column(i % Square::kCells);
      if (key > warp.position(Square::side(i))) strips[i / Square::kCells][i % Square::kCells] = kMasked;
    }
  }
};

/// Also leaves the overlaps, for FlashKeyGradient.
struct FlashQueryGradient {
  static constexpr int kThreads = kTileThreads;
  using Shared = KeysAndValues;
  AttentionGradient call;

  int64_t blocks() const { return Head::blocks(call.forward, kTile); }

  template <class Thread>
  MEMGRID_DEVICE void operator()(Thread thread, Shared& shared) const {
    const Attention& forward = call.forward;
    const Head head(forward, thread.block());
    const int own = head.stretch_from_end(kTile);
    const TileWarp<Thread> warp(thread, own, head.time);
    const Operands queries = warp.load(head.of(forward.qkv, kQueries));
    const Operands douts = warp.load(head.of(call.dout));
    const Operands outs = warp.load(head.of(forward.out));
    float overlaps[2];
    float powers[2];
    MEMGRID_UNROLL
    for (int side = 0; side < 2; ++side) {
      const bool is_real = warp.position(side) < head.time;
      overlaps[side] = sum_of_lanes<4>(thread, share_of_dot(douts, outs, side));
      powers[side] = is_real ? head.of(forward.log_sums)[warp.position(side)] * kLog2E : 0;
      if (is_real && warp.lane % 4 == 0) head.of(call.overlaps)[warp.position(side)] = overlaps[side];
    }
    Sums dqueries{};
    const auto fetch = [&](int tile) { shared.fetch(warp, head, forward.qkv, tile); };
    walk_tiles(thread, 0, own + 1, fetch, [&](int tile) {
      MEMGRID_UNROLL
      for (int strip = 0; strip < kStrips; ++strip) {
        const Square dots = warp.dots(queries, shared.keys[tile % 2], strip);
        Square slopes = warp.dots(douts, shared.values[tile % 2], strip);
        MEMGRID_UNROLL
        for (int i = 0; i < Square::kCells; ++i) {
          const int side = Square::side(i);
          const bool is_seen = tile * kTile + strip * kStrip + warp.column(i) <= warp.position(side);
          const float weight = thread.two_to_the(is_seen ? dots[i] * kDotToPower - powers[side] : kMasked);
          slopes[i] = weight * (slopes[i] - overlaps[side]);
        }
        warp.mix(dqueries, slopes, shared.keys[tile % 2], strip);
      }
    });
    warp.turn_back(dqueries, call.angles);
    warp.store(head.of(call.dqkv, kQueries), dqueries, kScoreScale, kScoreScale);
  }

  MEMGRID_DEVICE static float share_of_dot(const Operands& a, const Operands& b, int side) {
    float sum = 0;
    MEMGRID_UNROLL
    for (int i = 0; i < kHead / 8; ++i) {
      const uint32_t x = a.pairs[i / 2][i % 2 * 2 + side];
      const uint32_t y = b.pairs[i / 2][i % 2 * 2 + side];
      sum +=
          kernels::widen(x & 0xFFFF) * kernels::widen(y & 0xFFFF) + kernels::widen(x >> 16) * kernels::widen(y >> 16);
    }
    return sum;
  }
};

/// The gradients of keys and values. A query past the sequence's end has zeros for dout and overlap, and adds nothing.
struct FlashKeyGradient {
  static constexpr int kThreads = kTileThreads;
  struct Shared {
    Tile queries[2], douts[2];
    alignas(16) float log_sums[2][kTile];
    alignas(16) float overlaps[2][kTile];
  };
  AttentionGradient call;

  int64_t blocks() const { return Head::blocks(call.forward, kTile); }

  template <class Thread>
  MEMGRID_DEVICE void operator()(Thread thread, Shared& shared) const {
    const Head head(call.forward, thread.block());
    const TileWarp<Thread> warp(thread, head.stretch, head.time);
    const Operands keys = warp.load(head.of(call.forward.qkv, kKeys));
    const Operands values = warp.load(head.of(call.forward.qkv, kValues));
    Sums dkeys{};
    Sums dvalues{};
    const auto start = [&](int tile) { fetch(warp, head, shared, tile); };
    walk_tiles(thread, head.stretch, (head.time - 1) / kTile + 1, start, [&](int tile) {
      MEMGRID_UNROLL
      for (int strip = 0; strip < kStrips; ++strip) {
        Square weights = warp.dots(keys, shared.queries[tile % 2], strip);
        Square slopes = warp.dots(values, shared.douts[tile % 2], strip);
        MEMGRID_UNROLL
        for (int i = 0; i < Square::kCells; ++i) {
          const int query = strip * kStrip + warp.column(i);
          const bool sees = tile * kTile + query >= warp.position(Square::side(i));
          const float power = weights[i] * kDotToPower - shared.log_sums[tile % 2][query] * kLog2E;
          weights[i] = thread.two_to_the(sees ? power : kMasked);
          slopes[i] = weights[i] * (slopes[i] - shared.overlaps[tile % 2][query]);
        }
        warp.mix(dvalues, weights, shared.douts[tile % 2], strip);
        warp.mix(dkeys, slopes, shared.queries[tile % 2], strip);
      }
    });
    warp.turn_back(dkeys, call.angles);
    warp.store(head.of(call.dqkv, kKeys), dkeys, kScoreScale, kScoreScale);
    warp.store(head.of(call.dqkv, kValues), dvalues, 1, 1);
  }

  template <class Warp>
  MEMGRID_DEVICE void fetch(const Warp& warp, const Head& head, Shared& shared, int tile) const {
    warp.fetch(shared.queries[tile % 2], head.of(call.forward.qkv, kQueries), tile);
    warp.fetch(shared.douts[tile % 2], head.of(call.dout), tile);
    static_assert(kThreads == 2 * kTile, "half the threads copy log sums, and half overlaps");
    const int row = warp.thread.index() % kTile;
    const bool is_log_sum = warp.thread.index() < kTile;
    const bool is_real = tile * kTile + row < head.time;
    float* to = is_log_sum ? shared.log_sums[tile % 2] : shared.overlaps[tile % 2];
    const float* from = head.of(is_log_sum ? call.forward.log_sums : call.overlaps);
    warp.thread.template copy_async<4>(to + row, from + (is_real ? tile * kTile + row : 0), is_real);
  }
};

}  // namespace memgrid::gpu
