#include "graph/program.hpp"

#include <algorithm>

#include "graph/op.hpp"

namespace memgrid {
namespace {

double bytes_moved(const Node& node) {
  double bytes = 0;
  int64_t largest_operand = 0;
  Values tables;
  for (const Values* values : {&node.inputs, &node.outputs}) {
    for (const Value value : *values) {
      const Leaf* leaf = value.graph().leaf(value);
      if (leaf != nullptr && leaf->is_stored() && leaf->role == Role::kTable) {
        tables.push_back(value);
      } else {
        bytes += static_cast<double>(type_of(value).bytes());
        largest_operand = std::max(largest_operand, type_of(value).bytes());
      }
    }
  }
  for (const Value table : tables) bytes += static_cast<double>(std::min(type_of(table).bytes(), largest_operand));
  return bytes;
}

}  // namespace

Program::Program(Graph& graph, const Values& outputs, TensorStore& store)
    : graph_(graph),
      store_(store),
      outputs_(outputs),
      plan_(plan_memory(graph, outputs)),
      arena_(store.device().allocate(plan_.arena_bytes, Placement::kDevice)) {
  for (const auto kind : {Leaf::Kind::kParameter, Leaf::Kind::kState}) {
    for (const Value stored : graph.leaves(kind)) store.declare(stored);
  }
  for (const Value constant : graph.leaves(Leaf::Kind::kConstant)) set(constant, graph.leaf(constant)->contents());
  std::vector<kernels::Launch> launches;
  for (const int index : plan_.nodes) {
    lower(index, launches);
    node_of_launch_.resize(launches.size(), index);
  }
  executable_ = store.device().compile(launches);
}

std::unique_ptr<Executable> Program::compile(const Excerpt& excerpt) const {
  std::vector<kernels::Launch> launches;
  for (const int index : plan_.nodes) {
    if (excerpt.contains(graph_.nodes()[index].op.get())) lower(index, launches);
  }
  return store_.device().compile(launches);
}

std::byte* Program::address(Value value) const {
  const int owner = plan_.owners.at(value.id());
  const Leaf* leaf = graph_.leaf({&graph_, owner});
  return leaf != nullptr && leaf->is_stored() ? store_.at(leaf->name).memory.get()
                                              : arena_.get() + plan_.offsets[owner];
}

void Program::lower(int index, std::vector<kernels::Launch>& launches) const {
  const Node& node = graph_.nodes()[index];
  Lowering lowering;
  kernels::Launch launch{.op = node.op->name(), .in_background = node.op->runs_in_background()};
  for (const Value input : node.inputs) {
    lowering.in.push_back({type_of(input), address(input)});
    launch.reads.emplace_back(address(input), type_of(input).bytes());
  }
  for (const Value output : node.outputs) {
    lowering.out.push_back({type_of(output), address(output)});
    launch.writes.emplace_back(address(output), type_of(output).bytes());
  }
  for (const int changed : node.op->changed_inputs(node)) launch.writes.push_back(launch.reads[changed]);
  node.op->lower(lowering);
  for (kernels::Kernel& kernel : lowering.kernels) {
    launches.push_back(launch);
    launches.back().kernel = std::move(kernel);
  }
}

void Program::require_kept(Value value) const {
  if (graph_.leaf(value) == nullptr && std::ranges::find(outputs_, value) == outputs_.end()) {
    throw Error("only a leaf or an output of a program can be read");
  }
}

void Program::set(Value leaf, std::span<const float> numbers) {
  if (graph_.leaf(leaf) == nullptr || std::ssize(numbers) != leaf.size())
    throw Error("the numbers do not fit the input");
  upload_floats(store_.device(), address(leaf), type_of(leaf).type, numbers);
}

void Program::set(Value leaf, std::span<const int64_t> indices) {
  if (graph_.leaf(leaf) == nullptr || std::ssize(indices) != leaf.size() || !is_index(leaf))
    throw Error("the indices do not fit the input");
  store_.device().upload(address(leaf), std::as_bytes(indices));
}

std::vector<float> Program::read(Value value) const {
  require_kept(value);
  return download_floats(store_.device(), address(value), type_of(value));
}

std::vector<int64_t> Program::read_indices(Value value) const {
  require_kept(value);
  if (!is_index(value)) throw Error("real numbers cannot be read as indices");
  std::vector<int64_t> indices(value.size());
  store_.device().download(std::as_writable_bytes(std::span(indices)), address(value));
  return indices;
}

std::vector<OpTiming> Program::run_timed() {
  const std::vector<double> seconds = executable_->run_timed();
  std::vector<OpTiming> timings;
  for (size_t launch = 0; launch < seconds.size(); ++launch) {
    const Node& node = graph_.nodes()[node_of_launch_[launch]];
    auto timing = std::ranges::find(timings, node.op->name(), &OpTiming::op);
    if (timing == timings.end()) timing = timings.insert(timing, {node.op->name()});
    ++timing->launches;
    timing->seconds += seconds[launch];
    if (launch > 0 && node_of_launch_[launch - 1] == node_of_launch_[launch]) continue;
    timing->multiply_adds += node.op->multiply_adds(node);
    timing->bytes += bytes_moved(node);
  }
  return timings;
}

}  // namespace memgrid
