#include "graph/ops/layout.hpp"

#include <algorithm>

#include "graph/gradients.hpp"
#include "graph/model_ops.hpp"
#include "memgrid/error.hpp"

namespace memgrid {
namespace {

class FillOp : public Op {
 public:
  FillOp(Shape shape, float number) : Op("fill"), shape_(std::move(shape)), number_(number) {}
  std::vector<TensorType> infer(const Values& /*in*/) const override { return {{shape_}}; }
  void lower(Lowering& to) const override { to.emit(kernels::Fill{to.out[0], to.out[0].size(), number_}); }

 private:
  Shape shape_;
  float number_;
};

class ReshapeOp : public Op {
 public:
  explicit ReshapeOp(Shape shape) : Op("reshape"), shape_(std::move(shape)) {}
  std::vector<TensorType> infer(const Values& in) const override {
    const TensorType reshaped{shape_, type_of(in[0]).type};
    require(reshaped.size() == in[0].size(), in, "the elements must fill " + shape_text(shape_));
    return {reshaped};
  }
  void lower(Lowering& /*to*/) const override {}
  void differentiate(const Node& node, Value dy, Gradients& gradients) const override {
    gradients.add(node.inputs[0], dy);
  }
  bool is_view() const override { return true; }

 private:
  Shape shape_;
};

/// Columns put back among zeros.
class ColumnsGradientOp : public Op {
 public:
  ColumnsGradientOp(int64_t first, int64_t width) : Op("columns gradient"), first_(first), width_(width) {}
  std::vector<TensorType> infer(const Values& in) const override { return {type_of(in[0]).with_width(width_)}; }
  void lower(Lowering& to) const override {
    to.emit(kernels::Fill{to.out[0], to.out[0].size()});
    to.emit(kernels::CopyColumns{{to.in[0], to.in[0].width()}, to.out[0].floats() + first_, width_, to.in[0].extent()});
  }

 private:
  int64_t first_, width_;
};

class ConcatenateOp : public Op {
 public:
  ConcatenateOp() : Op("concatenate") {}

  std::vector<TensorType> infer(const Values& in) const override {
    const bool lists_indices = std::ranges::all_of(in, [](Value part) { return is_index(part) && part.rows() == 1; });
    if (!lists_indices) require_floats(in);
    TensorType joined = type_of(in[0]).with_width(0);
    for (const Value part : in) {
      require(type_of(part).with_width(joined.width()).shape == joined.shape, in, "only the last axes may differ");
      joined.shape.back() += part.width();
      if (type_of(part).type == Type::kF32) joined.type = Type::kF32;
    }
    return {joined};
  }

  void lower(Lowering& to) const override {
    const Buffer& out = to.out[0];
    int64_t first = 0;
    for (const Buffer& part : to.in) {
      if (part.type == Type::kIndex) {
        to.emit(kernels::CopyIndices{part.indices(), out.indices() + first, part.size()});
      } else if (part.rows() == 1) {  // As one row it would be a single item.
        to.emit(kernels::Map{part, out.floats() + first, part.size()});
      } else {
        to.emit(kernels::CopyColumns{{part, part.width()}, out.floats() + first, out.width(), part.extent()});
      }
      first += part.width();
    }
  }

  void differentiate(const Node& node, Value dy, Gradients& gradients) const override {
    int64_t first = 0;
    for (const Value part : node.inputs) {
      gradients.add(part, columns(dy, first, part.width()));
      first += part.width();
    }
  }
};

}  // namespace

std::vector<TensorType> ColumnsOp::infer(const Values& in) const {
  require_floats(in);
  require(first_ >= 0 && count_ > 0 && first_ + count_ <= in[0].width(), in,
          std::to_string(count_) + " columns from " + std::to_string(first_) + " must lie in the last axis");
  return {type_of(in[0]).with_width(count_)};
}

void ColumnsOp::lower(Lowering& to) const {
  const kernels::Floats from = to.in[0].floats() + first_;
  if (to.in[0].rows() == 1) return to.emit(kernels::Map{from, to.out[0], count_});
  to.emit(kernels::CopyColumns{{from, to.in[0].width()}, to.out[0], count_, to.out[0].extent()});
}

void ColumnsOp::differentiate(const Node& node, Value dy, Gradients& gradients) const {
  gradients.add(node.inputs[0], apply_op<ColumnsGradientOp>({dy}, first_, node.inputs[0].width())[0]);
}

Value filled(Graph& graph, const Shape& shape, float number) {
  return graph.add(std::make_shared<FillOp>(shape, number), {})[0];
}

Value probe(const std::string& name, Value x) { return offer({.kind = Probe::Kind::kNamed, .value = x, .name = name}); }

Value reshape(Value x, Shape shape) {
  if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    *free = std::max<int64_t>(1, x.size() / TensorType{shape}.size());
  }
  return shape == x.shape() ? x : apply_op<ReshapeOp>({x}, shape)[0];
}

Value columns(Value x, int64_t first, int64_t count) { return apply_op<ColumnsOp>({x}, first, count)[0]; }

Value concatenate(const Values& values) {
  if (values.empty()) throw Error("concatenate: it needs at least one value");
  return values.size() == 1 ? values[0] : apply_op<ConcatenateOp>(values)[0];
}

}  // namespace memgrid
