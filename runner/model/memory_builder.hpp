#pragma once

#include "model/model.hpp"

namespace memgrid {

/// Runs a model's memory plugin for one forward pass, and holds what it declares.
class MemoryBuilder : public MemoryContext {
 public:
  MemoryBuilder(Model& model, Forward& forward);

  /// The residual stream with what the memory adds before a block.
  Value before_block(int64_t block, Value h);

  const Settings& settings() const override { return model_.memory_settings_; }
  int64_t width() const override { return model_.shape_.width; }
  int64_t blocks() const override { return model_.shape_.blocks; }
  int64_t vocab() const override { return model_.shape_.vocab; }
  int64_t seed() const override { return model_.seed_; }
  Value parameter(const std::string& name, const Shape& shape, Role role, Init init) override;
  Value rows(int64_t order, int64_t count, int64_t limit, RowFunction function) override;
  Saved saved(const std::string& name, std::function<Counts(const TrainingText&)> compute) override;
  void add_before_block(int64_t block, std::function<Value(Value h)> recall) override;
  Value hashed_rows(const NgramHash& hash, Saved multipliers, Saved token_map) override;

 private:
  Model& model_;
  Forward& forward_;
  std::multimap<int64_t, std::function<Value(Value h)>> recalls_;
};

}  // namespace memgrid
