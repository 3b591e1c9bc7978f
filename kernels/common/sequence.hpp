#pragma once

// Bodies that know a row's place in its sequence. While generating, a sequence has one row at a time, and
// `position` says which.

#include "common/team.hpp"

namespace memgrid::kernels {

inline constexpr int64_t kHeadWidth = 64;

/// Turns the queries and keys in rows of [q, k, v], pairing component i of a head with i + 32. out may be x.
/// `angles` holds 32 cosines then 32 sines for each position. Direction -1 turns back, which is the gradient.
struct Rope {
  Floats x, angles, out;
  const int64_t* position;
  int64_t rows, time, width;
  float direction;

  /// A cell is a pack from the first half of a head, and does its partner too.
  MEMGRID_SHARED Grid pairs() const { return {rows, x.data == out.data ? width : 3 * width / 2}; }
  int64_t items() const { return pairs().items(); }

  template <class Visit>
  MEMGRID_SHARED void each_operand(Visit visit) {
    visit(x, kNarrow);
    visit(angles, kWide);
    visit(out, kNarrow);
  }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    constexpr int64_t kHalf = kHeadWidth / 2;
    pairs().each_cell(team, item, [&](int64_t row, int64_t pair, int /*count*/) {
      const int64_t at = row * 3 * width + pair / kHalf * kHeadWidth + pair % kHalf;
      const int64_t t = position != nullptr ? *position : static_cast<uint32_t>(row) % static_cast<uint32_t>(time);
      const bool turns = pair < width;
      const Pack cosine = turns ? angles.load(t * kHeadWidth + pair % kHalf, kPack) : splat(1);
      const Pack sine = turns ? angles.load(t * kHeadWidth + pair % kHalf + kHalf, kPack) * direction : splat(0);
      const Pack a = x.load(at, kPack);
      const Pack b = x.load(at + kHalf, kPack);
      out.store(at, kPack, a * cosine - b * sine);
      out.store(at + kHalf, kPack, a * sine + b * cosine);
    });
  }
};

/// One new position attends to the cache, which it joins first. For each head of each sequence that holds all the keys
/// [capacity, 64] and then all the values, so that both are read as one stream.
/// An item is one head of one sequence: lanes share out the positions to score, then the components to sum.
struct CachedAttention {
  Floats qkv, cache, out;
  float* scores;  ///< Scratch: [batch, heads, capacity].
  const int64_t* position;
  int64_t batch, capacity, width;

  int64_t items() const { return batch * (width / kHeadWidth); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    const int64_t sequence = item / (width / kHeadWidth);
    const int64_t column = item % (width / kHeadWidth) * kHeadWidth;
    const int64_t now = *position;
    const Floats query = qkv + (sequence * 3 * width + column);
    const Floats keys = cache + 2 * item * capacity * kHeadWidth;
    const Floats values = keys + capacity * kHeadWidth;
    float* weights = scores + item * capacity;
    each_pack(team, kHeadWidth, [&](int64_t at, int n) {
      keys.store(now * kHeadWidth + at, n, query.load(width + at, n));
      values.store(now * kHeadWidth + at, n, query.load(2 * width + at, n));
    });
    team.sync();

    float peak = -3e38F;
    for (int64_t t = team.lane(); t <= now; t += Team::kSize) {
      Pack dots{};
      for (int64_t at = 0; at < kHeadWidth; at += kPack)
        dots += query.load(at, kPack) * keys.load(t * kHeadWidth + at, kPack);
      weights[t] = total(dots) * 0.125F;
      peak = weights[t] > peak ? weights[t] : peak;
    }
    peak = team.max(peak);
    float sum = 0;
    for (int64_t t = team.lane(); t <= now; t += Team::kSize) sum += weights[t] = expf(weights[t] - peak);
    sum = team.sum(sum);
    team.sync();

    // A lone thread sums all the head's packs at once, so that it passes over the cache once and not eight times.
    constexpr int kPacks = Team::kSize == 1 ? kHeadWidth / kPack : 1;
    for (int64_t at = team.lane() * kPacks * kPack; at < kHeadWidth; at += Team::kSize * kPacks * kPack) {
      Pack mixed[kPacks] = {};
      for (int64_t t = 0; t <= now; ++t) {
        for (int i = 0; i < kPacks; ++i) mixed[i] += weights[t] * values.load(t * kHeadWidth + at + i * kPack, kPack);
      }
      for (int i = 0; i < kPacks; ++i) out.store(sequence * width + column + at + i * kPack, kPack, mixed[i] / sum);
    }
  }
};

/// out[t] = Σᵢ taps[i] ⊙ x[t - i · dilation] within each sequence. A negative dilation gives x's gradient.
struct Convolve {
  Floats x, taps, out;
  Grid grid;
  int64_t time, tap_count, dilation;

  int64_t items() const { return grid.items(); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    grid.each_cell(team, item, [&](int64_t row, int64_t column, int n) {
      const int64_t now = static_cast<uint32_t>(row) % static_cast<uint32_t>(time);
      Pack sum{};
      for (int64_t i = 0; i < tap_count; ++i) {
        const int64_t t = now - i * dilation;
        if (t < 0 || t >= time) break;
        sum += taps.load(i * grid.width + column, n) * x.load((row - i * dilation) * grid.width + column, n);
      }
      out.store(row * grid.width + column, n, sum);
    });
  }
};

/// Convolve for one new position. `ring` [batch, reach, width] keeps each sequence's latest inputs.
struct CachedConvolve {
  Floats x, taps, ring, out;
  const int64_t* position;
  Grid grid;
  int64_t tap_count, dilation;

  int64_t items() const { return grid.items(); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    const int64_t reach = (tap_count - 1) * dilation + 1;
    grid.each_cell(team, item, [&](int64_t row, int64_t column, int n) {
      const Floats past = ring + (row * reach * grid.width + column);
      past.store(*position % reach * grid.width, n, x.load(row * grid.width + column, n));
      Pack sum{};
      for (int64_t i = 0; i < tap_count && i * dilation <= *position; ++i) {
        sum += taps.load(i * grid.width + column, n) * past.load((*position - i * dilation) % reach * grid.width, n);
      }
      out.store(row * grid.width + column, n, sum);
    });
  }
};

/// An item is kRows rows, and leaves its share of the taps' gradient in `parts` [items, tap_count, width].
struct ConvolveTapsGradient {
  static constexpr int64_t kRows = 16;
  Floats x, dy, parts;
  Grid grid;
  int64_t time, tap_count, dilation;

  int64_t items() const { return divide_up(grid.rows, kRows); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    for (int64_t i = 0; i < tap_count; ++i) {
      each_pack(team, grid.width, [&](int64_t at, int n) {
        Pack sum{};
        for (int64_t row = item * kRows; row < least(grid.rows, (item + 1) * kRows); ++row) {
          if (static_cast<uint32_t>(row) % static_cast<uint32_t>(time) < i * dilation) continue;
          sum += dy.load(row * grid.width + at, n) * x.load((row - i * dilation) * grid.width + at, n);
        }
        parts.store((item * tap_count + i) * grid.width + at, n, sum);
      });
    }
  }
};

}  // namespace memgrid::kernels
