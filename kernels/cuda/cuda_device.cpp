#include <fmt/format.h>

#include "gpu/attention.hpp"
#include "gpu/graph.hpp"
#include "gpu/products.hpp"
#include "gpu/survey.hpp"

namespace memgrid::gpu {
namespace {

class CudaDevice : public Device {
 public:
  CudaDevice(DeviceSurvey survey, const DeviceOptions& options)
      : survey_(std::move(survey)),
        products_(*queue_, workspaces_, choices_, options.tuning_file,
                  fmt::format("{}, cuBLAS {}", survey_.devices[0].name, survey_.versions["cublas"])) {}

  DeviceKind kind() const override { return DeviceKind::kCuda; }

  DeviceSurvey describe() const override {
    DeviceSurvey survey = survey_;
    survey.versions.merge(choices_.named());
    survey.versions["attention"] = attentions_.version();
    return survey;
  }

  DeviceMemory allocate(int64_t bytes, Placement placement) override { return queue_->allocate(bytes, placement); }
  void upload(std::byte* to, std::span<const std::byte> from) override { queue_->upload(to, from); }
  void download(std::span<std::byte> to, const std::byte* from) override { queue_->download(to, from); }
  void wait() override { queue_->wait(); }

  std::unique_ptr<Executable> compile(std::span<const kernels::Launch> launches) override {
    std::vector<Task> tasks;
    for (const kernels::Launch& launch : launches) {
      tasks.push_back(std::visit([&](const auto& kernel) { return prepare(kernel, launch); }, launch.kernel));
    }
    return std::make_unique<GraphExecutable>(std::move(tasks), place_on_branches(launches, choices_.branches), queue_,
                                             workspaces_);
  }

 private:
  using Launch = kernels::Launch;

  static Task prepare(const kernels::Body auto& /*body*/, const Launch& launch) {
    return task_of({grid_of_body(launch.kernel)});
  }

  /// Gives an item a whole block when it has a pack for each of the block's threads.
  template <class Body>
  Task by_length(const Body& body, int64_t length) const {
    const bool is_long = choices_.teams == "mixed" && length >= BlockPerItem<Body>::kThreads * kPack;
    return task_of({is_long ? grid_of(BlockPerItem<Body>{body, body.items()}) : grid_of_body(body)});
  }
  Task prepare(const kernels::CrossEntropy& body, const Launch& /*launch*/) { return by_length(body, body.grid.width); }
  Task prepare(const kernels::ClipFactor& body, const Launch& /*launch*/) { return by_length(body, body.count); }

  template <class Body>
  Task by_width(const Body& body) const {
    const bool fits = choices_.teams == "mixed" && body.grid.width <= SharedRows<Body>::kWidest;
    return task_of({fits ? grid_of(SharedRows<Body>{body}) : grid_of_body(body)});
  }
  Task prepare(const kernels::RmsNormGradient& body, const Launch& /*launch*/) { return by_width(body); }
  Task prepare(const kernels::ColumnSums& body, const Launch& /*launch*/) { return by_width(body); }

  Task prepare(const kernels::CopyRows& body, const Launch& launch) const {
    const bool keeps_small = choices_.teams == "mixed" && launch.in_background;
    return task_of({keeps_small ? grid_of(FewBlocks<kernels::CopyRows>{body, body.items()}) : grid_of_body(body)});
  }

  /// cuBLASLt has no symmetric product. Two bands skip a quarter of the work, for two more launches.
  Task prepare(const kernels::Matmul& call, const Launch& /*launch*/) {
    const int64_t half = divide_up(call.m, 2 * kPack) * kPack;  // The second band stays aligned.
    if (!call.is_symmetric || choices_.symmetry != "halves" || half >= call.m) return products_.prepare(call);
    const kernels::Band lower = band_of(call, half, half);
    return in_turn({products_.prepare(band_of(call, 0, half).product), products_.prepare(lower.product),
                    task_of({grid_of_body(lower.mirror)})});
  }

  Task prepare(const Attention& call, const Launch& /*launch*/) { return attentions_.prepare(call); }
  Task prepare(const AttentionGradient& call, const Launch& /*launch*/) { return attentions_.prepare(call); }
  Task prepare(const kernels::SortIndices& call, const Launch& /*launch*/) { return sort_task(call, *queue_); }

  static Task prepare(const kernels::HostCall& /*call*/, const Launch& launch) {
    throw Error(
        fmt::format("the op '{}' is a plugin's own host code, which a GPU cannot run; use --device cpu", launch.op));
  }

  DeviceSurvey survey_;
  Choices choices_ = Choices::from_environment();
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>(choices_.uploads == "ahead");
  Workspaces workspaces_{*queue_};
  Attentions attentions_{*queue_, choices_};
  Products products_;
};

DeviceSurvey survey_all() { return survey_gpus(false); }

std::unique_ptr<Device> open_cuda(const DeviceOptions& options) {
  DeviceSurvey survey = survey_gpus(true);
  if (survey.devices.empty()) throw Error("cannot use cuda: " + survey.problem);
  check(cudaSetDevice(0), "open the GPU");
  return std::make_unique<CudaDevice>(std::move(survey), options);
}

}  // namespace
}  // namespace memgrid::gpu

extern "C" __attribute__((visibility("default")))
const memgrid::BackEnd memgrid_back_end{memgrid::kBackEndVersion, memgrid::gpu::survey_all, memgrid::gpu::open_cuda};
