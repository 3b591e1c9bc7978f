#include <cmath>

#include "graph/model_ops.hpp"
#include "memgrid/attention.hpp"
#include "model/memory_builder.hpp"
#include "model/model.hpp"

namespace memgrid {
namespace {

constexpr double kWeightDeviation = 0.02;

/// Declares parameters under one name, such as "block.0.ffn".
struct Part {
  Graph& graph;
  const ModelShape& shape;
  std::string name;

  Value normalise(Value h) const {
    return rms_norm(h, graph.parameter(name + ".gain", {shape.width}, Role::kVector, Init::constant(1)));
  }

  /// `parts` matrices, each to `width` outputs, in one product.
  Value read(Value h, int64_t parts, int64_t width) const {
    const Init init = Init::normal(kWeightDeviation);
    return linear(normalise(h),
                  graph.parameter(name + ".in", {parts * width, shape.width}, Role::kMatrix, init, parts));
  }

  /// Smaller at the start, so that the stream's size does not grow with the depth.
  Value write(Value x) const {
    const Init init = Init::normal(kWeightDeviation / std::sqrt(2.0 * static_cast<double>(shape.blocks)));
    return probe(name, linear(x, graph.parameter(name + ".out", {shape.width, x.width()}, Role::kMatrix, init)));
  }
};

Value attend(const Part& part, Value h) {
  const Heads heads{part.shape.width / 64, part.shape.width / 64, 64};
  return part.write(attention(rope(part.read(h, 3, part.shape.width), heads, 10000), heads));
}

Value feed_forward(const Part& part, Value h) {
  const int64_t hidden = part.shape.hidden;
  Value units;
  if (part.shape.swiglu) {
    const Value both = part.read(h, 2, hidden);
    const Value gate = silu(columns(both, 0, hidden));
    units = gate * columns(both, hidden, hidden);
  } else {
    const Value bias = part.graph.parameter(part.name + ".bias", {hidden}, Role::kVector, Init::constant(0));
    units = relu(part.read(h, 1, hidden) + bias);
  }
  return part.write(probe(part.name + ".hidden", units));
}

}  // namespace

Forward Model::apply(Graph& graph, int64_t batch, int64_t time) {
  Forward forward{.tokens = graph.input({{batch, time, 1}, Type::kIndex}, shape_.vocab)};
  const Value embedding =
      graph.parameter("embedding", {shape_.vocab, shape_.width}, Role::kEmbedding, Init::normal(kWeightDeviation));
  MemoryBuilder memory(*this, forward);

  // The stream stays in f32 whatever the products' type, so that small additions to it are not rounded away.
  Value h = probe("embedding", gather_as(embedding, forward.tokens, Type::kF32));
  for (int64_t block = 0; block < shape_.blocks; ++block) {
    const std::string name = "block." + std::to_string(block);
    h = memory.before_block(block, h);
    h = h + attend({graph, shape_, name + ".attention"}, h);
    h = h + feed_forward({graph, shape_, name + ".ffn"}, h);
    h = probe(name + ".residual", h);
  }
  forward.logits = linear(Part{graph, shape_, "final"}.normalise(h), embedding);
  return forward;
}

}  // namespace memgrid
