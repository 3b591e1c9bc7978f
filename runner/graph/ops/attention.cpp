#include "memgrid/attention.hpp"

#include <fmt/format.h>

#include "graph/gradients.hpp"
#include "graph/model_ops.hpp"
#include "graph/op.hpp"

namespace memgrid {
namespace {

using kernels::kHeadWidth;

bool holds_whole_heads(Value qkv) {
  return qkv.shape().size() == 3 && qkv.width() % (3 * kHeadWidth) == 0 && !is_index(qkv);
}
constexpr std::string_view kHeadsRule = "it takes [batch, time, 3 · width], for a width that is a multiple of 64";

void check_heads(std::string_view op, Value qkv, const Heads& heads) {
  if (heads.width != kHeadWidth) throw Error(fmt::format("{}: heads of {} are not supported", op, heads.width));
  if (heads.key_values != heads.queries) throw Error(fmt::format("{}: grouped keys and values are not supported", op));
  if (qkv.width() != 3 * heads.queries * heads.width)
    throw Error(fmt::format("{}: a row of {} does not hold 3 · {} heads", op, qkv.width(), heads.queries));
}

std::vector<float> rope_angles(int64_t positions, double base) {
  constexpr int64_t kPairs = kHeadWidth / 2;
  std::vector<float> angles(positions * kHeadWidth);
  for (int64_t pair = 0; pair < kPairs; ++pair) {
    const double frequency = std::pow(base, -static_cast<double>(pair) / kPairs);
    for (int64_t t = 0; t < positions; ++t) {
      angles[t * kHeadWidth + pair] = static_cast<float>(std::cos(static_cast<double>(t) * frequency));
      angles[t * kHeadWidth + kPairs + pair] = static_cast<float>(std::sin(static_cast<double>(t) * frequency));
    }
  }
  return angles;
}

/// The inputs are qkv, the angles and, while generating, the position.
class RopeOp : public Op {
 public:
  explicit RopeOp(float direction) : Op(direction > 0 ? "rope" : "rope gradient"), direction_(direction) {}
  std::vector<TensorType> infer(const Values& in) const override {
    require(holds_whole_heads(in[0]), in, kHeadsRule);
    return {type_of(in[0])};
  }
  void lower(Lowering& to) const override {
    const Buffer& x = to.in[0];
    const int64_t* position = to.in.size() > 2 ? to.in[2].indices() : nullptr;
    to.emit(kernels::Rope{x, to.in[1], to.out[0], position, x.rows(), x.shape[1], x.width() / 3, direction_});
  }
  void differentiate(const Node& node, Value dy, Gradients& gradients) const override {
    gradients.add(node.inputs[0], apply_op<RopeOp>({dy, node.inputs[1]}, -direction_)[0]);
  }
  std::vector<int> reusable_inputs(const Node& /*node*/) const override { return {0}; }

 private:
  float direction_;
};

kernels::Attention attention_call(const Buffer& qkv, const Buffer& out, const Buffer& log_sums) {
  return {qkv, out, log_sums.wide(), qkv.shape[0], qkv.shape[1], out.width() / kHeadWidth};
}

/// What one product over the whole square of positions costs.
double square_multiply_adds(Value out) { return static_cast<double>(out.size()) * static_cast<double>(out.shape()[1]); }

/// The inputs are qkv, the forward pass's two outputs, dy and, once rope's gradient is fused in, the angles.
class AttentionGradientOp : public Op {
 public:
  AttentionGradientOp() : Op("attention gradient") {}
  std::vector<TensorType> infer(const Values& in) const override { return {type_of(in[0]), type_of(in[2])}; }
  void lower(Lowering& to) const override {
    to.emit(kernels::AttentionGradient{attention_call(to.in[0], to.in[1], to.in[2]), to.in[3], to.out[0],
                                       to.out[1].wide(), to.in.size() > 4 ? to.in[4].floats() : kernels::Floats{}});
  }
  double multiply_adds(const Node& node) const override { return 4 * square_multiply_adds(node.inputs[1]); }
};

class AttentionOp : public Op {
 public:
  AttentionOp() : Op("attention") {}
  std::vector<TensorType> infer(const Values& in) const override {
    require(holds_whole_heads(in[0]), in, kHeadsRule);
    const TensorType out = type_of(in[0]).with_width(in[0].width() / 3);
    return {out, {{out.shape[0], out.width() / kHeadWidth, out.shape[1]}}};
  }
  void lower(Lowering& to) const override { to.emit(attention_call(to.in[0], to.out[0], to.out[1])); }
  void differentiate(const Node& node, Value dy, Gradients& gradients) const override {
    const Value qkv = node.inputs[0];
    gradients.add(
        qkv, apply_op<AttentionGradientOp>({qkv, node.outputs[0], node.outputs[1], cast(dy, type_of(qkv).type)})[0]);
  }
  double multiply_adds(const Node& node) const override { return 2 * square_multiply_adds(node.outputs[0]); }
};

/// The inputs are qkv, the cache and the position.
class CachedAttentionOp : public Op {
 public:
  CachedAttentionOp() : Op("cached attention") {}
  std::vector<TensorType> infer(const Values& in) const override {
    require(holds_whole_heads(in[0]) && in[0].shape()[1] == 1, in, "it takes one position of whole heads");
    const TensorType out = type_of(in[0]).with_width(in[0].width() / 3);
    return {out, {{out.shape[0], out.width() / kHeadWidth, in[1].shape()[1]}}};
  }
  void lower(Lowering& to) const override {
    const Buffer& cache = to.in[1];
    to.emit(kernels::CachedAttention{to.in[0], cache, to.out[0], to.out[1].wide(), to.in[2].indices(), cache.shape[0],
                                     cache.shape[1], to.out[0].width()});
  }
  std::vector<int> changed_inputs(const Node& /*node*/) const override { return {1}; }
};

}  // namespace

Value rope(Value qkv, const Heads& heads, double base) {
  check_heads("rope", qkv, heads);
  Graph& graph = qkv.graph();
  const int64_t positions = graph.generates() ? graph.options().cached_positions : qkv.rows() / qkv.shape()[0];
  Values inputs{qkv, graph.constant(fmt::format("rope {}", base), {positions, kHeadWidth},
                                    [=] { return rope_angles(positions, base); })};
  if (graph.generates()) inputs.push_back(graph.position());
  return apply_op<RopeOp>(inputs, 1)[0];
}

Value attention(Value qkv, const Heads& heads) {
  check_heads("attention", qkv, heads);
  Graph& graph = qkv.graph();
  const Value narrowed = cast(qkv, compute_type(qkv));
  if (!graph.generates()) return apply_op<AttentionOp>({narrowed})[0];
  const Value cache =
      graph.cache({{qkv.shape()[0], graph.options().cached_positions, qkv.width() / 3 * 2}, compute_type(qkv)});
  return apply_op<CachedAttentionOp>({narrowed, cache, graph.position()})[0];
}

}  // namespace memgrid
