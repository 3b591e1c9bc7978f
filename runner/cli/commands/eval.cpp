#include <fmt/format.h>

#include <numbers>

#include "analysis/scoring.hpp"
#include "analysis/text.hpp"
#include "cli/model_steps.hpp"
#include "memgrid/records.hpp"
#include "prepare/encoder.hpp"
#include "prepare/inputs.hpp"
#include "support/text.hpp"
#include "train/evaluation.hpp"

namespace memgrid::eval_cli {

using namespace analysis;

struct ScoredText {
  std::string name;
  std::vector<Token> tokens;
  std::optional<double> bytes;
  std::optional<double> recorded;  ///< In nats per token.
};

ScoredText validation_text(OpenModel& opened, int64_t most) {
  const Corpus& corpus = opened.corpus();
  ScoredText text{"validation", validation_tokens(corpus, most)};
  if (text.tokens.empty()) throw Error("the data has no validation tokens");
  if (std::ssize(text.tokens) == count_tokens(corpus.validation)) {
    text.bytes = corpus.validation_bytes;
    text.recorded = recorded_nats_per_token(opened);
  } else if (corpus.validation_bytes) {
    text.bytes = opened.tokenizer().count_bytes(text.tokens);
  }
  return text;
}

/// Gathers the tokens of documents as `prepare` would write them.
class TokenGatherer : public RecordSink {
 public:
  TokenGatherer(OpenModel& opened, int64_t most)
      : tokenizer_(opened.tokenizer()), end_(opened.shape().end_token), most_(most) {
    // Shards from elsewhere may have been made without the start token of the tokeniser's post-processor.
    const Tokens opening = tokenizer_.opening(end_);
    try {
      if (!opening.empty()) frames_ = !std::ranges::search(opened.corpus().validation.at(0), opening).empty();
    } catch (const Error&) {
      frames_ = true;  // With the data gone, the tokeniser's word stands.
    }
  }

  bool add(std::string text) override {
    if (text.empty()) return true;
    std::vector<Token> document = tokenizer_.encode(text);
    frames_ ? tokenizer_.frame(document, end_) : document.push_back(end_);
    return append(document);
  }

  bool add_tokens(const std::vector<int64_t>& ids) override {
    const Document document =
        Encoder(std::max<int64_t>(tokenizer_.vocab(), end_ + 1), std::to_string(end_)).from_ids(ids);
    return document.text.empty() || append(document.tokens);
  }

  void add_bad(const std::string& fault) override { throw Error(fault); }
  void add_null() override {}
  void report_position(int64_t /*bytes*/) override {}
  void report_repair() override {}

  bool wants_more() const { return std::ssize(tokens) < most_; }

  std::vector<Token> tokens;

 private:
  bool append(Tokens document) {
    tokens.insert(tokens.end(), document.begin(), document.end());
    return wants_more();
  }

