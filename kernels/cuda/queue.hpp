#pragma once

#include <array>

#include "common/device.hpp"
#include "gpu/runtime.hpp"

namespace memgrid::gpu {

/// The device's stream, with its memory and copies. Copies pass through a ring of pinned slots, so an upload
/// returns at once, and the host can be a ring's worth of steps ahead of the GPU.
class Queue {
 public:
  static constexpr size_t kSlots = 4;
  static constexpr size_t kSlotBytes = size_t{2} << 20;

  /// With `uploads_ahead`, a large upload crosses the bus on a second stream while earlier work still runs. It lands in
  /// the slot's twin on the device, and only the short copy from there waits its turn.
  explicit Queue(bool uploads_ahead = false);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  cudaStream_t stream() const { return stream_.get(); }
  DeviceMemory allocate(int64_t bytes, Placement placement = Placement::kDevice) const;
  void upload(std::byte* to, std::span<const std::byte> from);
  void download(std::span<std::byte> to, const std::byte* from);
  void wait() const;

 private:
  struct Slot {
    DeviceMemory bytes;
    Event copied;
    DeviceMemory twin;
  };

  void take_next_slot();
  void send(std::byte* to, size_t bytes) const;

  std::shared_ptr<CUstream_st> stream_;
  Stream ahead_;
  Event landed_;
  std::array<Slot, kSlots> slots_;
  size_t slot_ = 0;
  size_t used_ = 0;
};

}  // namespace memgrid::gpu
