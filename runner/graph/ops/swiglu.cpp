#include "graph/gradients.hpp"
#include "graph/model_ops.hpp"
#include "graph/op.hpp"

namespace memgrid {
namespace {

class SwiGluGradientOp : public Op {
 public:
  SwiGluGradientOp() : Op("swiglu gradient") {}
  std::vector<TensorType> infer(const Values& in) const override { return {type_of(in[0])}; }
  void lower(Lowering& to) const override {
    to.emit(kernels::SwiGluGradient{to.in[0], to.in[1], to.out[0], to.in[1].extent()});
  }
  std::vector<int> reusable_inputs(const Node& /*node*/) const override { return {0}; }
};

class SwiGluOp : public Op {
 public:
  SwiGluOp() : Op("swiglu") {}
  std::vector<TensorType> infer(const Values& in) const override {
    return {type_of(in[0]).with_width(in[0].width() / 2)};
  }
  void lower(Lowering& to) const override { to.emit(kernels::SwiGlu{to.in[0], to.out[0], to.out[0].extent()}); }
  void differentiate(const Node& node, Value dy, Gradients& gradients) const override {
    gradients.add(node.inputs[0], apply_op<SwiGluGradientOp>({node.inputs[0], dy})[0]);
  }
};

}  // namespace

std::shared_ptr<const Op> swiglu_op() { return std::make_shared<SwiGluOp>(); }

}  // namespace memgrid
