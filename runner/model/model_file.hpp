#pragma once

// Weights and checkpoints. docs/weights.md describes the format.

#include "model/model.hpp"
#include "model/safetensors.hpp"

namespace memgrid {

/// What a file says of the model in it.
struct ModelRecord {
  Settings settings;  ///< The run's, in full.
  int64_t seed = 0;
  int64_t vocab = 0;
  Token end_token = 0;
  fs::path tokenizer;  ///< Empty when the data had none.
};

struct ModelFileContents {
  ModelRecord record;
  bool with_state = false;                   ///< The optimisers', as a checkpoint needs.
  std::map<std::string, std::string> blobs;  ///< Further bytes, stored as U8 tensors.
  Metadata metadata;                         ///< Further keys.
  std::function<void()> on_piece = [] {};    ///< Called for every few megabytes written.
};

/// Writes the store's parameters and the model's saved numbers into a file that the caller then commits.
void write_model_file(File& file, const Model& model, const TensorStore& store, const ModelFileContents& contents);

/// Refuses a file that a later release wrote, and one that holds no model.
ModelRecord read_model_record(const SafetensorsFile& file);

/// Fills the model's saved numbers, and every tensor that the store holds, from the file. With `tables_are_mapped`, it
/// leaves alone the tables, which map_tables() has put in place. Throws if one is missing, misshapen or damaged.
void load_model_file(const SafetensorsFile& file, Model& model, TensorStore& store, bool tables_are_mapped = false);

/// Declares a graph's tables in a CPU's store as the file's own pages, which are read only when they are looked up.
void map_tables(const SafetensorsFile& file, Graph& graph, TensorStore& store);

}  // namespace memgrid
