#pragma once

// A model's loss on a text, beside that with its memory off and that of another model.

#include "analysis/open_model.hpp"

namespace memgrid::analysis {

/// In nats per token.
struct MeanLosses {
  double own = 0;
  std::optional<double> memory_off;  ///< None if the model has no memory.
  std::optional<double> baseline;
};

/// Of the tokens after an n-gram that occurs from `least` to `most` times in training.
struct BandLosses {
  int64_t least, most, tokens;
  MeanLosses losses;
};

struct Comparison {
  MeanLosses whole;
  std::vector<std::pair<int64_t, std::vector<BandLosses>>> by_order;
  std::string why_no_bands;  ///< If the training data cannot be opened.
};

/// `baseline` may be null.
Comparison compare_on(Tokens text, OpenModel& opened, OpenModel* baseline, const Counts& orders);

}  // namespace memgrid::analysis
