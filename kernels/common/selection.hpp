#pragma once

// Choosing among a row's columns, and mixing what was chosen. Index -1 means no column.

#include "common/team.hpp"

namespace memgrid::kernels {

/// The rows of an item in which each lane takes whole rows.
inline constexpr int64_t kLaneRows = 32;

/// The columns of each row's k largest numbers, largest first, and the earlier of equals first.
/// A lane inserts into its row's list; most columns cost it one comparison.
struct TopColumns {
  Floats x;
  int64_t* top;
  Grid grid;
  int64_t k;

  int64_t items() const { return divide_up(grid.rows, kLaneRows); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    each_by_lane(team, grid.rows, kLaneRows, item, [&](int64_t row) {
      const Floats numbers = x + row * grid.width;
      int64_t* list = top + row * k;
      float last = 0;
      for (int64_t column = 0; column < grid.width; ++column) {
        const float number = numbers.get(column);
        if (column >= k && !(number > last)) continue;
        int64_t place = least(column, k - 1);
        for (; place > 0 && number > numbers.get(list[place - 1]); --place) list[place] = list[place - 1];
        list[place] = column;
        last = numbers.get(list[least(column, k - 1)]);
      }
    });
  }
};

/// out[row, j] = x[row, columns[row, j]], on the indices if they are given and else on the real numbers.
struct Take {
  const int64_t* columns;
  Grid grid;  ///< Of the result.
  int64_t width;
  Floats x, out;
  const int64_t* x_indices = nullptr;
  int64_t* out_indices = nullptr;

  int64_t items() const { return divide_up(grid.rows * grid.width, kChunk); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    each_by_lane(team, grid.rows * grid.width, kChunk, item, [&](int64_t at) {
      const int64_t from = at / grid.width * width + columns[at];
      if (x_indices != nullptr) {
        out_indices[at] = columns[at] < 0 ? -1 : x_indices[from];
      } else {
        out.set(at, columns[at] < 0 ? 0 : x.get(from));
      }
    });
  }
};

/// dx[row, columns[row, j]] += dy[row, j]. A lane takes a whole row, since a column may repeat.
struct TakeGradient {
  const int64_t* columns;
  Grid grid;  ///< Of dy.
  int64_t width;
  Floats dy, dx;

  int64_t items() const { return divide_up(grid.rows, kLaneRows); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    each_by_lane(team, grid.rows, kLaneRows, item, [&](int64_t row) {
      for (int64_t at = row * grid.width; at < (row + 1) * grid.width; ++at) {
        const int64_t to = row * width + columns[at];
        if (columns[at] >= 0) dx.set(to, dx.get(to) + dy.get(at));
      }
    });
  }
};

/// out = a / divisor % modulus · factor + b. `b` may be null, and modulus 0 means none.
struct IndexArithmetic {
  const int64_t *a, *b;
  int64_t* out;
  int64_t size;
  int64_t divisor, modulus, factor;

  int64_t items() const { return divide_up(size, kChunk); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    each_by_lane(team, size, kChunk, item, [&](int64_t at) {
      const int64_t digit = modulus > 0 ? a[at] / divisor % modulus : a[at] / divisor;
      const int64_t addend = b != nullptr ? b[at] : 0;
      out[at] = a[at] < 0 || addend < 0 ? -1 : digit * factor + addend;
    });
  }
};

/// An item is a row.
struct Softmax {
  Floats x, out;
  Grid grid;

  int64_t items() const { return grid.rows; }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t row) const {
    constexpr float kLowest = -3e38F;
    const Floats in = x + row * grid.width;
    Pack peaks = splat(kLowest);
    each_pack(team, grid.width,
              [&](int64_t at, int n) { peaks = larger(first_lanes(in.load(at, n), n, kLowest), peaks); });
    const float peak = team.max(largest(peaks));
    Pack sums{};
    each_pack(team, grid.width,
              [&](int64_t at, int n) { sums += first_lanes(exponential(in.load(at, n) - peak), n, 0); });
    const float scale = 1 / team.sum(total(sums));
    each_pack(team, grid.width, [&](int64_t at, int n) {
      out.store(row * grid.width + at, n, exponential(in.load(at, n) - peak) * scale);
    });
  }
};

// Below, each row has `parts` numbers, or `parts` vectors side by side. The grid has a row for each vector.

/// out[row, part] = numbers[row, part] plus, or times, the row's one vector.
struct Outer {
  Floats numbers, vector, out;
  Grid grid;
  int64_t parts;
  bool multiply;

  int64_t items() const { return grid.items(); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    grid.each_cell(team, item, [&](int64_t slot, int64_t column, int n) {
      const Pack v = vector.load(slot / parts * grid.width + column, n);
      out.store(slot * grid.width + column, n, multiply ? v * numbers.get(slot) : v + numbers.get(slot));
    });
  }
};

/// out[row] = Σ weights[row, part] · vectors[row, part]. The grid is the result's.
struct WeightedSum {
  Floats vectors, weights, out;
  Grid grid;
  int64_t parts;

  int64_t items() const { return grid.items(); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    grid.each_cell(team, item, [&](int64_t row, int64_t column, int n) {
      Pack sum{};
      for (int64_t slot = row * parts; slot < (row + 1) * parts; ++slot)
        sum += vectors.load(slot * grid.width + column, n) * weights.get(slot);
      out.store(row * grid.width + column, n, sum);
    });
  }
};

/// out[row, part] = vectors[row, part] · the row's one vector. An item is one dot product.
struct PartDots {
  Floats vectors, vector, out;
  Grid grid;
  int64_t parts;

  int64_t items() const { return grid.rows; }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t slot) const {
    Pack sums{};
    each_pack(team, grid.width, [&](int64_t at, int n) {
      sums += vectors.load(slot * grid.width + at, n) * vector.load(slot / parts * grid.width + at, n);
    });
    const float sum = team.sum(total(sums));
    if (team.lane() == 0) out.set(slot, sum);
  }
};

}  // namespace memgrid::kernels
