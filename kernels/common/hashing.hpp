#pragma once

#include "common/team.hpp"

namespace memgrid::kernels {

/// The rows that NgramHash gives each position, [positions, table_count], from tokens [positions / time, time].
/// A lane takes one table of one position, so that a warp writes consecutive rows.
struct HashNgrams {
  /// Each table's description, in this order.
  enum Field { kOrder, kSize, kFirstRow, kFirstMultiplier, kFields };
  static constexpr int64_t kRows = 128;  ///< Of an item.
  const int64_t *tokens, *tables, *multipliers;
  const int64_t* token_map;  ///< Optional: what each token is hashed as.
  int64_t* rows;
  int64_t positions, time, table_count, end_token;

  int64_t items() const { return divide_up(positions * table_count, kRows); }

  template <class Team>
  MEMGRID_SHARED void operator()(Team team, int64_t item) const {
    each_by_lane(team, positions * table_count, kRows, item, [&](int64_t at) {
      const int64_t position = at / table_count;
      const int64_t* table = tables + at % table_count * kFields;
      int64_t earlier = position % time;  // How many more slots hold text.
      int64_t token = tokens[position];
      uint64_t mix = 0;
      for (int64_t slot = 0; slot < table[kOrder]; ++slot) {
        const auto multiplier = static_cast<uint64_t>(multipliers[table[kFirstMultiplier] + slot]);
        mix ^= static_cast<uint64_t>(token_map != nullptr ? token_map[token] : token) * multiplier;
        token = earlier > 0 ? tokens[position - slot - 1] : end_token;
        earlier = token == end_token ? 0 : earlier - 1;
      }
      rows[at] = table[kFirstRow] + static_cast<int64_t>(mix % static_cast<uint64_t>(table[kSize]));
    });
  }
};

}  // namespace memgrid::kernels
