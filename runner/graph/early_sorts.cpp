#include "graph/early_sorts.hpp"

#include <algorithm>

#include "graph/op.hpp"

namespace memgrid {

void start_sorts_early(Graph& graph) {
  int moved = 0;
  const auto is_ready = [&](Value value) {
    const Leaf* leaf = graph.leaf(value);
    return is_index(value) && (leaf != nullptr ? leaf->kind == Leaf::Kind::kInput : graph.producer(value) < moved);
  };
  for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
    const Node& node = graph.nodes()[index];
    if (!node.op || node.inputs.empty() || !node.op->changed_inputs(node).empty()) continue;
    if (std::ranges::all_of(node.inputs, is_ready)) graph.move_nodes(index, index + 1, moved++);
  }
}

}  // namespace memgrid
