// Causal attention, one head of one sequence a thread at a time. Scores exist only for a block of queries against
// the keys up to it, so they stay in cache and the masked half is skipped. The products are too small for a library
// call to pay, and go through multiply_tile.

#include <utility>

#include "cpu/tasks.hpp"
#include "cpu/tile.hpp"

namespace memgrid::cpu {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

constexpr int64_t kQueries = 16;  // A block. Its scores lie key by key, a query a lane, so softmax is element-wise.
constexpr int64_t kHead = kHeadWidth;
constexpr float kScoreScale = 0.125F;
constexpr float kMasked = -1e30F;
static_assert(kQueries == kTileColumns);

/// c [rows, columns] = (c +) a b, for rows in fours and columns in sixteens.
[[gnu::always_inline]] inline void multiply_block(Strided a, const float* b, int64_t b_stride, float* c, int64_t rows,
                                                  int64_t columns, int64_t depth, bool accumulate) {
  for (int64_t row = 0; row < rows;) {
    const bool six = rows - row >= kTileRows && rows - row != 8;
    const Strided part{a.data + row * a.row_step, a.row_step, a.depth_step};
    for (int64_t column = 0; column < columns; column += kTileColumns) {
      float* out = c + row * columns + column;
      if (six) {
        multiply_tile<kTileRows>(part, b + column, b_stride, depth, out, columns, accumulate);
      } else {
        multiply_tile<4>(part, b + column, b_stride, depth, out, columns, accumulate);
      }
    }
    row += six ? kTileRows : 4;
  }
}

/// scores [keys, 16] = rows [keys, 64] · blockᵀ, for a block [16, 64].
[[gnu::noinline]] void score(const float* rows, const float* block, float* scores, int64_t keys) {
  alignas(64) float turned[kHead * kQueries];
  for (int64_t query = 0; query < kQueries; ++query) {
    for (int64_t i = 0; i < kHead; ++i) turned[i * kQueries + query] = block[query * kHead + i];
  }
  multiply_block({rows, kHead, 1}, turned, kQueries, scores, keys, kQueries, kHead, false);
}

/// block [16, 64] = scoresᵀ · rows [keys, 64], in stretches of keys that fit the first-level cache.
[[gnu::noinline]] void mix(const float* scores, const float* rows, float* block, int64_t keys) {
  constexpr int64_t kStretch = 64;
  for (int64_t key = 0; key < keys; key += kStretch) {
    multiply_block({scores + key * kQueries, 1, kQueries}, rows + key * kHead, kHead, block, kQueries, kHead,
                   least(kStretch, keys - key), key > 0);
  }
}

/// rows [keys, 64] += scores · block [16, 64].
[[gnu::noinline]] void spread(const float* scores, const float* block, float* rows, int64_t keys) {
  multiply_block({scores, kQueries, 1}, block, kHead, rows, keys, kHead, kQueries, true);
}

void mask_later_keys(float* scores, int64_t first_query) {
  for (int64_t key = 1; key < kQueries; ++key) std::fill_n(scores + (first_query + key) * kQueries, key, kMasked);
}

/// Undoes Rope on one head's row at position t.
void turn_back(float* row, Floats angles, int64_t t) {
  constexpr int64_t kHalf = kHead / 2;
  for (int64_t i = 0; angles && i < kHalf; i += kPack) {
    const Pack cosine = angles.load(t * kHead + i, kPack);
    const Pack sine = angles.load(t * kHead + kHalf + i, kPack);
    const Pack a = load_pack(row + i);
    const Pack b = load_pack(row + kHalf + i);
    store_pack(row + i, a * cosine + b * sine);
    store_pack(row + kHalf + i, b * cosine - a * sine);
  }
}

/// One head's part of the tensors, copied to and from dense f32 rows that are padded with zeros to whole blocks.
class Head {
 public:
  Head(const Attention& call, int64_t index, float* scratch)
      : time(call.time),
        padded(padded_time(call)),
        width_(call.heads * kHead),
        first_row_(index / call.heads * time),
        column_(index % call.heads * kHead),
        scratch_(scratch) {}

  static int64_t padded_time(const Attention& call) { return divide_up(call.time, kQueries) * kQueries; }

  float* take(int64_t columns) { return std::exchange(scratch_, scratch_ + padded * columns); }

  float* read(Floats tensor, int64_t parts, int64_t part, float scale) {
    float* rows = take(kHead);
    for (int64_t t = 0; t < padded; ++t) {
      for (int64_t i = 0; i < kHead; i += kPack) {
        store_pack(rows + t * kHead + i, t < time ? tensor.load(offset(t, parts, part) + i, kPack) * scale : Pack{});
      }
    }
    return rows;
  }

  void write(Floats tensor, int64_t parts, int64_t part, int64_t t, const float* row, float scale) const {
    for (int64_t i = 0; i < kHead; i += kPack)
      tensor.store(offset(t, parts, part) + i, kPack, load_pack(row + i) * scale);
  }

  int64_t offset(int64_t t, int64_t parts, int64_t part) const {
    return ((first_row_ + t) * parts + part) * width_ + column_;
  }

  const int64_t time;
  const int64_t padded;

