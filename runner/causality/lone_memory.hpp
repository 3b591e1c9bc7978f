#pragma once

#include "model/model.hpp"

namespace memgrid {

/// A model's memory without the Transformer around it, at a cost that does not grow with its tables.
///
/// The stream is an embedding of the tokens plus what the memory adds. Every parameter is random, since one that
/// starts at zero would hide all that lies before it. A table that is only looked up is replaced by a few hundred
/// rows, which its indices wrap around.
class LoneMemory {
 public:
  struct Options {
    int64_t batch;
    int64_t time;
    bool cached = false;  ///< Whether it takes one position at a time, as generation does.
    bool with_gradients = false;
    bool hashes_on_device = false;  ///< Whether an op computes the built-in hash, as in training on a GPU.
  };
  using Numbers = std::vector<float>;

  /// The model and the device must outlive it.
  LoneMemory(Model& model, Device& device, const Options& options);

  /// Draws the parameters anew. The two signs give opposite departures from their initial means.
  void randomise(float sign);
  /// By name. The stream's embedding is among them.
  const std::map<std::string, Numbers>& parameters() const { return numbers_; }
  void set_parameter(const std::string& name, const Numbers& numbers);

  /// The stream after the memory, [batch, time, width].
  Numbers run(std::span<const Tokens> sequences);
  /// Of the latest run's score, by parameter.
  Numbers gradient(const std::string& name) const;
  /// Fixed random weights: the score is their dot product with the stream.
  const Numbers& score_weights() const { return weights_; }

  const Forward& forward() const { return forward_; }
  const Graph& graph() const { return graph_; }

 private:
  Value add_stream();
  void shrink_table(Value table);

  Model& model_;
  Options options_;
  Graph graph_;
  Forward forward_;
  TensorStore store_;
  std::map<std::string, Value> parameters_;
  std::map<std::string, Value> gradients_;
  std::map<std::string, Numbers> numbers_;
  Numbers weights_;
  Value stream_;
  std::optional<Program> program_;
};

/// Seeded numbers of mean 0 and variance 1, uniformly spread.
std::vector<float> unit_noise(int64_t count, uint64_t seed);

}  // namespace memgrid
