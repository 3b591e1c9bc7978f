#include <fmt/format.h>

#include <cmath>

#include "analysis/edit_scores.hpp"
#include "analysis/scoring.hpp"
#include "cli/model_steps.hpp"
#include "support/text.hpp"
#include "train/evaluation.hpp"
#include "train/training.hpp"

namespace memgrid::edit_cli {

using namespace analysis;

constexpr int64_t kRecordFormat = 1;
constexpr int kExitEditFailed = 2;

/// A folder that holds nothing yet, so that no model is ever written over.
fs::path new_folder(const Arguments& arguments, const OpenModel& opened) {
  if (arguments.has("out")) {
    fs::path out = arguments.text("out");
    if (!out.empty() && (!fs::exists(out) || (fs::is_directory(out) && fs::is_empty(out)))) return out;
    throw Error(fmt::format("--out must be a new or empty folder, and '{}' is not", printable(out.string())));
  }
  for (int64_t number = 1;; ++number) {
    fs::path out = fs::path(arguments.text("results")) / "models" / fmt::format("{}-edit-{}", opened.name(), number);
    if (!fs::exists(out)) return out;
  }
}

EditOptions options_of(const Arguments& arguments, const OpenModel& opened) {
  const std::string& method = arguments.text("method");
  if (method != "rank-one" && method != "table")
    throw Error(fmt::format("--method is rank-one or table, not '{}'", printable(method)));
  if (method == "table" && arguments.has("layer")) throw Error("--layer goes only with --method rank-one");
  const int64_t layer = arguments.has("layer") ? arguments.count("layer", {}) : opened.shape().blocks / 4;
  require_layer(opened.shape(), layer);
  return {layer, arguments.count("steps", {1, 1e5}), arguments.number("probability", {0, 1}),
          arguments.count("sample-tokens", {1})};
}

Json describe(const EditScores& scores) {
  return {{"efficacy", scores.efficacy.share()},     {"greedy", scores.greedy.share()},
          {"paraphrase", scores.paraphrase.share()}, {"specificity", scores.specificity.share()},
          {"paraphrases", scores.paraphrase.total},  {"neighbours", scores.specificity.total}};
}

/// The scores and the validation loss, before or after.
struct Standing {
  EditScores scores;
  double loss = 0;

