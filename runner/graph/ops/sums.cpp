#include "graph/gradients.hpp"
#include "graph/model_ops.hpp"
#include "graph/op.hpp"

namespace memgrid {
namespace {

/// The gradient of a sum: its own, repeated.
class RepeatOp : public Op {
 public:
  RepeatOp(TensorType whole, bool is_column) : Op("repeat"), whole_(std::move(whole)), is_column_(is_column) {}
  std::vector<TensorType> infer(const Values& /*in*/) const override { return {whole_}; }
  void lower(Lowering& to) const override {
    to.emit(kernels::CopyColumns{
        {to.in[0], is_column_ ? 1 : 0, is_column_}, to.out[0], whole_.width(), to.out[0].extent()});
  }

 private:
  TensorType whole_;
  bool is_column_;
};

class RowSumsOp : public Op {
 public:
  RowSumsOp() : Op("row_sums") {}
  std::vector<TensorType> infer(const Values& in) const override {
    require_floats(in);
    return {type_of(in[0]).with_width(1).as(Type::kF32)};
  }
  void lower(Lowering& to) const override { to.emit(kernels::RowSums{to.in[0], to.out[0], to.in[0].extent()}); }
  void differentiate(const Node& node, Value dy, Gradients& gradients) const override {
    gradients.add(node.inputs[0], apply_op<RepeatOp>({dy}, type_of(node.inputs[0]), true)[0]);
  }
};

class RowMaxOp : public Op {
 public:
  RowMaxOp() : Op("row_max") {}
  std::vector<TensorType> infer(const Values& in) const override {
    require_floats(in);
    return {type_of(in[0]).with_width(1)};
  }
  void lower(Lowering& to) const override { to.emit(kernels::RowMax{to.in[0], to.out[0], to.in[0].extent()}); }
  void differentiate(const Node& node, Value dy, Gradients& gradients) const override {
    const Value is_largest = is_equal(node.inputs[0], node.outputs[0]);
    gradients.add(node.inputs[0], is_largest * (dy / row_sums(is_largest)));
  }
};

/// The outputs after the first hold the sums of ever larger blocks of rows.
class ColumnSumsOp : public Op {
 public:
  ColumnSumsOp() : Op("column_sums") {}

  std::vector<TensorType> infer(const Values& in) const override {
    require_floats(in);
    std::vector<TensorType> types{{{in[0].width()}}};
    for (int64_t rows = in[0].rows(); rows > kernels::ColumnSums::kRows;) {
      rows = kernels::divide_up(rows, kernels::ColumnSums::kRows);
      types.push_back({{rows, in[0].width()}});
    }
    return types;
  }

  void lower(Lowering& to) const override {
    const Buffer* from = to.in.data();
    for (size_t level = 1; level <= to.out.size(); ++level) {
      const Buffer& sums = to.out[level % to.out.size()];
      to.emit(kernels::ColumnSums{*from, sums, from->extent()});
      from = &sums;
    }
  }

  void differentiate(const Node& node, Value dy, Gradients& gradients) const override {
    gradients.add(node.inputs[0], apply_op<RepeatOp>({dy}, type_of(node.inputs[0]), false)[0]);
  }
};

}  // namespace

Value row_sums(Value x) { return apply_op<RowSumsOp>({x})[0]; }
Value column_sums(Value x) { return apply_op<ColumnSumsOp>({x})[0]; }

}  // namespace memgrid

namespace memgrid_math {

Value row_max(AnyValue x) { return memgrid::apply_op<memgrid::RowMaxOp>({x})[0]; }
Value mean(AnyValue x) { return column_sums(row_sums(x)) / x.size(); }

}  // namespace memgrid_math
