#pragma once

// Table look-ups and their gradients. Each grid has a row for each index, and index -1 means no row.

#include "common/team.hpp"

namespace memgrid::kernels {

struct Gather {
  Floats table;
  const int64_t* indices;
  Floats out;
  Grid grid;

  int64_t items() const { return grid.items(); }

  template <class Visit>
  MEMGRID_SHARED void each_operand(Visit visit) {
    visit(table, kWide);
    visit(out, kNarrow);
  }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    grid.each_cell(team, item, [&](int64_t slot, int64_t column, int n) {
      const int64_t index = indices[slot];
      out.store(slot * grid.width + column, n, index < 0 ? Pack{} : table.load(index * grid.width + column, n));
    });
  }
};

struct CopyIndices {
  const int64_t* from;
  int64_t* to;
  int64_t size;

  int64_t items() const { return divide_up(size, kChunk); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    for (int64_t at = item * kChunk + team.lane(); at < least(size, (item + 1) * kChunk); at += Team::kSize)
      to[at] = from[at];
  }
};

/// A common n-gram makes a run of hundreds of equal indices. Runs are cut at multiples of this, so that no lane
/// sums for long.
inline constexpr int64_t kRunPiece = 32;

MEMGRID_SHARED bool starts_run(const int64_t* sorted, int64_t slot) {
  return sorted[slot] >= 0 && (slot == 0 || sorted[slot - 1] != sorted[slot]);
}

/// After SortIndices: sums the values of each piece of each run. A run's first piece goes to its first slot in
/// `sums`, which is zero elsewhere. A later piece goes to `pieces` [slots / kRunPiece, width].
struct SumPieces {
  const int64_t* sorted;
  const int64_t* order;
  Floats values, sums, pieces;
  Grid grid;

  int64_t items() const { return grid.items(); }

  template <class Visit>
  MEMGRID_SHARED void each_operand(Visit visit) {
    visit(values, kNarrow);
    visit(sums, kWide);
    visit(pieces, kWide);
  }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    grid.each_cell(team, item, [&](int64_t slot, int64_t column, int n) {
      const bool is_first = starts_run(sorted, slot);
      const bool is_later = !is_first && slot % kRunPiece == 0;
      const int64_t end = is_first || is_later ? least(grid.rows, (slot / kRunPiece + 1) * kRunPiece) : slot;
      Pack sum{};
      for (int64_t next = slot; next < end && sorted[next] == sorted[slot]; ++next) {
        sum += values.load(order[next] * grid.width + column, n);
      }
      sums.store(slot * grid.width + column, n, is_first ? sum : Pack{});
      if (is_later) pieces.store(slot / kRunPiece * grid.width + column, n, sum);
    });
  }
};

/// Adds each run's later pieces to its first slot, and marks every other slot -1 in `unique`.
struct JoinPieces {
  const int64_t* sorted;
  float *pieces, *sums;
  int64_t* unique;
  Grid grid;

  int64_t items() const { return grid.items(); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    grid.each_cell(team, item, [&](int64_t slot, int64_t column, int n) {
      const bool is_first = starts_run(sorted, slot);
      if (column == 0) unique[slot] = is_first ? sorted[slot] : -1;
      const auto goes_on = [&](int64_t piece) {
        return piece * kRunPiece < grid.rows && sorted[piece * kRunPiece] == sorted[slot];
      };
      int64_t piece = slot / kRunPiece + 1;
      if (!is_first || !goes_on(piece)) return;
      Pack sum = Floats{sums}.load(slot * grid.width + column, n);
      for (; goes_on(piece); ++piece) sum += Floats{pieces}.load(piece * grid.width + column, n);
      Floats{sums}.store(slot * grid.width + column, n, sum);
    });
  }
};

/// dense[index] += values, for indices that do not repeat.
struct ScatterAdd {
  const int64_t* unique;
  Floats values, dense;
  Grid grid;

  int64_t items() const { return grid.items(); }

  template <class Visit>
  MEMGRID_SHARED void each_operand(Visit visit) {
    visit(values, kNarrow);
    visit(dense, kWide);
  }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    grid.each_cell(team, item, [&](int64_t slot, int64_t column, int n) {
      if (unique[slot] < 0) return;
      const int64_t at = unique[slot] * grid.width + column;
      dense.store(at, n, dense.load(at, n) + values.load(slot * grid.width + column, n));
    });
  }
};

}  // namespace memgrid::kernels
