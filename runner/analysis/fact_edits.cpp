#include "analysis/fact_edits.hpp"

#include <fmt/format.h>

#include <cmath>

#include "analysis/scoring.hpp"
#include "train/evaluation.hpp"

namespace memgrid::analysis {
namespace {

bool has_taken(const Answered& answer, const EditOptions& options) {
  return answer.is_greedy || std::exp(answer.log_probability) >= options.probability;
}

/// Why an edit did not take when it was made.
std::string cause_of_failure(const OpenModel& opened, const EditTarget& target, const Edit& edit,
                             const EditOptions& options) {
  const bool is_rank_one = !edit.value.empty();
  if (!is_rank_one && edit.overwritten.empty()) return "no table row is read for the subject; try --method rank-one";
  if (is_rank_one && options.layer + 1 == opened.shape().blocks && target.subject.last + 1 < target.query.prompt_size) {
    return fmt::format(
        "layer {} is the last, so no attention carries a change from the subject to the end of the prompt; {}",
        options.layer, options.layer > 0 ? "try a lower --layer" : "end the prompt with the subject");
  }
  const char* other_way = is_rank_one ? "another --layer or --method" : "--method rank-one";
  if (edit.probability >= options.probability) {
    return fmt::format(
        "the descent reached {:.3g}, but the update also changes the layer's output at other tokens; try {}",
        edit.probability, other_way);
  }
  return fmt::format("the descent stopped short after {} step{}; try more --steps, or {}", edit.steps,
                     edit.steps == 1 ? "" : "s", other_way);
}

}  // namespace

EditOutcome edit_facts(OpenModel& opened, const std::vector<Fact>& facts, const EditRequest& request) {
  const EditOptions& options = request.options;
  std::vector<EditTest> tests;
  std::vector<EditTarget> targets;
  for (const Fact& fact : facts) {
    about(fact, [&] { tests.emplace_back(opened, fact, request.separately ? std::span<const Fact>() : facts); });
    targets.push_back(tests.back().target());
  }
  const std::vector<Token> text = validation_tokens(opened.corpus(), request.validation_tokens);
  const Editor editor =
      request.method == EditMethod::kTable ? table_editor(opened, targets, options) : rank_one_editor(opened, options);
  EditOutcome outcome{.before = {.loss = mean_of(token_losses(opened, text))}};
  for (const EditTest& test : tests) outcome.before.scores.add(test.score(opened));

  const auto answer = [&](size_t i) { return answer_queries(opened, {&targets[i].query, 1})[0]; };
  std::vector<std::string> causes(facts.size(), "later edits undid it; edit fewer facts together");
  const auto judge = [&](size_t i) {
    JudgedEdit& judged = outcome.edits[i];
    judged.scores = tests[i].score(opened);
    outcome.after.scores.add(judged.scores);
    const Answered now = answer(i);
    judged.final_probability = std::exp(now.log_probability);
    if (!has_taken(now, options)) judged.failure = causes[i];
  };
  for (size_t i = 0; i < facts.size(); ++i) {
    Edit edit;
    about(facts[i], [&] { edit = editor(targets[i]); });
    outcome.edits.push_back({.steps = edit.steps,
                             .reached_probability = edit.probability,
                             .value = edit.value,
                             .rows = std::ssize(edit.overwritten)});
    if (!has_taken(answer(i), options)) causes[i] = cause_of_failure(opened, targets[i], edit, options);
    if (!request.separately) continue;
    judge(i);
    outcome.after.loss += mean_of(token_losses(opened, text)) / static_cast<double>(facts.size());
    undo(opened.store(), edit);
  }
  if (request.separately) return outcome;
  for (size_t i = 0; i < facts.size(); ++i) judge(i);
  outcome.after.loss = mean_of(token_losses(opened, text));
  return outcome;
}

}  // namespace memgrid::analysis
