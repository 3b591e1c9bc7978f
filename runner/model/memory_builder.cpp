#include "model/memory_builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "graph/model_ops.hpp"

namespace memgrid {
namespace {

constexpr int64_t kLongestNgram = 64;

void require_order(int64_t order) {
  if (order < 1 || order > kLongestNgram)
    throw Error(fmt::format("rows: the order must be 1 to {}, not {}", kLongestNgram, order));
}

}  // namespace

MemoryBuilder::MemoryBuilder(Model& model, Forward& forward) : model_(model), forward_(forward) {
  if (model.memory_ == nullptr) return;
  run_plugin("memory", *model.memory_, [&] { std::get<Memory>(model.memory_->factory).build(*this); });
}

Value MemoryBuilder::before_block(int64_t block, Value h) {
  if (!recalls_.contains(block)) return h;
  Value sum;
  run_plugin("memory", *model_.memory_, [&] {
    for (auto [entry, end] = recalls_.equal_range(block); entry != end; ++entry) {
      const Value recalled = entry->second(h);
      if (recalled.shape() != h.shape()) {
        throw Error(fmt::format("it adds {} to a stream of {}", shape_text(recalled.shape()), shape_text(h.shape())));
      }
      sum = sum ? sum + recalled : recalled;
    }
  });
  return h + probe(fmt::format("block.{}.memory", block), sum);
}

Value MemoryBuilder::parameter(const std::string& name, const Shape& shape, Role role, Init init) {
  return forward_.tokens.graph().parameter("memory." + name, shape, role, init);
}

Value MemoryBuilder::rows(int64_t order, int64_t count, int64_t limit, RowFunction function) {
  require_order(order);
  const Value input = forward_.tokens.graph().input(type_of(forward_.tokens).with_width(count), limit);
  forward_.row_inputs.push_back({input, order, limit, std::move(function)});
  return input;
}

Value MemoryBuilder::hashed_rows(const NgramHash& hash, Saved multipliers, Saved token_map) {
  require_order(hash.longest_order());
  if (!multipliers) throw Error("hashed_rows: it needs the multipliers");
  Graph& graph = forward_.tokens.graph();
  const auto declare = [&](const char* name, const Saved& numbers, int64_t count) {
    if (!numbers) return Value();
    forward_.hash_numbers.push_back({name, numbers, graph.cache({{count}, Type::kIndex})});
    return forward_.hash_numbers.back().cache;
  };
  const auto tables = std::make_shared<const Counts>(describe_tables(hash));
  const HashInputs inputs{declare("tables", tables, std::ssize(*tables)),
                          declare("multipliers", multipliers, std::ssize(hash.multipliers(0))),
                          declare("map of tokens", token_map, vocab())};
  if (graph.options().hashes_on_device && !graph.generates())
    return hash_ngrams(forward_.tokens, inputs, hash.total_rows(), model_.shape_.end_token);
  return rows(
      hash.longest_order(), std::ssize(hash.tables()), hash.total_rows(),
      [hash, multipliers = std::move(multipliers), map = std::move(token_map)](Tokens ngram, std::span<int64_t> out) {
        if (!map) return hash.rows(*multipliers, ngram, out);
        std::array<Token, kLongestNgram> mapped;
        std::ranges::transform(ngram, mapped.begin(), [&](Token token) { return static_cast<Token>((*map)[token]); });
        hash.rows(*multipliers, mapped, out);
      });
}

Saved MemoryBuilder::saved(const std::string& name, std::function<Counts(const TrainingText&)> compute) {
  const SavedNumbers fresh{std::make_shared<Counts>(), std::move(compute)};
  return model_.saved_.try_emplace("memory." + name, fresh).first->second.numbers;
}

void MemoryBuilder::add_before_block(int64_t block, std::function<Value(Value h)> recall) {
  if (block < 0 || block >= blocks())
    throw Error(fmt::format("there is no block {}; the model has {}", block, blocks()));
  recalls_.emplace(block, std::move(recall));
}

}  // namespace memgrid
