#include "gpu/runtime.hpp"

#include <fmt/format.h>

#include "common/device.hpp"

namespace memgrid::gpu {
namespace {

[[noreturn]] void fail(bool for_memory, const std::string& what, const char* file, int line) {
  const std::string message = fmt::format("{} ({}:{})", what, std::filesystem::path(file).filename().string(), line);
  if (for_memory) throw OutOfMemory("out of memory: " + message);
  throw Error(message);
}

}  // namespace

void check(cudaError_t status, const char* action, const char* file, int line) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or CUB, which looks at the last error, would report this one again.
  const char* hint = status == cudaErrorNoKernelImageForDevice ? "; this memgrid was built for other cards"
                     : status == cudaErrorDevicesUnavailable   ? "; another process may hold it in exclusive mode"
                                                               : "";
  fail(status == cudaErrorMemoryAllocation,
       fmt::format("CUDA failed to {}: {}{}", action, cudaGetErrorString(status), hint), file, line);
}

void check(cublasStatus_t status, const char* action, const char* file, int line) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED,
       fmt::format("cuBLASLt failed to {}: {}", action, cublasLtGetStatusString(status)), file, line);
}

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return Stream(stream);
}

Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "create an event");
  return Event(event);
}

double seconds_between(const Event& start, const Event& end) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "read a time");
  return milliseconds / 1e3;
}

}  // namespace memgrid::gpu
