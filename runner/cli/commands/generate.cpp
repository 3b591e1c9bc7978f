#include <fmt/format.h>

#include <cerrno>
#include <ctime>
#include <system_error>
#include <utility>

#include "analysis/generation.hpp"
#include "analysis/sampling.hpp"
#include "analysis/text.hpp"
#include "cli/model_steps.hpp"
#include "support/stopwatch.hpp"

namespace memgrid::generate_cli {

using namespace analysis;

struct Request {
  std::string prompt;
  Sampling sampling;
  int64_t tokens;
  int64_t samples;
  int64_t seed;
  bool ignores_end;
  bool streams;

  void show(std::string_view text) const {
    if (!streams) return;
    fmt::print("{}", printable_lines(text));
    if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category());
  }
};

Request request_of(const Arguments& arguments) {
  return {.prompt = arguments.has("prompt") ? arguments.text("prompt") : "",
          .sampling = {arguments.number("temperature", {0, 1000}), arguments.count("top-k", {0}),
                       arguments.number("top-p", {0, 1})},
          .tokens = arguments.count("tokens", {1, 1e8}),
          .samples = arguments.count("samples", {1, 1e6}),
          .seed = arguments.count("seed", {0}),
          .ignores_end = arguments.has("ignore-end"),
          .streams = !arguments.has("json")};
}

Json draw_sample(OpenModel& opened, Generator& generator, const Request& request, int64_t index) {
  const Tokenizer& tokenizer = opened.tokenizer();
  const Token end = opened.shape().end_token;
  generator.start(start_document(tokenizer, end, request.prompt));
  request.show(request.prompt);
  Sampler sampler(request.sampling, request.seed, index);
  WholeCharacters characters;
  std::vector<Token> tokens;
  std::string text;
  bool starts_document = request.prompt.empty();
  bool has_ended = false;
  while (!has_ended && std::ssize(tokens) < request.tokens) {
    if (!tokens.empty()) generator.add(tokens.back());
    // A model may have more tokens than its tokeniser, and those have no text.
    std::vector<float> logits = generator.logits();
    logits.resize(std::max<int64_t>(tokenizer.vocab(), end + 1));
    const Token token = tokens.emplace_back(sampler.draw(logits));
    has_ended = token == end && !request.ignores_end;
    const std::string bytes = starts_document ? tokenizer.decode({&token, 1}) : tokenizer.bytes_of(token);
    const std::string piece = characters.add(token != end ? bytes : has_ended ? "" : "\n\n");
    starts_document = token == end;
    request.show(piece);
    text += piece;
  }
  const std::string rest = characters.finish();
  request.show(rest + '\n');
  return {{"text", text + rest}, {"tokens", tokens}, {"ended", has_ended}, {"slid", generator.forgotten() > 0}};
}

int run(const Arguments& arguments) {
  const Request request = request_of(arguments);
  const Stopwatch starting;
  OpenOptions options = open_options(arguments, arguments.operands()[0]);
  options.checks_tables = false;
  OpenModel opened(options);
  const std::vector<Token> prompt = start_document(opened.tokenizer(), opened.shape().end_token, request.prompt);
  Generator generator(opened.model(), opened.store(), !arguments.has("no-cache"));
  Json json{{"run", opened.name()},
            {"prompt", request.prompt},
            {"prompt_tokens", prompt},
            {"start_seconds", starting.seconds()}};

  const Stopwatch generating;
  const std::clock_t cpu_start = std::clock();
  bool has_slid = false;
  for (int64_t index = 0; index < request.samples; ++index) {
    if (request.samples > 1) request.show(fmt::format("{}--- sample {} ---\n", index > 0 ? "\n" : "", index + 1));
    json["samples"].push_back(draw_sample(opened, generator, request, index));
    if (generator.forgotten() == 0 || std::exchange(has_slid, true)) continue;
    fmt::print(stderr, "note: the text is longer than the context of {} tokens, so the model's window slid along it\n",
               opened.shape().context);
  }
  json["seconds"] = generating.seconds();
  json["cpu_seconds"] = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
  if (!request.streams) print_json(json);
  return 0;
}

}  // namespace memgrid::generate_cli

namespace memgrid {

Command generate_command() {
  return {
      .name = "generate",
      .summary = "Stream text from a trained model",
      .operands = "RUN",
      .details = std::string(kRunHelp) + "\nThe prompt starts a document, and a sample stops at that document's end.",
      .example = "memgrid generate 3fa9 --prompt \"The compiler\" --temperature 0.8 --top-p 0.95",
      .flags = model_flags({{"prompt", "TEXT", "the text to continue; none starts a document"},
                            {"tokens", "N", "the most tokens in a sample", "200"},
                            {"temperature", "T", "divides the logits; 0 is greedy", "1"},
                            {"top-k", "K", "keep the K likeliest tokens; 0 keeps all", "0"},
                            {"top-p", "P", "keep the likeliest tokens that sum to P", "1"},
                            {"seed", "N", "of the draws", "1"},
                            {"samples", "N", "how many texts to draw", "1"},
                            {"ignore-end", "", "go on past a document's end"},
                            {"no-cache", "", "recompute the whole context for each token, as a check"}},
                           "cpu"),
      .run = generate_cli::run};
}

}  // namespace memgrid
