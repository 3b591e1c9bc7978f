#pragma once

// Editing several facts, and judging the result.

#include "analysis/edit_scores.hpp"

namespace memgrid::analysis {

enum class EditMethod { kRankOne, kTable };

struct EditRequest {
  EditMethod method;
  EditOptions options;
  bool separately;  ///< Whether each edit is judged alone and then undone.
  int64_t validation_tokens;
};

/// The scores and the validation loss, before or after.
struct EditStanding {
  EditScores scores;
  double loss = 0;
};

struct JudgedEdit {
  int64_t steps = 0;
  double reached_probability = 0;  ///< Of the new answer, at the end of the descent.
  double final_probability = 0;    ///< When the edit was judged.
  std::vector<float> value;        ///< Of a rank-one update.
  int64_t rows = 0;                ///< That a table's edit has rewritten.
  EditScores scores;
  std::string failure;  ///< Why it did not take, if it did not.
};

struct EditOutcome {
  EditStanding before, after;
  std::vector<JudgedEdit> edits;  ///< One for each fact.
};

/// Changes the opened model in memory, unless the edits are made separately.
EditOutcome edit_facts(OpenModel& opened, const std::vector<Fact>& facts, const EditRequest& request);

}  // namespace memgrid::analysis