  const Tokenizer& tokenizer_;
  Token end_;
  int64_t most_;
  bool frames_ = true;
};

/// The extension gives the format, and a file of no known extension is text.
std::vector<Input> inputs_of(const Registry& registry, const Arguments& arguments) {
  const std::string& file = arguments.text("file");
  std::string format = arguments.has("format") ? arguments.text("format") : "";
  if (format.empty() && !fs::is_directory(file) && format_by_extension(registry, file).empty()) {
    fmt::print(stderr, "Reading {} as plain text; --format says otherwise.\n", printable(file));
    format = "text";
  }
  std::map<std::string, std::string> options;
  for (const char* name : {"field", "separator"}) {
    if (arguments.has(name)) options[name] = arguments.text(name);
  }
  Inputs inputs = find_inputs(registry, {file}, format, options);
  if (!inputs.skipped.empty()) {
    fmt::print(stderr, "warning: files of no known format are left out, such as {}\n",
               printable(inputs.skipped[0].string()));
  }
  for (Input& input : inputs.files) {
    const bool is_text = (format.empty() ? format_by_extension(registry, input.path) : format) == "text";
    if (is_text && !arguments.has("separator")) input.settings.set("separator", std::string("file"));
  }
  return std::move(inputs.files);
}

ScoredText file_text(OpenModel& opened, const Arguments& arguments, int64_t most) {
  TokenGatherer gatherer(opened, most);
  for (const Input& input : inputs_of(opened.registry(), arguments)) {
    if (gatherer.wants_more()) input.format.read(input.settings, input.path, gatherer);
  }
  ScoredText text{arguments.text("file"), std::move(gatherer.tokens)};
  if (text.tokens.empty()) throw Error(fmt::format("{} has no text", printable(text.name)));
  text.tokens.resize(std::min(most, std::ssize(text.tokens)));
  text.bytes = opened.tokenizer().count_bytes(text.tokens);
  return text;
}

Json score_of(double nats_per_token, const ScoredText& text) {
  Json score{{"nats_per_token", nats_per_token}, {"nats_per_byte", nullptr}, {"bits_per_byte", nullptr}};
  if (text.bytes.value_or(0) == 0) return score;
  const double nats_per_byte = nats_per_token * static_cast<double>(text.tokens.size()) / *text.bytes;
  score.update({{"nats_per_byte", nats_per_byte}, {"bits_per_byte", nats_per_byte / std::numbers::ln2}});
  return score;
}

/// The losses of the model, and of what it is compared with.
struct Losses {
  std::vector<float> own;
  std::map<std::string, std::vector<float>> others;
};

Json describe_band(const FrequencyBand& band, const Losses& losses) {
  const auto mean = [&](const std::vector<float>& all) {
    double sum = 0;
    for (const int64_t place : band.tokens) sum += all[place];
    return sum / static_cast<double>(band.tokens.size());
  };
  Json json{{"least", band.least}, {"most", band.most}, {"tokens", band.tokens.size()}};
  json["nats_per_token"] = mean(losses.own);
  for (const auto& [name, other] : losses.others) json["gain_over_" + name] = mean(other) - mean(losses.own);
  return json;
}

Json break_down(OpenModel& opened, const Counts& orders, const ScoredText& text, const Losses& losses) {
  Json breakdown = Json::array();
  try {
    opened.corpus();
  } catch (const Error& error) {
    fmt::print(stderr, "warning: no breakdown by frequency: {}\n", error.what());
    return breakdown;
  }
  for (const int64_t order : orders) {
    Json bands;
    for (const FrequencyBand& band : frequency_bands(opened.corpus(), text.tokens, order))
      bands.push_back(describe_band(band, losses));
    breakdown.push_back({{"order", order}, {"bands", bands}});
  }
  return breakdown;
}

std::vector<float> baseline_losses(OpenModel& opened, OpenModel& baseline, Tokens text) {
  bool agrees = baseline.shape().vocab == opened.shape().vocab;
  for (const auto& [name, entry] : opened.file().entries()) {
    if (name.starts_with("tokenizer.") && baseline.file().entries().contains(name))
      agrees = agrees && baseline.file().at(name).bytes == entry.bytes;
  }
  if (!agrees) throw Error(fmt::format("the baseline {} has another tokeniser", printable(baseline.name())));
  return token_losses(baseline, text);
}

std::string figure(const Json& number) { return number.is_null() ? "-" : fmt::format("{:.4f}", number.get<double>()); }

void print_bands(const Json& breakdown, double all_tokens) {
  std::vector<std::vector<std::string>> rows{
      {fmt::format("{}-gram's count", breakdown["order"].dump()), "tokens", "loss"}};
  for (const Json& band : breakdown["bands"]) {
    const auto most = band["most"].get<int64_t>();
    rows.push_back({most == 0 ? "never" : with_commas(band["least"]) + " to " + with_commas(most),
                    percent_text(band["tokens"].get<double>() / all_tokens), figure(band["nats_per_token"])});
    for (const auto& [key, title] : {std::pair("gain_over_memory_off", "gain over memory off"),
                                     std::pair("gain_over_baseline", "gain over baseline")}) {
      if (!band.contains(key)) continue;
      if (rows.size() == 2) rows[0].emplace_back(title);
      rows.back().push_back(fmt::format("{:+.4f}", band[key].get<double>()));
    }
  }
  fmt::print("\n{}", text_table(rows));
}

void print_readably(const Json& json) {
  fmt::print("{} on {}: {} tokens\n\n", printable(json["run"].get<std::string>()),
             printable(json["text"].get<std::string>()), with_commas(json["tokens"]));
  std::vector<std::vector<std::string>> rows{{"", "nats/byte", "bits/byte", "nats/token"}};
  const auto add = [&](const char* name, const Json& score) {
    if (score.is_null()) return;
    rows.push_back(
        {name, figure(score["nats_per_byte"]), figure(score["bits_per_byte"]), figure(score["nats_per_token"])});
  };
  add(json["memory_off"].is_null() ? "model" : "memory on", json);
  add("memory off", json["memory_off"]);
  add("baseline", json["baseline"]);
  add("recorded", json["recorded"]);
  fmt::print("{}", text_table(rows));
  if (json["by_frequency"].empty()) return;
  fmt::print("\nIn nats per token, by the count in training of the n-gram before each token:\n");
  for (const Json& breakdown : json["by_frequency"]) print_bands(breakdown, json["tokens"]);
}

int run(const Arguments& arguments) {
  Counts orders;
  for (const std::string& order : arguments.texts("order"))
    orders.push_back(Arguments({{"order", {order}}}, {}).count("order", {1, 5}));
  const int64_t most = arguments.has("tokens") ? arguments.count("tokens", {1}) : INT64_MAX;
  OpenModel opened(open_options(arguments, arguments.operands()[0]));
  const ScoredText text = arguments.has("file") ? file_text(opened, arguments, most) : validation_text(opened, most);
  Losses losses;
  if (arguments.has("baseline")) {
    OpenModel baseline(open_options(arguments, arguments.text("baseline")));
    losses.others["baseline"] = baseline_losses(opened, baseline, text.tokens);
  }
  losses.own = token_losses(opened, text.tokens);
  if (opened.has_memory()) losses.others["memory_off"] = token_losses(opened, text.tokens, false);

  Json json{{"run", opened.name()}, {"text", text.name}, {"tokens", text.tokens.size()}};
  json.update(score_of(mean_of(losses.own), text));
  for (const char* name : {"memory_off", "baseline"})
    json[name] = losses.others.contains(name) ? score_of(mean_of(losses.others[name]), text) : Json();
  json["recorded"] = text.recorded ? score_of(*text.recorded, text) : Json();
  json["by_frequency"] = break_down(opened, orders.empty() ? Counts{2, 3} : orders, text, losses);
  arguments.has("json") ? print_json(json) : print_readably(json);
  return 0;
}

}  // namespace memgrid::eval_cli

namespace memgrid {

Command eval_command() {
  return {.name = "eval",
          .summary = "Score a model with its memory on and off, by the frequency of n-grams",
          .operands = "RUN",
          .details = std::string(kRunHelp) +
                     "\nA model relies on the memory that it was trained with, so switching that off costs more than\n"
                     "never having had it. --baseline compares with a run that never had it.",
          .example = "memgrid eval 3fa9 --baseline 77c0",
          .flags = model_flags(
              {{"file", "FILE", "score this file instead of the validation set"},
               {"format", "NAME",
                "of the file: text, jsonl, parquet, arrow or your own (default: by its extension, or else text)"},
               {"separator", "TEXT", "what ends a document in text; by default only the file's end"},
               {"field", "NAME", "the field or column of the text or token ids"},
               {"tokens", "N", "score only the first N tokens"},
               {"baseline", "RUN", "another model to compare with"},
               {"order", "N", "of the n-grams, 1 to 5; may be repeated (default 2 and 3)", "", true},
               data_flag()}),
          .run = eval_cli::run};
}

}  // namespace memgrid
