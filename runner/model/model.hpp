#pragma once

#include <map>
#include <optional>

#include "graph/program.hpp"
#include "memgrid/plugin.hpp"

namespace memgrid {

struct ModelShape {
  int64_t vocab = 0;
  Token end_token = 0;
  int64_t width = 0;
  int64_t blocks = 0;
  int64_t context = 0;
  int64_t hidden = 0;
  bool swiglu = true;
};

/// From a run's settings. Throws SettingError.
ModelShape model_shape(const Settings& settings, int64_t vocab, Token end_token);

/// An input of table rows, which the host computes from the tokens.
struct RowInput {
  Value rows;
  int64_t order;
  int64_t limit;
  RowFunction function;
};

/// Numbers that the built-in hash needs, and their place on the device.
struct HashNumbers {
  const char* name;
  Saved numbers;
  Value cache;
};

/// One application of the model in a graph.
struct Forward {
  Value tokens;  ///< [batch, time, 1]
  std::vector<RowInput> row_inputs;
  Value logits;  ///< [batch, time, vocab]
  std::vector<HashNumbers> hash_numbers;
};

/// Numbers that a memory computes before training, and that are saved with the model.
struct SavedNumbers {
  std::shared_ptr<Counts> numbers;
  std::function<Counts(const TrainingText&)> compute;
};

/// The description of a Transformer and its memory. The numbers are in a TensorStore.
///
/// Its probes are "embedding", and for each block N "block.N.memory" (what a memory adds before it),
/// "block.N.attention", "block.N.ffn.hidden", "block.N.ffn" and "block.N.residual" (the stream after it).
/// A memory's look-up in a parameter P is "read.P".
class Model {
 public:
  /// `memory` is null for none, and must outlive the model.
  Model(const ModelShape& shape, int64_t seed, const Plugin* memory, Settings memory_settings)
      : shape_(shape), seed_(seed), memory_(memory), memory_settings_(std::move(memory_settings)) {}

  const ModelShape& shape() const { return shape_; }
  int64_t seed() const { return seed_; }

  /// Adds the forward pass to a graph. Throws SettingError, with the full key.
  Forward apply(Graph& graph, int64_t batch, int64_t time);

  /// Sets a forward pass's inputs to the positions of each sequence from `first` on.
  /// Positions past a sequence's end, and sequences past the last, are padding.
  void feed(Program& program, const Forward& forward, std::span<const Tokens> sequences, int64_t first = 0) const;
  /// The indices that feed() gives one input.
  Counts rows_of(const RowInput& input, std::span<const Tokens> sequences, int64_t first = 0) const;

  /// By name. Known after apply(), and to be filled before feed().
  const std::map<std::string, SavedNumbers>& saved() const { return saved_; }
  void compute_saved(const TrainingText& text);

 private:
  friend class MemoryBuilder;

  ModelShape shape_;
  int64_t seed_;
  const Plugin* memory_;
  Settings memory_settings_;
  std::map<std::string, SavedNumbers> saved_;
};

/// Runs a plugin's code. What it throws gets the section's name in its key, or else the plugin's name in its message.
void run_plugin(const std::string& section, const Plugin& plugin, const std::function<void()>& code);

}  // namespace memgrid