 private:
  int64_t width_, first_row_, column_;
  float* scratch_;
};

void attend(const Attention& call, int64_t index, float* scratch) {
  Head head(call, index, scratch);
  const float* queries = head.read(call.qkv, 3, 0, kScoreScale);
  const float* keys = head.read(call.qkv, 3, 1, 1);
  const float* values = head.read(call.qkv, 3, 2, 1);
  float* scores = head.take(kQueries);
  for (int64_t first = 0; first < head.time; first += kQueries) {
    const int64_t seen = first + kQueries;
    score(keys, queries + first * kHead, scores, seen);
    mask_later_keys(scores, first);
    Pack peaks[2] = {splat(kMasked), splat(kMasked)};
    Pack sums[2] = {};
    for (const float* at = scores; at < scores + seen * kQueries; at += kQueries) {
      peaks[0] = larger(load_pack(at), peaks[0]);
      peaks[1] = larger(load_pack(at + kPack), peaks[1]);
    }
    for (float* at = scores; at < scores + seen * kQueries; at += kQueries) {
      const Pack weights[2] = {exponential(load_pack(at) - peaks[0]), exponential(load_pack(at + kPack) - peaks[1])};
      store_pack(at, weights[0]);
      store_pack(at + kPack, weights[1]);
      sums[0] += weights[0];
      sums[1] += weights[1];
    }
    alignas(64) float mixed[kQueries * kHead];
    mix(scores, values, mixed, seen);
    for (int64_t query = 0; query < least(kQueries, head.time - first); ++query) {
      const float sum = sums[query / kPack][query % kPack];
      head.write(call.out, 1, 0, first + query, mixed + query * kHead, 1 / sum);
      call.log_sums[index * head.time + first + query] = peaks[query / kPack][query % kPack] + std::log(sum);
    }
  }
}

void attend_backward(const AttentionGradient& call, int64_t index, float* scratch) {
  Head head(call.forward, index, scratch);
  const float* queries = head.read(call.forward.qkv, 3, 0, kScoreScale);
  const float* keys = head.read(call.forward.qkv, 3, 1, 1);
  const float* values = head.read(call.forward.qkv, 3, 2, 1);
  const float* douts = head.read(call.dout, 1, 0, 1);
  float* dkeys = head.take(kHead);
  float* dvalues = head.take(kHead);
  float* weights = head.take(kQueries);
  float* dscores = head.take(kQueries);
  std::fill_n(dkeys, 2 * head.padded * kHead, 0.0F);
  for (int64_t first = 0; first < head.time; first += kQueries) {
    const int64_t seen = first + kQueries;
    const int64_t count = least(kQueries, head.time - first);
    alignas(64) float log_sums[kQueries] = {};
    alignas(64) float overlaps[kQueries] = {};
    for (int64_t query = 0; query < count; ++query) {
      const Floats out = call.forward.out + head.offset(first + query, 1, 0);
      Pack dots{};
      for (int64_t i = 0; i < kHead; i += kPack)
        dots += out.load(i, kPack) * load_pack(douts + (first + query) * kHead + i);
      overlaps[query] = total(dots);
      log_sums[query] = call.forward.log_sums[index * head.time + first + query];
    }
    score(keys, queries + first * kHead, weights, seen);
    score(values, douts + first * kHead, dscores, seen);
    mask_later_keys(weights, first);
    for (int64_t at = 0; at < seen * kQueries; at += kPack) {
      const Pack weight = exponential(load_pack(weights + at) - load_pack(log_sums + at % kQueries));
      store_pack(weights + at, weight);
      store_pack(dscores + at, weight * (load_pack(dscores + at) - load_pack(overlaps + at % kQueries)));
    }
    spread(weights, douts + first * kHead, dvalues, seen);
    spread(dscores, queries + first * kHead, dkeys, seen);
    alignas(64) float dqueries[kQueries * kHead];
    mix(dscores, keys, dqueries, seen);
    for (int64_t query = 0; query < count; ++query) {
      turn_back(dqueries + query * kHead, call.angles, first + query);
      head.write(call.dqkv, 3, 0, first + query, dqueries + query * kHead, kScoreScale);
    }
  }
  for (int64_t t = 0; t < head.time; ++t) {
    turn_back(dkeys + t * kHead, call.angles, t);
    head.write(call.dqkv, 3, 1, t, dkeys + t * kHead, 1);
    head.write(call.dqkv, 3, 2, t, dvalues + t * kHead, 1);
  }
}

template <class Call>
Task for_each_head(const Call& call, const Attention& shape, Scratch& scratch,
                   void (*work)(const Call&, int64_t, float*)) {
  scratch.reserve(Head::padded_time(shape) * (6 * kHead + 2 * kQueries));
  return [call, heads = shape.batch * shape.heads, &scratch, work] {
#pragma omp parallel for num_threads(scratch.threads()) schedule(dynamic)
    for (int64_t index = 0; index < heads; ++index) work(call, index, scratch.mine());
  };
}

}  // namespace

Task prepare(const kernels::Attention& call, Scratch& scratch) { return for_each_head(call, call, scratch, attend); }

Task prepare(const kernels::AttentionGradient& call, Scratch& scratch) {
  return for_each_head(call, call.forward, scratch, attend_backward);
}

}  // namespace memgrid::cpu
