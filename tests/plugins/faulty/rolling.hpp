#pragma once

// Ways to peek.

#include <memgrid/plugin.hpp>

namespace memgrid {

/// Each position gets the one `shift` after it, round the end of its sequence.
inline Value rolled(Value x, int64_t shift) {
  const Value flat = reshape(x, {x.shape()[0], -1});
  const int64_t cut = shift * x.width() % flat.width();
  if (cut == 0) return x;
  return reshape(concatenate({columns(flat, cut, flat.width() - cut), columns(flat, 0, cut)}), x.shape());
}

/// Each sequence gets the next one of the batch.
inline Value from_neighbour(Value x) { return reshape(rolled(reshape(x, {1, x.shape()[0], -1}), 1), x.shape()); }

}  // namespace memgrid
