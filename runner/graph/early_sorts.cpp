#include "graph/early_sorts.hpp"

#include <algorithm>

#include "graph/op.hpp"

namespace memgrid {

void start_sorts_early(Graph& graph) {
  std::set<int> changed;  // Inputs are set before the step, and handed on only at its end.
  for (const Node& node : graph.nodes()) {
    for (const int input : node.op ? node.op->changed_inputs(node) : std::vector<int>()) {
      const Leaf* leaf = graph.leaf(node.inputs[input]);
      if (leaf != nullptr && leaf->kind != Leaf::Kind::kInput) changed.insert(node.inputs[input].id());
    }
  }
  int moved = 0;
  const auto is_ready = [&](Value value) {
    const Leaf* leaf = graph.leaf(value);
    return is_index(value) && (leaf != nullptr ? !changed.contains(value.id()) : graph.producer(value) < moved);
  };
  for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
    const Node& node = graph.nodes()[index];
    if (!node.op || node.inputs.empty() || !node.op->changed_inputs(node).empty()) continue;
    if (std::ranges::all_of(node.inputs, is_ready)) graph.move_nodes(index, index + 1, moved++);
  }
}

}  // namespace memgrid