  Json json() const {
    Json json = describe(scores);
    json["nats_per_token"] = loss;
    return json;
  }
};

struct Outcome {
  Standing before, after;
  Json edits;
  std::vector<std::string> failures;  ///< For each edit that did not take, its fact and the cause.
};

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

Outcome make_edits(OpenModel& opened, const std::vector<Fact>& facts, const EditOptions& options,
                   const Arguments& arguments) {
  const bool separately = arguments.has("separately");
  std::vector<EditTest> tests;
  std::vector<EditTarget> targets;
  for (const Fact& fact : facts) {
    about(fact, [&] { tests.emplace_back(opened, fact, separately ? std::span<const Fact>() : facts); });
    targets.push_back(tests.back().target());
  }
  const std::vector<Token> text = validation_tokens(opened.corpus(), arguments.count("validation-tokens", {1}));
  const Editor editor =
      arguments.text("method") == "table" ? table_editor(opened, targets, options) : rank_one_editor(opened, options);
  Outcome outcome{.before = {.loss = mean_of(token_losses(opened, text))}};
  for (const EditTest& test : tests) outcome.before.scores.add(test.score(opened));

  const auto answer = [&](size_t i) { return answer_queries(opened, {&targets[i].query, 1})[0]; };
  std::vector<std::string> causes(facts.size(), "later edits undid it; edit fewer facts together");
  const auto judge = [&](size_t i) {
    const EditScores scores = tests[i].score(opened);
    outcome.after.scores.add(scores);
    outcome.edits[i].update(describe(scores));
    const Answered now = answer(i);
    outcome.edits[i]["cause"] = has_taken(now, options) ? Json() : Json(causes[i]);
    if (has_taken(now, options)) return;
    outcome.failures.push_back(fmt::format("{}the edit failed, as '{}' has a probability of only {:.3g} after '{}': {}",
                                           facts[i].origin, printable(facts[i].new_answer),
                                           std::exp(now.log_probability), printable(facts[i].prompt), causes[i]));
  };
  for (size_t i = 0; i < facts.size(); ++i) {
    Edit edit;
    about(facts[i], [&] { edit = editor(targets[i]); });
    outcome.edits.push_back({{"prompt", facts[i].prompt},
                             {"new_answer", facts[i].new_answer},
                             {"steps", edit.steps},
                             {"probability", edit.probability}});
    edit.value.empty() ? outcome.edits[i]["rows"] = edit.overwritten.size() : outcome.edits[i]["value"] = edit.value;
    if (!has_taken(answer(i), options)) causes[i] = cause_of_failure(opened, targets[i], edit, options);
    if (!separately) continue;
    judge(i);
    outcome.after.loss += mean_of(token_losses(opened, text)) / static_cast<double>(facts.size());
    undo(opened.store(), edit);
  }
  if (separately) return outcome;
  for (size_t i = 0; i < facts.size(); ++i) judge(i);
  outcome.after.loss = mean_of(token_losses(opened, text));
  return outcome;
}

void print_readably(const Outcome& outcome, const Json& json) {
  fmt::print("{} {} by {}{}.\n\n", with_commas(std::ssize(outcome.edits)), outcome.edits.size() == 1 ? "edit" : "edits",
             json.contains("layer") ? "a rank-one update of layer " + json["layer"].dump() : "rewriting table rows",
             json["separately"] ? ", each made and scored alone" : "");
  std::vector<std::vector<std::string>> rows{{"", "before", "after", "prompts"}};
  const auto add = [&](const char* name, Tally EditScores::*tally) {
    const Tally& after = outcome.after.scores.*tally;
    rows.push_back({name, percent_text((outcome.before.scores.*tally).share()), percent_text(after.share()),
                    with_commas(after.total)});
  };
  add("efficacy", &EditScores::efficacy);
  add("new answer is greedy", &EditScores::greedy);
  add("paraphrase", &EditScores::paraphrase);
  add("specificity", &EditScores::specificity);
  fmt::print("{}\nValidation loss: {:.4f} nats per token, a change of {:+.5f}.\n", text_table(rows), outcome.after.loss,
             outcome.after.loss - outcome.before.loss);
  if (outcome.after.scores.paraphrase.total == 0 || outcome.after.scores.specificity.total == 0)
    fmt::print("Paraphrase needs rewordings (--paraphrase), and specificity other subjects' prompts (--neighbour).\n");
  if (json.contains("model")) fmt::print("The edited model is {}\n", printable(json["model"].get<std::string>()));
}

void print_failures(const Outcome& outcome) {
  constexpr size_t kMostListed = 10;
  const size_t count = outcome.failures.size();
  for (size_t i = 0; i < std::min(count, kMostListed); ++i) fmt::print(stderr, "memgrid: {}\n", outcome.failures[i]);
  if (outcome.edits.size() == 1) return;
  fmt::print(stderr, "memgrid: {} of {} edits failed{}\n", count, outcome.edits.size(),
             count > kMostListed ? "; --json gives every cause" : "");
}

int run(const Arguments& arguments) {
  refuse_together(arguments, "separately", {"out"});
  OpenModel opened(open_options(arguments, arguments.operands()[0]));
  const EditOptions options = options_of(arguments, opened);
  const bool separately = arguments.has("separately");
  if (!separately) new_folder(arguments, opened);  // Refused before the work, and not after it.
  const Outcome outcome = make_edits(opened, facts_of(arguments, opened.registry()), options, arguments);

  Json json{{"format", kRecordFormat}, {"run", opened.name()}, {"method", arguments.text("method")}};
  if (json["method"] == "rank-one") json["layer"] = options.layer;
  json["separately"] = separately;
  json["failed"] = outcome.failures.size();
  json.update(outcome.after.json());
  json.update({{"loss_change", outcome.after.loss - outcome.before.loss},
               {"before", outcome.before.json()},
               {"edits", outcome.edits}});
  if (!separately) {
    const fs::path out = new_folder(arguments, opened);
    fs::create_directories(out);
    opened.save(out / run_files::kWeights, {{"edited_from", json["run"]}});
    write_json(out / "edit.json", json);
    json["model"] = out.string();
  }
  arguments.has("json") ? print_json(json) : print_readably(outcome, json);
  if (outcome.failures.empty()) return 0;
  print_failures(outcome);
  return kExitEditFailed;
}

}  // namespace memgrid::edit_cli

namespace memgrid {

Command edit_command() {
  return {.name = "edit",
          .summary = "Change facts in a copy of a model, and score the change",
          .operands = "RUN",
          .details = std::string(kRunHelp) +
                     "\nrank-one updates a feed-forward layer; table rewrites the rows that are read for the subject.\n"
                     "The original is never altered. The exit code is 2 when an edit fails to bring about its answer.",
          .example = "memgrid edit 3fa9 --prompt \"Ledera was born in\" --subject Ledera --new-answer Mogu",
          .flags = model_flags({{"method", "NAME", "rank-one or table", "rank-one"},
                                {"layer", "L", "for rank-one, counted from 0 (default: a quarter of the way up)"},
                                {"prompt", "TEXT", "the text before the answer"},
                                {"subject", "TEXT", "the part of the prompt that the fact is about"},
                                {"new-answer", "TEXT", "what should follow the prompt, after a space"},
                                {"answer", "TEXT", "the old answer, which the new one must beat"},
                                {"paraphrase", "TEXT", "a rewording of the prompt; may be repeated", "", true},
                                {"neighbour", "TEXT", "a prompt that should not change; may be repeated", "", true},
                                {"facts", "FILE", "instead, a file of facts, edited one after another"},
                                {"limit", "N", "take only the file's first N facts"},
                                {"separately", "", "make and score each edit alone, and write no model"},
                                {"out", "DIR", "for the new model (default RESULTS/models/RUN-edit-N)"},
                                {"probability", "P", "of the new answer, at which the descent stops", "0.95"},
                                {"steps", "N", "the most steps of descent", "100"},
                                {"sample-tokens", "N", "of training text, to learn what to leave alone", "250000"},
                                {"validation-tokens", "N", "on which the loss is measured", "32768"},
                                data_flag()}),
          .run = edit_cli::run};
}

}  // namespace memgrid
