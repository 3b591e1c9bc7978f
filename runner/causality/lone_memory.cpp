#include "causality/lone_memory.hpp"

#include <algorithm>

#include "graph/gradients.hpp"
#include "graph/model_ops.hpp"
#include "graph/op.hpp"
#include "memgrid/ngram.hpp"
#include "model/memory_builder.hpp"
#include "support/hash.hpp"

namespace memgrid {
namespace {

constexpr int64_t kStandInRows = 509;  // A prime, so that indices with a common stride still differ.
constexpr double kLeastDeviation = 0.1;

/// A look-up whose indices wrap around its table. The second output holds them.
class WrappedGatherOp : public Op {
 public:
  WrappedGatherOp() : Op("wrapped gather") {}
  std::vector<TensorType> infer(const Values& in) const override {
    return {{type_of(in[1]).with_width(in[1].width() * in[0].width()).shape}, type_of(in[1])};
  }
  void lower(Lowering& to) const override {
    const int64_t count = to.in[1].size();
    to.emit(kernels::IndexArithmetic{to.in[1].indices(), nullptr, to.out[1].indices(), count, 1, to.in[0].rows(), 1});
    to.emit(kernels::Gather{to.in[0], to.out[1].indices(), to.out[0], {count, to.in[0].width()}});
  }
  void differentiate(const Node& node, Value dy, Gradients& gradients) const override {
    gradients.add_rows(node.inputs[0], node.outputs[1], dy);
  }
};

}  // namespace

std::vector<float> unit_noise(int64_t count, uint64_t seed) {
  constexpr float kHalfRange = 1.7320508F;
  std::vector<float> numbers(count);
  for (float& number : numbers) number = (static_cast<float>(split_mix(seed) >> 40) * 0x1p-23F - 1) * kHalfRange;
  return numbers;
}

LoneMemory::LoneMemory(Model& model, Device& device, const Options& options)
    : model_(model),
      options_(options),
      graph_({.hashes_on_device = options.hashes_on_device, .cached_positions = options.cached ? options.time : 0}),
      store_(device) {
  stream_ = add_stream();
  if (options.cached) graph_.position();  // feed() sets it, whether or not an op reads it.
  for (const Value parameter : graph_.leaves(Leaf::Kind::kParameter)) {
    parameters_[graph_.leaf(parameter)->name] = parameter;
    if (parameter.rows() > kStandInRows) shrink_table(parameter);
  }
  Values outputs{stream_};
  weights_ = unit_noise(stream_.size(), 1);
  if (options.with_gradients) {
    Gradients backward(graph_.leaves(Leaf::Kind::kParameter));
    backward.propagate(stream_, graph_.constant("score weights", stream_.shape(), [&] { return weights_; }));
    for (const auto& [name, parameter] : parameters_) outputs.push_back(gradients_[name] = backward.dense(parameter));
  }
  program_.emplace(graph_, outputs, store_);
  randomise(1);
}

Value LoneMemory::add_stream() {
  const ModelShape& shape = model_.shape();
  forward_.tokens = graph_.input({{options_.batch, options_.cached ? 1 : options_.time, 1}, Type::kIndex}, shape.vocab);
  const Value embedding = graph_.parameter("stream", {shape.vocab, shape.width}, Role::kEmbedding, Init::normal(0.5));
  MemoryBuilder memory(model_, forward_);
  Value h = gather_as(embedding, forward_.tokens, Type::kF32);
  for (int64_t block = 0; block < shape.blocks; ++block) h = memory.before_block(block, h);
  return h;
}

void LoneMemory::shrink_table(Value table) {
  std::vector<int> readers;
  for (int index = 0; index < std::ssize(graph_.nodes()); ++index) {
    const Node& node = graph_.nodes()[index];
    if (std::ranges::count(node.inputs, table) == 0) continue;
    if (node.op->name() != "gather") return;
    readers.push_back(index);
  }
  const Leaf& leaf = *graph_.leaf(table);
  const Value stand_in = graph_.parameter(leaf.name + " (short)", {kStandInRows, table.width()}, leaf.role, leaf.init);
  for (const int index : readers) {
    const Node& old = graph_.nodes()[index];
    Node node{std::make_shared<WrappedGatherOp>(), {stand_in, old.inputs[1]}};
    node.outputs = {old.outputs[0], graph_.make_outputs(*node.op, node.inputs)[1]};
    graph_.replace(index, node);
  }
  store_.declare(table, store_.device().allocate(sizeof(float), Placement::kDevice));  // Nothing reads it now.
  parameters_[leaf.name] = stand_in;
}

void LoneMemory::randomise(float sign) {
  for (const auto& [name, parameter] : parameters_) {
    const Init& init = graph_.leaf(parameter)->init;
    const double deviation = sign * std::max(init.deviation, kLeastDeviation);
    Numbers numbers = unit_noise(parameter.size(), hash_bytes(name));
    for (float& number : numbers) number = static_cast<float>(init.mean + deviation * number);
    set_parameter(name, numbers);
  }
}

void LoneMemory::set_parameter(const std::string& name, const Numbers& numbers) {
  program_->set(parameters_.at(name), numbers);
  numbers_[name] = numbers;
}

LoneMemory::Numbers LoneMemory::run(std::span<const Tokens> sequences) {
  const int64_t stretch = stream_.size() / options_.batch;
  const int64_t runs = options_.cached ? options_.time : 1;
  Numbers stream(stream_.size() * runs);
  for (int64_t first = 0; first < runs; ++first) {
    model_.feed(*program_, forward_, sequences, first);
    program_->run();
    const Numbers part = program_->read(stream_);
    for (int64_t s = 0; s < options_.batch; ++s)
      std::copy_n(part.begin() + s * stretch, stretch, stream.begin() + (s * runs + first) * stretch);
  }
  return stream;
}

LoneMemory::Numbers LoneMemory::gradient(const std::string& name) const { return program_->read(gradients_.at(name)); }

}  // namespace memgrid
