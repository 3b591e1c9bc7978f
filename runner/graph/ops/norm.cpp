#include "graph/gradients.hpp"
#include "graph/model_ops.hpp"
#include "graph/op.hpp"

namespace memgrid {
namespace {

/// From x, the gain, dy and an optional addend, to dx and parts of the gain's gradient.
class RmsNormGradientOp : public Op {
 public:
  RmsNormGradientOp() : Op("rms_norm gradient") {}
  std::vector<TensorType> infer(const Values& in) const override {
    return {type_of(in[0]), {{kernels::divide_up(in[0].rows(), kernels::RmsNormGradient::kRows), in[0].width()}}};
  }
  void lower(Lowering& to) const override {
    const kernels::Floats plus = to.in.size() > 3 ? to.in[3].floats() : kernels::Floats{};
    const kernels::Floats copy = to.out.size() > 2 ? to.out[2].floats() : kernels::Floats{};
    to.emit(kernels::RmsNormGradient{to.in[0], to.in[1], to.in[2], plus, to.out[0], to.out[1], to.in[0].grid(), copy});
  }
  std::vector<int> reusable_inputs(const Node& node) const override { return {node.inputs.size() > 3 ? 3 : 2, 0}; }
  bool takes_addend(const Node& node) const override { return node.inputs.size() == 3; }
  bool gives_narrow_copy(const Node& node) const override { return node.outputs.size() == 2; }
};

class RmsNormOp : public Op {
 public:
  RmsNormOp() : Op("rms_norm") {}
  std::vector<TensorType> infer(const Values& in) const override {
    require_floats(in);
    require(in[1].shape() == Shape{in[0].width()}, in, "the gain must have one number for each column");
    return {type_of(in[0]).as(compute_type(in[0]))};
  }
  void lower(Lowering& to) const override { to.emit(kernels::RmsNorm{to.in[0], to.in[1], to.out[0], to.in[0].grid()}); }
  void differentiate(const Node& node, Value dy, Gradients& gradients) const override {
    const Values parts = apply_op<RmsNormGradientOp>({node.inputs[0], node.inputs[1], dy});
    gradients.add(node.inputs[0], parts[0]);
    gradients.add(node.inputs[1], column_sums(parts[1]));
  }
};

}  // namespace

Value rms_norm(Value x, Value gain) { return apply_op<RmsNormOp>({x, gain})[0]; }

}  // namespace memgrid
