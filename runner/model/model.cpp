#include "model/model.hpp"

#include <fmt/format.h>

#include "memgrid/ngram.hpp"

namespace memgrid {

ModelShape model_shape(const Settings& settings, int64_t vocab, Token end_token) {
  constexpr int64_t kHead = 64;
  ModelShape shape{vocab,
                   end_token,
                   settings.count("model.width"),
                   settings.count("model.blocks"),
                   settings.count("model.context"),
                   settings.count("model.hidden"),
                   settings.text("model.ffn") == "swiglu"};
  if (shape.width % kHead != 0) {
    throw SettingError("model.width",
                       fmt::format("must be a multiple of {}, the width of a head, not {}", kHead, shape.width));
  }
  if (shape.blocks == 0) shape.blocks = shape.width / kHead;
  if (shape.hidden == 0) shape.hidden = shape.swiglu ? (shape.width + 2) / 3 * 8 : 4 * shape.width;
  return shape;
}

void run_plugin(const std::string& section, const Plugin& plugin, const std::function<void()>& code) {
  try {
    code();
  } catch (const SettingError& error) {
    throw SettingError(section + '.' + error.key(), error.what());
  } catch (const OutOfMemory&) {
    throw;
  } catch (const std::exception& error) {
    throw SettingError(section + ".plugin", fmt::format("the plugin '{}' failed: {}", plugin.name, error.what()));
  } catch (...) {
    throw SettingError(section + ".plugin",
                       fmt::format("the plugin '{}' threw something that is no exception", plugin.name));
  }
}

Counts Model::rows_of(const RowInput& input, std::span<const Tokens> sequences, int64_t first) const {
  const int64_t time = input.rows.shape()[1];
  const int64_t count = input.rows.width();
  Counts rows(input.rows.size(), -1);
  std::vector<Token> ngram(input.order);
  run_plugin("memory", *memory_, [&] {
    for (int64_t s = 0; s < std::ssize(sequences); ++s) {
      for (int64_t t = 0; t < time && first + t < std::ssize(sequences[s]); ++t) {
        read_ngram(sequences[s], first + t, shape_.end_token, ngram);
        input.function(ngram, std::span(rows).subspan((s * time + t) * count, count));
      }
    }
    for (const int64_t row : rows) {
      if (row < -1 || row >= input.limit)
        throw Error(fmt::format("row {} is out of range: its table has {} rows", row, input.limit));
    }
  });
  return rows;
}

void Model::feed(Program& program, const Forward& forward, std::span<const Tokens> sequences, int64_t first) const {
  const Shape shape = forward.tokens.shape();
  if (std::ssize(sequences) > shape[0]) throw Error("more sequences than the graph's batch");
  Counts tokens(forward.tokens.size(), shape_.end_token);
  for (int64_t s = 0; s < std::ssize(sequences); ++s) {
    for (int64_t t = 0; t < shape[1] && first + t < std::ssize(sequences[s]); ++t) {
      const Token token = sequences[s][first + t];
      if (token >= shape_.vocab) throw Error(fmt::format("token {} is past the vocabulary of {}", token, shape_.vocab));
      tokens[s * shape[1] + t] = token;
    }
  }
  program.set(forward.tokens, tokens);
  for (const auto& [name, numbers, cache] : forward.hash_numbers) {
    if (std::ssize(*numbers) != cache.size()) {
      throw SettingError("memory.plugin", fmt::format("hashed_rows: it needs {} numbers for its {}, and has {}",
                                                      cache.size(), name, numbers->size()));
    }
    program.keep(cache, *numbers);
  }
  for (const RowInput& input : forward.row_inputs) program.set(input.rows, rows_of(input, sequences, first));
  Graph& graph = forward.tokens.graph();
  if (!graph.generates()) return;
  if (first >= graph.options().cached_positions) throw Error("the position is past the end of the cache");
  program.set(graph.position(), Counts{first});
}

void Model::compute_saved(const TrainingText& text) {
  for (auto& entry : saved_) {
    run_plugin("memory", *memory_, [&] { *entry.second.numbers = entry.second.compute(text); });
  }
}

}  // namespace memgrid
