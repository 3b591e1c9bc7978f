#pragma once

#include "graph/op.hpp"

namespace memgrid {

class ColumnsOp : public Op {
 public:
  ColumnsOp(int64_t first, int64_t count) : Op("columns"), first_(first), count_(count) {}
  int64_t first() const { return first_; }

  std::vector<TensorType> infer(const Values& in) const override;
  void lower(Lowering& to) const override;
  void differentiate(const Node& node, Value dy, Gradients& gradients) const override;

 private:
  int64_t first_, count_;
};

}  // namespace memgrid
