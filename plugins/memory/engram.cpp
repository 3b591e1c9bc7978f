// A hashed n-gram memory, after Engram (Cheng et al., 2026, arXiv 2601.07372) and the Smallem articles.

#include <cmath>
#include <memgrid/ngram.hpp>
#include <memgrid/plugin.hpp>

#include "folding.hpp"
#include "options.hpp"

namespace memgrid::engram {
namespace {

constexpr int64_t kTaps = 4;
constexpr int64_t kDilation = 3;
constexpr int64_t kLongestOrder = 16;

/// One insertion point, with tables and a hash of its own. The first one's names have no prefix.
struct Module {
  MemoryContext& model;
  std::string prefix;
  uint64_t seed_offset;

  Value parameter(const char* name, const Shape& shape, Role role, Init init) const {
    return model.parameter(prefix + name, shape, role, init);
  }
};

/// The rows of every table for each position, side by side.
Value read_tables(const Module& module) {
  MemoryContext& model = module.model;
  const Settings& settings = model.settings();
  const NgramHash hash(settings.counts("orders"), settings.count("heads"), settings.count("rows"),
                       settings.flag("shared_multipliers"));
  const int64_t tables = std::ssize(hash.tables());
  const uint64_t seed =
      (settings.count("hash_seed") >= 0 ? settings.count("hash_seed") : model.seed()) + module.seed_offset;
  const Saved multipliers =
      model.saved(module.prefix + "multipliers", [=](const TrainingText&) { return hash.multipliers(seed); });
  const Saved folded = settings.flag("fold") ? model.saved("folded", folded_tokens) : nullptr;
  const Value rows = model.hashed_rows(hash, multipliers, folded);
  const Shape shape{hash.total_rows(), memories::row_width(model, tables)};
  return gather(module.parameter("table", shape, Role::kTable, Init::normal(settings.number("init_std"))), rows);
}

Value recall(const Module& module, Value h) {
  const int64_t width = h.width();
  const Value e = read_tables(module);
  const auto project = [&](const char* name) {
    return linear(e, module.parameter(name, {width, e.width()}, Role::kMatrix, memories::kProjection));
  };
  const auto normalise = [&](Value x, const char* gain) {
    return rms_norm(x, module.parameter(gain, {width}, Role::kVector, Init::constant(1)));
  };

  Value v = project("value");
  if (module.model.settings().flag("gate")) {
    const Value query = normalise(h, "query_gain");
    const Value agreement = row_sums(query * normalise(project("key"), "key_gain")) * (1 / std::sqrt(width));
    v = v * probe("memory." + module.prefix + "gate", sigmoid(signed_root(agreement)));
  }
  if (module.model.settings().flag("conv")) {
    const Value taps = module.parameter("taps", {kTaps, width}, Role::kVector, Init::constant(0));
    v = v + silu(causal_conv(normalise(v, "conv_gain"), taps, kDilation));
  }
  return v;
}

void build(MemoryContext& model) {
  const Counts& blocks = memories::rising_counts(model, "before_block");
  for (const int64_t block : blocks) {
    // The offset is far beyond any run's seed, so that no two seeds share a hash.
    const Module module =
        block == blocks[0] ? Module{model, "", 0} : Module{model, std::to_string(block) + '.', uint64_t(block) << 48};
    model.add_before_block(memories::existing_block(model, block), [module](Value h) { return recall(module, h); });
  }
}

Plugin describe() {
  return {
      .name = "engram",
      .summary = "Hashed n-gram tables, projected and added to the residual stream",
      .options =
          {
              Option::count("rows", 1 << 18, {2, 1e11}, "the least size of a table; sizes are the primes from here on"),
              Option::count("heads", 8, {1, 64}, "the tables for each order, each with its own hash"),
              Option::counts("orders", {2, 3}, {1, kLongestOrder}, "the lengths of the n-grams"),
              Option::count("dim", 0, {0, 1e6}, "the width of all the rows read together; 0 means the model's"),
              Option::count("row_width", 0, {0, 65536}, "the width of one row, instead of dim"),
              Option::counts("before_block", {1}, {0, 255},
                             "the blocks before which it is added, counted from 0; each has its own tables"),
              Option::flag("gate", false, "scale what is read by its agreement with the stream"),
              Option::flag("conv", false, "add a causal convolution of what is read"),
              Option::number("init_std", 0.02, {0, 1e3}, "the standard deviation of the rows at the start"),
              Option::count("hash_seed", -1, {-1}, "the seed of the multipliers; -1 means the run's"),
              Option::flag("shared_multipliers", false, "let the heads of an order differ only in their sizes"),
              Option::flag("fold", false, "hash tokens as one if they differ only in case, accents and spaces"),
          },
      .factory = Memory{build}};
}

}  // namespace
}  // namespace memgrid::engram

MEMGRID_PLUGIN(memgrid::engram::describe);
