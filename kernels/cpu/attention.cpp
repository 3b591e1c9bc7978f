// Causal attention, one head of one sequence a thread at a time. Scores exist only for a block of queries against
// the keys up to it, so they stay in cache and the masked half is skipped. The products are too small for a library
// call to pay, and go through Tile. With Pairs they are in bf16, and the weights are rounded as on a GPU.

#include <utility>

#include "cpu/tasks.hpp"
#include "cpu/tile.hpp"

namespace memgrid::cpu {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

// A block of queries. Its scores lie key by key, a query a lane, so softmax is element-wise.
constexpr int64_t kQueries = 2 * kPack;
constexpr int64_t kHead = kHeadWidth;
constexpr float kScoreScale = 0.125F;
constexpr float kMasked = -1e30F;

/// Rows [positions, 64] as words. In f32 the two forms are the same memory.
struct Factor {
  const float* along;   ///< For a sum over the 64 components.
  const float* across;  ///< For a sum over the positions.
};

/// c [rows, Columns] = (c +) a b, for rows in fours.
template <class Words, int Columns>
[[gnu::flatten, gnu::noinline]] void multiply_block(Strided a, const float* b, float* c, int64_t rows, int64_t depth,
                                                    bool accumulate) {
  constexpr int kPacks = std::min(Columns / kPack, kTilePacks);
  const auto multiply = [&]<int Rows>(Tile<Rows, kPacks> tile, int64_t first_row, int64_t column) {
    float* out = c + first_row * Columns + column;
    if (accumulate) tile.each([&](Pack* sum, int row, int at) { *sum = load_pack(out + row * Columns + at); });
    tile.template add_product<Words>({a.data + first_row * a.row_step, a.row_step, a.depth_step}, b + column, Columns,
                                     depth);
    tile.each([&](Pack* sum, int row, int at) { store_pack(out + row * Columns + at, *sum); });
  };
  for (int64_t row = 0; row < rows;) {
    const bool six = rows - row >= kTileRows && rows - row != 8;
    for (int64_t column = 0; column < Columns; column += kPacks * kPack)
      six ? multiply(Tile<kTileRows, kPacks>{}, row, column) : multiply(Tile<4, kPacks>{}, row, column);
    row += six ? kTileRows : 4;
  }
}

/// scores [keys, kQueries] = rows · blockᵀ, for the block of `queries` from `first`, and the keys up to its end.
template <class Words>
[[gnu::noinline]] void score(Factor rows, Factor queries, int64_t first, float* scores) {
  constexpr int64_t kWords = kHead / Words::kNumbers;
  alignas(Pack) float turned[kWords * kQueries];
  for (int64_t query = 0; query < kQueries; query += kPack) {
    for (int64_t word = 0; word < kWords; word += kPack) {
      Pack square[kPack];
#pragma GCC unroll 16
      for (int i = 0; i < kPack; ++i) square[i] = load_pack(queries.along + (first + query + i) * kWords + word);
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kPack; ++i) store_pack(turned + (word + i) * kQueries + query, square[i]);
    }
  }
  multiply_block<Words, kQueries>({rows.along, kWords, 1}, turned, scores, first + kQueries, kWords, false);
}

/// block [kQueries, 64] = scoresᵀ · rows, in stretches of keys that fit the first-level cache.
template <class Words>
void mix(const float* scores_across, Factor rows, float* block, int64_t keys) {
  constexpr int64_t kStretch = 64;
  const int64_t words = keys / Words::kNumbers;
  for (int64_t word = 0; word < words; word += kStretch) {
    multiply_block<Words, kHead>({scores_across + word * kQueries, 1, kQueries}, rows.across + word * kHead, block,
                                 kQueries, least(kStretch, words - word), word > 0);
  }
}

/// rows [keys, 64] += scores · the block of `queries` from `first`.
template <class Words>
void spread(const float* scores_along, Factor queries, int64_t first, float* rows) {
  constexpr int64_t kWords = kQueries / Words::kNumbers;
  multiply_block<Words, kHead>({scores_along, kWords, 1}, queries.across + first / Words::kNumbers * kHead, rows,
                               first + kQueries, kWords, true);
}

