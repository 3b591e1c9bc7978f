#pragma once

#include "graph/op.hpp"

namespace memgrid {

/// The inputs are the table and the indices.
class GatherOp : public Op {
 public:
  explicit GatherOp(Type type) : Op("gather"), type_(type) {}
  std::vector<TensorType> infer(const Values& in) const override;
  void lower(Lowering& to) const override;
  void differentiate(const Node& node, Value dy, Gradients& gradients) const override;

 private:
  Type type_;
};

}  // namespace memgrid
