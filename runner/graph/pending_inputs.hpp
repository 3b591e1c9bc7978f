#pragma once

#include <map>
#include <span>
#include <vector>

#include "common/device.hpp"

namespace memgrid {

/// Holds a run's inputs back until it starts, so that neighbours in memory reach the device in one copy.
class PendingInputs {
 public:
  /// `to` has room up to a multiple of MemoryPlan::kAlignment.
  void set(std::byte* to, std::span<const std::byte> bytes) { pending_[to].assign(bytes.begin(), bytes.end()); }
  void send(Device& device);

 private:
  std::map<std::byte*, std::vector<std::byte>> pending_;
};

}  // namespace memgrid