/// Two packs from each of the rows that share a word, such as two keys' scores for a block of queries.
template <class Words>
struct RowPacks {
  Pack packs[Words::kNumbers][2];

  /// Sets each pack to compute(row, half).
  template <class Compute>
  explicit RowPacks(Compute compute) {
#pragma GCC unroll 4
    for (int i = 0; i < 2 * Words::kNumbers; ++i) packs[i / 2][i % 2] = compute(i / 2, i % 2);
  }

  void store_across(float* to) const {
    store_pack(to, Words::across(packs[0][0], packs[Words::kNumbers - 1][0]));
    store_pack(to + kPack, Words::across(packs[0][1], packs[Words::kNumbers - 1][1]));
  }

  void store_along(float* to, int64_t row_step) const {
    if constexpr (Words::kNumbers == 1) {
      store_across(to);
    } else {
      store_pack(to, Words::along(packs[0][0], packs[0][1]));
      store_pack(to + row_step, Words::along(packs[1][0], packs[1][1]));
    }
  }
};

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

/// One head's part of the tensors, copied to and from dense rows that are padded with zeros to whole blocks.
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

  template <class Words>
  [[gnu::flatten, gnu::noinline]] Factor read(Floats tensor, int64_t parts, int64_t part, float scale) {
    float* across = take(kHead / Words::kNumbers);
    float* along = Words::kNumbers == 1 ? across : take(kHead / Words::kNumbers);
    for (int64_t t = 0; t < padded; t += Words::kNumbers) {
      for (int64_t i = 0; i < kHead; i += 2 * kPack) {
        const RowPacks<Words> rows([&](int row, int half) {
          constexpr int64_t kRowsAhead = 8;  // They lie too far apart for the processor to guess.
          const Floats column = tensor + (i + half * kPack);
          __builtin_prefetch((column + offset(least(t + row + kRowsAhead, time - 1), parts, part)).data);
          return t + row < time ? column.load(offset(t + row, parts, part), kPack) * scale : Pack{};
        });
        rows.store_across(across + t / Words::kNumbers * kHead + i);
        if (Words::kNumbers == 2) rows.store_along(along + (t * kHead + i) / 2, kHead / 2);
      }
    }
    return {along, across};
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

template <class Words>
[[gnu::flatten]] void attend(const Attention& call, int64_t index, float* scratch) {
  Head head(call, index, scratch);
  const Factor queries = head.read<Words>(call.qkv, 3, 0, kScoreScale);
  const Factor keys = head.read<Words>(call.qkv, 3, 1, 1);
  const Factor values = head.read<Words>(call.qkv, 3, 2, 1);
  float* scores = head.take(kQueries);
  for (int64_t first = 0; first < head.time; first += kQueries) {
    const int64_t seen = first + kQueries;
    score<Words>(keys, queries, first, scores);
    mask_later_keys(scores, first);
    Pack peaks[2] = {splat(kMasked), splat(kMasked)};
    Pack sums[2] = {};
    for (const float* at = scores; at < scores + seen * kQueries; at += kQueries) {
      peaks[0] = larger(load_pack(at), peaks[0]);
      peaks[1] = larger(load_pack(at + kPack), peaks[1]);
    }
    for (int64_t key = 0; key < seen; key += Words::kNumbers) {
      const RowPacks<Words> weights([&](int row, int half) {
        const Pack weight = exponential(load_pack(scores + (key + row) * kQueries + half * kPack) - peaks[half]);
        sums[half] += weight;
        return weight;
      });
      weights.store_across(scores + key / Words::kNumbers * kQueries);  // Over scores that have been read.
    }
    alignas(64) float mixed[kQueries * kHead];
    mix<Words>(scores, values, mixed, seen);
    for (int64_t query = 0; query < least(kQueries, head.time - first); ++query) {
      const float sum = sums[query / kPack][query % kPack];
      head.write(call.out, 1, 0, first + query, mixed + query * kHead, 1 / sum);
      call.log_sums[index * head.time + first + query] = peaks[query / kPack][query % kPack] + std::log(sum);
    }
  }
}

template <class Words>
[[gnu::flatten]] void attend_backward(const AttentionGradient& call, int64_t index, float* scratch) {
  Head head(call.forward, index, scratch);
  const Factor queries = head.read<Words>(call.forward.qkv, 3, 0, kScoreScale);
  const Factor keys = head.read<Words>(call.forward.qkv, 3, 1, 1);
  const Factor values = head.read<Words>(call.forward.qkv, 3, 2, 1);
  const Factor douts = head.read<Words>(call.dout, 1, 0, 1);
  float* dkeys = head.take(kHead);
  float* dvalues = head.take(kHead);
  float* weights = head.take(kQueries);
  float* dscores = head.take(kQueries);
  float* dscores_across = Words::kNumbers == 1 ? dscores : head.take(kQueries / Words::kNumbers);
  std::fill_n(dkeys, 2 * head.padded * kHead, 0.0F);
  for (int64_t first = 0; first < head.time; first += kQueries) {
    const int64_t seen = first + kQueries;
    const int64_t count = least(kQueries, head.time - first);
    alignas(64) float log_sums[kQueries] = {};
    alignas(64) float overlaps[kQueries] = {};
    for (int64_t query = 0; query < count; ++query) {
      const int64_t at = head.offset(first + query, 1, 0);
      Pack dots{};
      for (int64_t i = at; i < at + kHead; i += kPack)
        dots += call.forward.out.load(i, kPack) * call.dout.load(i, kPack);
      overlaps[query] = total(dots);
      log_sums[query] = call.forward.log_sums[index * head.time + first + query];
    }
    score<Words>(keys, queries, first, weights);
    score<Words>(values, douts, first, dscores);
    mask_later_keys(weights, first);
    for (int64_t key = 0; key < seen; key += Words::kNumbers) {
      const auto less = [&](const float* scores, const float* by_query, int row, int half) {
        return load_pack(scores + (key + row) * kQueries + half * kPack) - load_pack(by_query + half * kPack);
      };
      const RowPacks<Words> weight([&](int row, int half) { return exponential(less(weights, log_sums, row, half)); });
      const RowPacks<Words> dscore(
          [&](int row, int half) { return weight.packs[row][half] * less(dscores, overlaps, row, half); });
      const int64_t at = key / Words::kNumbers * kQueries;
      weight.store_along(weights + at, kPack);
      dscore.store_along(dscores + at, kPack);
      if (Words::kNumbers == 2) dscore.store_across(dscores_across + at);
    }
    spread<Words>(weights, douts, first, dvalues);
    spread<Words>(dscores, queries, first, dkeys);
    alignas(64) float dqueries[kQueries * kHead];
    mix<Words>(dscores_across, keys, dqueries, seen);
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
  scratch.reserve(Head::padded_time(shape) * (6 * kHead + 3 * kQueries));
  return [call, heads = shape.batch * shape.heads, &scratch, work] {
#pragma omp parallel for num_threads(scratch.threads()) schedule(dynamic)
    for (int64_t index = 0; index < heads; ++index) work(call, index, scratch.mine());
  };
}

}  // namespace

Task prepare(const kernels::Attention& call, Scratch& scratch) {
  return for_each_head(call, call, scratch, call.qkv.is_narrow && multiplies_pairs() ? attend<Pairs> : attend<Singles>);
}

Task prepare(const kernels::AttentionGradient& call, Scratch& scratch) {
  const bool in_pairs = call.dout.is_narrow && multiplies_pairs();
  return for_each_head(call, call.forward, scratch, in_pairs ? attend_backward<Pairs> : attend_backward<Singles>);
}

}  // namespace memgrid::cpu
