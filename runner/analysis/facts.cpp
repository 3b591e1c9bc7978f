#include "analysis/facts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "analysis/text.hpp"
#include "support/json.hpp"
#include "support/json_lines.hpp"
#include "support/text.hpp"

namespace memgrid::analysis {
namespace {

constexpr int64_t kFactsFormat = 1;
constexpr int64_t kMostFactBytes = 100'000'000;

template <class Field>
void read_field(const Json& json, const char* key, const char* kind, Field& field) {
  try {
    if (json.contains(key) && !json.at(key).is_null()) json.at(key).get_to(field);
  } catch (const Json::exception&) {
    throw Error(fmt::format("\"{}\" must be {}", key, kind));
  }
}

Json parse_object(const std::string& line) {
  const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
    if (depth > 16) throw Error("it is nested more than 16 deep");
    return true;
  };
  Json json;
  try {
    json = Json::parse(line, limit_depth);
  } catch (const Json::exception& error) {
    const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
    const std::string slip = syntax != nullptr ? syntax_slip(line, syntax->byte - 1) : "";
    if (!slip.empty()) throw Error(slip);
    if (syntax != nullptr && syntax->byte > line.size()) {
      throw Error(
          "its line ends before its JSON does; write each fact as one object on one line, with no list around them");
    }
    const std::string_view message = error.what();
    throw Error("it is not valid JSON: " + printable(message.substr(message.find("] ") + 2, 300)));
  }
  if (json.is_array() && !json.empty())
    throw Error("it is a list; write each fact as one object on one line, with no list around them");
  if (!json.is_object()) throw Error("it is not a JSON object");
  return json;
}

void read_fields(const Json& json, Fact& fact) {
  int64_t format = kFactsFormat;
  read_field(json, "format", "a number", format);
  if (format > kFactsFormat)
    throw Error(fmt::format("it has format {}, and this memgrid reads up to {}", format, kFactsFormat));
  read_field(json, "subject", "text", fact.subject);
  read_field(json, "prompt", "text", fact.prompt);
  read_field(json, "answer", "text", fact.answer);
  read_field(json, "new_answer", "text", fact.new_answer);
  read_field(json, "frequency", "a number", fact.frequency);
  read_field(json, "paraphrases", "a list of texts", fact.paraphrases);
  read_field(json, "held_back", "a list of texts", fact.held_back);
  std::vector<std::map<std::string, std::string>> neighbours;
  read_field(json, "neighbours", "a list of objects with a prompt and an answer", neighbours);
  for (auto& neighbour : neighbours) fact.neighbours.push_back({neighbour["prompt"], neighbour["answer"]});
  if (fact.prompt.empty()) throw Error("it has no \"prompt\"");
}

std::string without_outer_spaces(const std::string& text) {
  const size_t first = text.find_first_not_of(' ');
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(' ') + 1 - first);
}

}  // namespace

void about(const Fact& fact, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    throw Error(fact.origin + error.what());
  }
}

std::vector<Fact> read_facts(const Registry& registry, const std::string& path) {
  std::istringstream lines(read_text_file(registry, path, kMostFactBytes));
  std::vector<Fact> facts;
  for (std::string line; std::getline(lines, line);) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    Fact fact{.origin = fmt::format("{}, fact {}: ", printable(path), facts.size() + 1)};
    about(fact, [&] { read_fields(parse_object(standard_json(line)), fact); });
    facts.push_back(std::move(fact));
  }
  if (facts.empty()) throw Error(fmt::format("{} holds no facts", printable(path)));
  return facts;
}

void write_facts(const fs::path& path, const std::vector<Fact>& facts) {
  std::string lines;
  for (const Fact& fact : facts) {
    Json json{{"format", kFactsFormat},          {"subject", fact.subject},       {"prompt", fact.prompt},
              {"answer", fact.answer},           {"new_answer", fact.new_answer}, {"frequency", fact.frequency},
              {"paraphrases", fact.paraphrases}, {"held_back", fact.held_back},   {"neighbours", Json::array()}};
    for (const auto& [prompt, answer] : fact.neighbours)
      json["neighbours"].push_back({{"prompt", prompt}, {"answer", answer}});
    lines += json.dump() + '\n';
  }
  write_file_atomically(path, lines);
}

