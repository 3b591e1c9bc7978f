// A product for AVX2, where oneDNN reaches about four fifths of the peak on the backward pass's shapes.
// A block of B is packed to stay in the second-level cache. Six rows of A stay in the first while that block streams
// past, so the result is written along its rows.

#include "cpu/blocked_product.hpp"

#include <algorithm>

#include "cpu/tile.hpp"

namespace memgrid::cpu {
namespace {

using kernels::kPack;
using kernels::least;
using kernels::load_pack;
using kernels::Matrix;
using kernels::Pack;
using kernels::store_pack;

constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 256;
constexpr int64_t kBlockRows = 8 * kTileRows;
// Packing writes to every panel in turn. A spare cache line after each keeps them in different sets of the cache.
constexpr int64_t kLine = 16;
constexpr int64_t kPanelOfA = kBlockDepth * kTileRows + kLine;
constexpr int64_t kPanelOfB = kBlockDepth * kTileColumns + kLine;
constexpr int64_t kBlockOfB = kBlockColumns / kTileColumns * kPanelOfB;

/// Up to eight numbers of a stored row, with zeros past its `length`.
Pack load_within(kernels::Floats row, int64_t at, int64_t length) {
  return at + kPack <= length ? row.load(at, kPack) : row.load(at, static_cast<int>(std::max<int64_t>(0, length - at)));
}

void transpose(Pack (&rows)[kPack]) {
  Pack pairs[kPack];
  Pack quads[kPack];
#pragma GCC unroll 4
  for (int i = 0; i < kPack; i += 2) {
    pairs[i] = __builtin_shufflevector(rows[i], rows[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    pairs[i + 1] = __builtin_shufflevector(rows[i], rows[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kPack; i += 2) {
    const int first = i / 4 * 4 + i % 4 / 2;
    quads[i] = __builtin_shufflevector(pairs[first], pairs[first + 2], 0, 1, 8, 9, 4, 5, 12, 13);
    quads[i + 1] = __builtin_shufflevector(pairs[first], pairs[first + 2], 2, 3, 10, 11, 6, 7, 14, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kPack / 2; ++i) {
    rows[i] = __builtin_shufflevector(quads[i], quads[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
    rows[i + 4] = __builtin_shufflevector(quads[i], quads[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
  }
}

/// The part of a matrix from a row and a column, as they are after any transposing.
Matrix part_from(Matrix matrix, int64_t row, int64_t column) {
  matrix.data = matrix.data + (matrix.transposed ? column * matrix.stride + row : row * matrix.stride + column);
  return matrix;
}

/// Panels [kBlockDepth, 16] of scale · B, padded with zeros.
[[gnu::flatten, gnu::noinline]] void pack_b(const Matrix b, int64_t depth, int64_t columns, float scale,
                                            float* panels) {
  const int64_t padded = kernels::divide_up(columns, kTileColumns) * kTileColumns;
  const auto place = [&](int64_t k, int64_t column) {
    return panels + column / kTileColumns * kPanelOfB + k * kTileColumns + column % kTileColumns;
  };
  if (!b.transposed) {
    constexpr int64_t kRowsAhead = 4;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = 0; column < padded; column += kPack) {
        __builtin_prefetch((b.data + (least(k + kRowsAhead, depth - 1) * b.stride + column)).data);
        store_pack(place(k, column), load_within(b.data + k * b.stride, column, columns) * scale);
      }
    }
    return;
  }
  for (int64_t column = 0; column < padded; column += kPack) {
    for (int64_t k = 0; k < depth; k += kPack) {
      Pack square[kPack];
#pragma GCC unroll 8
      for (int i = 0; i < kPack; ++i)
        square[i] = column + i < columns ? load_within(b.data + (column + i) * b.stride, k, depth) : Pack{};
      transpose(square);
#pragma GCC unroll 8
      for (int i = 0; i < kPack; ++i) store_pack(place(k + i, column), square[i] * scale);
    }
  }
}

/// Panels of six rows for a block of the `rows` that A has left, padded with zeros. Each keeps the order in which A is
/// stored, so packing is a copy.
[[gnu::flatten, gnu::noinline]] void pack_a(const Matrix a, int64_t rows, int64_t depth, float* panels) {
  const int64_t padded = least(kBlockRows, kernels::divide_up(rows, kTileRows) * kTileRows);
  if (a.transposed) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t row = 0; row < padded; row += kTileRows) {
        // The last two of the eight numbers spill into the next place, which is written later or is spare.
        store_pack(panels + row / kTileRows * kPanelOfA + k * kTileRows, load_within(a.data + k * a.stride, row, rows));
      }
    }
    return;
  }
  for (int64_t row = 0; row < padded; ++row) {
    float* copy = panels + row / kTileRows * kPanelOfA + row % kTileRows * kBlockDepth;
    for (int64_t k = 0; k < depth; k += kPack)
      store_pack(copy + k, row < rows ? load_within(a.data + row * a.stride, k, depth) : Pack{});
  }
}

/// Asks for the next block of A a few cache lines a tile, so that it has arrived by the time it is read.
class Lookahead {
 public:
  Lookahead(const Matrix& a, int64_t rows, int64_t depth, int64_t tiles)
      : next_(static_cast<const char*>(a.data.data)),
        row_bytes_((a.transposed ? rows : depth) * (a.data.is_narrow ? 2 : 4)),
        stride_(a.stride * (a.data.is_narrow ? 2 : 4)),
        rows_left_(rows <= 0      ? 0
                   : a.transposed ? depth
                                  : rows),
        rows_a_tile_(kernels::divide_up(rows_left_, tiles)) {}

  void advance() {
    for (int64_t row = 0; row < rows_a_tile_ && rows_left_ > 0; ++row, --rows_left_, next_ += stride_) {
      for (int64_t at = 0; at < row_bytes_ + 63; at += 64) __builtin_prefetch(next_ + at, 0, 2);
    }
  }

 private:
  const char* next_;
  int64_t row_bytes_, stride_, rows_left_, rows_a_tile_;
};

struct Block {
  int64_t rows, columns, depth;
  float* out;
  int64_t stride;
  bool accumulate;
};

/// Where a block of A is read from.
struct Panels {
  const float* first;
  int64_t panel_step = kPanelOfA;
  int64_t row_step = kBlockDepth;  ///< Unless A is transposed.
};

/// Whole tiles of rows in f32 are read where they lie, unless so far apart that they would share the cache's sets.
Panels panels_of(const Matrix& a, int64_t rows, int64_t depth, float* spare) {
  constexpr int64_t kSameSets = 1024;
  if (!a.transposed && !a.data.is_narrow && least(kBlockRows, rows) % kTileRows == 0 && a.stride % kSameSets != 0)
    return {a.data.wide(), kTileRows * a.stride, a.stride};
  pack_a(a, rows, depth, spare);
  return {spare};
}

template <bool Transposed>
[[gnu::noinline]] void multiply_panels(Panels a_panels, const float* b_panels, const Block block,
                                       Lookahead& lookahead) {
  for (int64_t row = 0; row < block.rows; row += kTileRows, a_panels.first += a_panels.panel_step) {
    const Strided a{a_panels.first, Transposed ? 1 : a_panels.row_step, Transposed ? kTileRows : 1};
    const int64_t rows = least(kTileRows, block.rows - row);
    for (int64_t column = 0; column < block.columns; column += kTileColumns) {
      const float* b = b_panels + column / kTileColumns * kPanelOfB;
      float* out = block.out + row * block.stride + column;
      lookahead.advance();
      for (int64_t i = 0; i < rows; ++i) __builtin_prefetch(out + i * block.stride + kTileColumns - 1, 1);
      if (rows == kTileRows && column + kTileColumns <= block.columns) {
        multiply_tile<kTileRows>(a, b, kTileColumns, block.depth, out, block.stride, block.accumulate);
        continue;
      }
      float edge[kTileRows * kTileColumns];
      multiply_tile<kTileRows>(a, b, kTileColumns, block.depth, edge, kTileColumns, false);
      for (int64_t i = 0; i < rows; ++i, out += block.stride) {
        for (int64_t j = 0; j < least(kTileColumns, block.columns - column); ++j) {
          out[j] = edge[i * kTileColumns + j] + (block.accumulate ? out[j] : 0);
        }
      }
    }
  }
}

/// The length of about equal parts, of at most `most`, in multiples of 16.
int64_t even_part(int64_t length, int64_t most) {
  return kernels::divide_up(kernels::divide_up(length, kernels::divide_up(length, most)), kTileColumns) * kTileColumns;
}

}  // namespace

int64_t blocked_scratch() { return kBlockOfB + kBlockRows / kTileRows * kPanelOfA; }

void multiply_blocked(const kernels::Matmul& call, float* scratch) {
  float* b_panels = scratch;
  float* room_for_a = scratch + kBlockOfB;
  const int64_t column_step = even_part(call.n, kBlockColumns);
  const int64_t depth_step = even_part(call.k, kBlockDepth);
  for (int64_t column = 0; column < call.n; column += column_step) {
    for (int64_t k = 0; k < call.k; k += depth_step) {
      Block block{0,
                  least(column_step, call.n - column),
                  least(depth_step, call.k - k),
                  nullptr,
                  call.out.stride,
                  k > 0 || call.plus};
      pack_b(part_from(call.b, k, column), block.depth, block.columns, call.scale, b_panels);
      for (int64_t row = 0; row < call.m; row += kBlockRows) {
        block.rows = least(kBlockRows, call.m - row);
        block.out = call.out.data.wide() + row * call.out.stride + column;
        const Panels a_panels = panels_of(part_from(call.a, row, k), call.m - row, block.depth, room_for_a);
        const int64_t next_row = row + block.rows;
        Lookahead lookahead(part_from(call.a, next_row, k), least(kBlockRows, call.m - next_row), block.depth,
                            kBlockRows / kTileRows * kernels::divide_up(block.columns, kTileColumns));
        (call.a.transposed ? multiply_panels<true> : multiply_panels<false>)(a_panels, b_panels, block, lookahead);
      }
    }
  }
}

}  // namespace memgrid::cpu
