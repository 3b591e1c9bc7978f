// The launches of a whole step at the default size: what is fused, and what may run beside what.

#include <gmock/gmock.h>
#include <sys/mman.h>

#include "gpu/branches.hpp"
#include "train/step_graph.hpp"

namespace memgrid::gpu {
namespace {

using kernels::Launch;
using Names = std::multiset<std::string>;
using ::testing::Contains;
using ::testing::Not;

/// Gives out addresses with no memory behind them, and keeps what it is asked to compile.
class Recorder : public Device {
 public:
  DeviceKind kind() const override { return DeviceKind::kCuda; }
  DeviceSurvey describe() const override { return {}; }
  DeviceMemory allocate(int64_t bytes, Placement /*placement*/) override {
    void* start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return {static_cast<std::byte*>(start), [bytes](std::byte* memory) { munmap(memory, bytes); }};
  }
  void upload(std::byte* /*to*/, std::span<const std::byte> /*from*/) override {}
  void download(std::span<std::byte> /*to*/, const std::byte* /*from*/) override {}
  void wait() override {}
  std::unique_ptr<Executable> compile(std::span<const Launch> given) override {
    launches.assign(given.begin(), given.end());
    return nullptr;
  }

  std::vector<Launch> launches;
};

std::vector<Launch> launches_of_step(Settings::Map settings) {
  const Registry registry;
  settings.insert({{"data.path", "/made-up"}, {"budget.flops", 1e15}, {"memory.plugin", "engram"}});
  const RunSpec spec = resolve_run(registry, 1, settings);
  Model model = make_model(spec, registry, 8192, 0);
  StepGraph step(model, spec, registry, choose_execution(spec.settings, DeviceKind::kCuda));
  Recorder device;
  TensorStore store(device);
  const Program program(step.graph, step.outputs, store);
  return device.launches;
}

/// The ops of all that some launch of this op must wait for, on a GPU's usual branches.
Names awaited_by(const std::string& op, const std::vector<Launch>& launches) {
  const std::vector<Placing> placings = place_on_branches(launches, 8);
  std::set<size_t> awaited;
  Names names;
  for (size_t i = launches.size(); i-- > 0;) {
    if (awaited.contains(i)) names.insert(launches[i].op);
    if (!awaited.contains(i) && launches[i].op != op) continue;
    awaited.insert(placings[i].awaits.begin(), placings[i].awaits.end());
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (placings[earlier].branch == placings[i].branch) awaited.insert(earlier);
    }
  }
  return names;
}

TEST(GpuStep, HasNoPassOfItsOwnForRopesGradientOrAnActivationsCast) {
  const auto ops = [](bool fuse) {
    Names names;
    for (const Launch& launch : launches_of_step({{"train.fuse", fuse}})) names.insert(launch.op);
    return names;
  };
  constexpr int kWeights = 4 * 4 + 2;  // Four in each block, the memory's and the embedding.
  EXPECT_EQ(ops(true).count("cast"), kWeights);
  EXPECT_EQ(ops(true).count("rope gradient"), 0);
  EXPECT_GT(ops(false).count("cast"), kWeights);
  EXPECT_EQ(ops(false).count("rope gradient"), 4);
}

TEST(GpuStep, KnowsWhichOfMuonsProductsAreSymmetric) {
  const auto is_symmetric = [](const Launch& launch) {
    const auto* product = std::get_if<kernels::Matmul>(&launch.kernel);
    return product != nullptr && product->is_symmetric;
  };
  EXPECT_EQ(std::ranges::count_if(launches_of_step({}), is_symmetric), 3 * 5 * 2);  // Shapes, steps and two of three.
}

TEST(GpuStep, SortsRowsBesideTheForwardAndBackwardPasses) {
  const std::vector<Launch> launches = launches_of_step({});
  EXPECT_THAT(awaited_by("sort rows", launches), Not(Contains("product")));
  EXPECT_THAT(awaited_by("attention gradient", launches),
              ::testing::AllOf(Contains("product"), Not(Contains("sort rows"))));
}

TEST(GpuStep, MovesAHostTablesRowsBesideAllItsArithmetic) {
  for (const int64_t batch : {16, 128}) {  // The larger one's indices are no longer small blocks.
    const std::vector<Launch> launches = launches_of_step({{"memory.storage", "host"}, {"train.batch", batch}});
    for (const char* op : {"product", "sparse adamw", "descend"}) {
      EXPECT_THAT(awaited_by(op, launches),
                  ::testing::AllOf(Contains("take fetched rows"), Not(Contains("fetch next rows")),
                                   Not(Contains("write rows back"))))
          << op << ", batch " << batch;
    }
    EXPECT_THAT(awaited_by("fetch next rows", launches),
                ::testing::AllOf(Contains("write rows back"), Not(Contains("product"))));
  }
}

}  // namespace
}  // namespace memgrid::gpu