Query make_query(OpenModel& opened, const std::string& prompt, const std::string& answer) {
  const std::string start = prompt.substr(0, prompt.find_last_not_of(' ') + 1);
  if (start.empty()) throw Error("the prompt is empty");
  if (without_outer_spaces(answer).empty()) throw Error(fmt::format("'{}' has no answer", printable(prompt)));
  const Token end = opened.shape().end_token;
  Query query{start_document(opened.tokenizer(), end, start + ' ' + without_outer_spaces(answer))};
  const std::vector<Token> alone = start_document(opened.tokenizer(), end, start);
  query.prompt_size = std::ranges::mismatch(query.tokens, alone).in1 - query.tokens.begin();
  if (query.answer_size() == 0) throw Error(fmt::format("the answer '{}' has no tokens", printable(answer)));
  if (std::ssize(query.inputs()) > opened.shape().context) {
    throw Error(fmt::format("the prompt and the answer take {} tokens, and the model's context is {}",
                            query.inputs().size(), opened.shape().context));
  }
  return query;
}

SubjectSpan find_subject(OpenModel& opened, const Query& query, const std::string& subject) {
  const Tokenizer& tokenizer = opened.tokenizer();
  const Tokens prompt = query.prompt().subspan(1);
  const std::string text = tokenizer.decode(prompt);
  const std::string wanted = without_outer_spaces(subject);
  if (wanted.empty()) throw Error("the subject is empty");
  const size_t first = text.find(wanted);
  if (first == std::string::npos)
    throw Error(fmt::format("the subject '{}' is not in the prompt '{}'", printable(subject), printable(text)));
  const auto token_with = [&](size_t byte) {
    int64_t count = 1;
    while (tokenizer.count_bytes(prompt.first(count)) <= static_cast<int64_t>(byte)) ++count;
    return count;
  };
  return {token_with(first), token_with(first + wanted.size() - 1)};
}

std::vector<Answered> answer_queries(OpenModel& opened, std::span<const Query> queries) {
  if (queries.empty()) return {};
  PassSize size;
  for (const Query& query : queries) {
    size.time = std::max(size.time, std::ssize(query.inputs()));
    size.picks = std::max(size.picks, query.answer_size());
  }
  size.batch = std::min(batch_for(size.time), std::ssize(queries));
  Pass pass(opened.model(), opened.store(), size);
  pass.compile({pass.logits(), pass.losses()});
  const int64_t vocab = opened.shape().vocab;
  std::vector<Answered> answers;
  while (answers.size() < queries.size()) {
    const auto batch = queries.subspan(answers.size(), std::min<size_t>(size.batch, queries.size() - answers.size()));
    pass.feed(batch);
    pass.run();
    const std::vector<float> logits = pass.read(pass.logits());
    const std::vector<double> scores = pass.answer_scores();
    for (int64_t s = 0; s < std::ssize(batch); ++s) {
      const auto likeliest = [&](int64_t pick) {
        const auto row = std::span(logits).subspan((s * size.picks + pick) * vocab, vocab);
        return static_cast<Token>(std::ranges::max_element(row) - row.begin());
      };
      answers.push_back({scores[s], true, likeliest(0)});
      for (int64_t i = 0; i < batch[s].answer_size(); ++i)
        answers.back().is_greedy &= likeliest(i) == batch[s].tokens[batch[s].prompt_size + i];
    }
  }
  return answers;
}

// A plugin's n-grams are its own affair, so this changes the subject's tokens and sees which rows change.
std::vector<std::vector<bool>> reads_for_subject(OpenModel& opened, const Query& query, const SubjectSpan& subject) {
  constexpr int64_t kVersions = 4;
  const int64_t time = std::ssize(query.inputs());
  Pass pass(opened.model(), opened.store(), {kVersions, time});
  const std::vector<Probe> lookups = pass.lookups();
  if (lookups.empty()) return {};
  pass.compile(indices_of(lookups));
  std::vector<Query> versions(kVersions, query);
  std::vector<Tokens> inputs;
  for (int64_t version = 0; version < kVersions; ++version) {
    for (int64_t t = subject.first; t <= subject.last; ++t)
      versions[version].tokens[t] = other_token(opened.shape(), query.tokens[t], version);
    inputs.push_back(versions[version].inputs());
  }
  pass.feed(inputs);
  pass.run();

  std::vector<std::vector<bool>> marks;
  for (const Probe& lookup : lookups) {
    const Counts rows = pass.program().read_indices(lookup.indices);
    std::vector<bool>& is_for_subject = marks.emplace_back(rows.size() / kVersions);
    const int64_t count = std::ssize(is_for_subject);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t t = i / (count / time);
      bool depends = t >= subject.first && t <= subject.last;
      for (int64_t version = 1; follows_tokens(lookup) && version < kVersions; ++version)
        depends |= rows[version * count + i] != rows[i];
      is_for_subject[i] = depends && rows[i] >= 0;
    }
  }
  return marks;
}

}  // namespace memgrid::analysis
