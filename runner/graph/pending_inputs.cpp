#include "graph/pending_inputs.hpp"

#include "graph/memory_plan.hpp"

namespace memgrid {

void PendingInputs::send(Device& device) {
  constexpr size_t kAlignment = MemoryPlan::kAlignment;
  while (!pending_.empty()) {
    auto first = pending_.extract(pending_.begin());
    std::vector<std::byte>& block = first.mapped();
    const auto room = [&] { return (block.size() + kAlignment - 1) / kAlignment * kAlignment; };
    while (auto next = pending_.extract(first.key() + room())) {
      block.resize(room());
      block.insert(block.end(), next.mapped().begin(), next.mapped().end());
    }
    device.upload(first.key(), block);
  }
}

}  // namespace memgrid
