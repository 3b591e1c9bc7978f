#include "gpu/survey.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "gpu/runtime.hpp"

namespace memgrid::gpu {
namespace {

std::string cuda_version(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

/// CUDA numbers the visible GPUs in the order of this variable's entries, which may be numbers or UUIDs.
std::string visible_entry(int index) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return std::to_string(index);
  std::istringstream entries(visible);
  std::string entry;
  for (int i = 0; i <= index; ++i) std::getline(entries, entry, ',');
  return entry;
}

/// A UUID, since an MPS server numbers its cards anew. A MIG instance keeps the name that it was given, as the UUID
/// among its properties may be the whole card's.
std::string selector_of(const cudaDeviceProp& card, int index) {
  std::string entry = visible_entry(index);
  if (entry.starts_with("MIG-") || std::string_view(card.name).find(" MIG ") != std::string_view::npos) return entry;
  std::string uuid = "GPU";
  for (int at = 0; at < 16; ++at) {
    if (at == 0 || at == 4 || at == 6 || at == 8 || at == 10) uuid += '-';
    uuid += fmt::format("{:02x}", static_cast<unsigned char>(card.uuid.bytes[at]));
  }
  return uuid;
}

/// Whether this process is a client of an MPS server, such as a cluster's own.
bool is_under_mps([[maybe_unused]] int index) {
  int is_enabled = 0;
#if CUDART_VERSION >= 12040
  if (cudaDeviceGetAttribute(&is_enabled, cudaDevAttrMpsEnabled, index) != cudaSuccess) cudaGetLastError();
#endif
  return is_enabled != 0;
}

std::string why_none(cudaError_t status, int driver) {
  if (driver == 0) return "no NVIDIA driver is installed";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format("the NVIDIA driver supports CUDA {}, and this memgrid was built for {}", cuda_version(driver),
                       cuda_version(CUDART_VERSION));
  }
  if (status == cudaErrorNoDevice || status == cudaSuccess) return "the NVIDIA driver shows no GPU";
  return fmt::format("CUDA failed to start: {}", cudaGetErrorString(status));
}

}  // namespace

DeviceSurvey survey_gpus(bool first_only) {
  DeviceSurvey survey;
  int count = 0;
  int driver = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaDriverGetVersion(&driver);
  const size_t blas = cublasLtGetVersion();
  survey.versions = {{"cuda", cuda_version(CUDART_VERSION)},
                     {"cublas", fmt::format("{}.{}.{}", blas / 10000, blas / 100 % 100, blas % 100)}};
  if (driver != 0) survey.versions["driver"] = cuda_version(driver);
  // Many releases of the driver support one version of CUDA.
  if (std::string release; std::ifstream("/sys/module/nvidia/version") >> release)
    survey.versions["driver_release"] = release;
  if (status != cudaSuccess || count == 0) {
    survey.problem = why_none(status, driver);
    return survey;
  }
  for (int index = 0; index < (first_only ? 1 : count); ++index) {
    cudaDeviceProp card{};
    check(cudaGetDeviceProperties(&card, index), "describe a GPU");
    int mode = 0;
    check(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, index), "describe a GPU");
    if (mode == cudaComputeModeProhibited) {
      survey.problem = fmt::format("the compute mode of {} is set to prohibited", std::string(card.name));
    } else if (card.major >= 8) {
      survey.devices.push_back({card.name, selector_of(card, index), static_cast<int64_t>(card.totalGlobalMem),
                                mode != cudaComputeModeDefault && !is_under_mps(index)});
    } else {
      survey.problem = fmt::format("{} has compute capability {}.{}, and memgrid needs 8.0 or later",
                                   std::string(card.name), card.major, card.minor);
    }
  }
  if (!survey.devices.empty()) survey.problem.clear();
  return survey;
}

}  // namespace memgrid::gpu
