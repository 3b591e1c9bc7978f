#include "sweep/schedule/machine.hpp"

#include <gmock/gmock.h>

#include <random>

#include "testing/scratch.hpp"

namespace memgrid {
namespace {

constexpr int64_t kGb = 1'000'000'000;

Machine two_cards() {
  return {DeviceKind::kCuda, {{"big", "0", 80 * kGb}, {"small", "1", 16 * kGb}}, {8, 100 * kGb}, 2, 4};
}

std::pair<int64_t, int64_t> cpu_share(int64_t runs, int64_t jobs, int64_t threads, int64_t run_bytes = kGb) {
  const Machine machine = share_out({DeviceKind::kCpu, {{}}, {16, 64 * kGb}, 2, jobs, threads},
                                    std::vector<PlannedRun>(runs, {.plan = {.host_bytes = run_bytes}}));
  return {machine.jobs, machine.threads};
}

TEST(Machine, GivesCoresToRunsBeforeThreads) {
  EXPECT_THAT(cpu_share(200, 0, 0), ::testing::Pair(16, 1));
  EXPECT_THAT(cpu_share(4, 0, 0), ::testing::Pair(4, 4));
  EXPECT_THAT(cpu_share(1, 0, 0), ::testing::Pair(1, 16));
  EXPECT_THAT(cpu_share(200, 2, 0), ::testing::Pair(2, 8));
  EXPECT_THAT(cpu_share(200, 0, 4), ::testing::Pair(4, 4));
  EXPECT_THAT(cpu_share(200, 32, 0), ::testing::Pair(32, 1));
  EXPECT_THAT(cpu_share(200, 0, 0, 30 * kGb), ::testing::Pair(2, 8));
}

TEST(Machine, SpreadsRunsBeforeDoublingUp) {
  const Demand small{.device_bytes = kGb};
  EXPECT_EQ(place(two_cards(), {}, small), 0);
  EXPECT_EQ(place(two_cards(), {{0, small}}, small), 1);
  EXPECT_EQ(place(two_cards(), {{0, small}}, {.device_bytes = 20 * kGb}), 0);
  EXPECT_EQ(place(two_cards(), {{0, small}, {1, small}}, {.alone = true}), std::nullopt);
}

TEST(Machine, ARunThatIsSavingHoldsOnlyItsMemory) {
  const Machine card{DeviceKind::kCuda, {{"one", "0", 16 * kGb}}, {8, 100 * kGb}, 1, 1};
  const Demand small{.device_bytes = 4 * kGb};
  const Occupant saving{0, small, true};
  EXPECT_EQ(place(card, {{0, small}}, small), std::nullopt);
  EXPECT_EQ(place(card, {saving}, small), 0);
  EXPECT_EQ(place(card, {saving}, {.device_bytes = 13 * kGb}), std::nullopt);
  EXPECT_EQ(place(card, {saving}, {.alone = true}), std::nullopt);
  EXPECT_EQ(place(card, {saving, saving}, small), std::nullopt);
}

TEST(Machine, AnExclusiveCardTakesNoRunBesideOneThatIsSaving) {
  Machine machine = two_cards();
  machine.devices[0].is_exclusive = true;
  const Demand small{.device_bytes = kGb};
  EXPECT_EQ(share_out(machine, {}).jobs, 3);
  EXPECT_EQ(place(machine, {{0, small, true}, {1, small}}, small), 1);
  EXPECT_EQ(place(machine, {{0, small, true}}, {.device_bytes = 20 * kGb}), std::nullopt);
}

bool within_limits(const Machine& machine, const std::vector<Occupant>& running) {
  int64_t host = 0;
  for (const Occupant& run : running) {
    int64_t bytes = 0;
    int64_t sharing = 0;
    for (const Occupant& other : running) {
      bytes += other.device == run.device ? other.demand.device_bytes : 0;
      sharing += other.device == run.device ? 1 : 0;
    }
    if (bytes > machine.devices[run.device].memory_bytes || sharing > (run.demand.alone ? 1 : machine.per_gpu))
      return false;
    host += run.demand.host_bytes;
  }
  return host <= machine.limits.memory_bytes && std::ssize(running) <= machine.jobs;
}

TEST(Machine, PlacesARunExactlyWhenSomeCardHasRoom) {
  std::mt19937 random(1);
  const Machine machine = two_cards();
  std::vector<Occupant> running;
  for (int turn = 0; turn < 2000; ++turn) {
    if (!running.empty() && random() % 3 == 0) running.erase(running.begin() + random() % running.size());
    const Demand demand{int64_t(random() % 50) * kGb, int64_t(random() % 40) * kGb, 0, random() % 8 == 0};
    const auto fits_on = [&](size_t device) {
      std::vector<Occupant> with = running;
      with.push_back({device, demand});
      return within_limits(machine, with);
    };
    const auto device = place(machine, running, demand);
    ASSERT_EQ(device.has_value(), fits_on(0) || fits_on(1));
    if (!device) continue;
    ASSERT_TRUE(fits_on(*device));
    running.push_back({*device, demand});
  }
}

TEST(Machine, SaysWhatDoesNotFit) {
  EXPECT_EQ(misfit(two_cards(), {.device_bytes = 70 * kGb}), "");
  EXPECT_THAT(misfit(two_cards(), {.parameters = {.total = 10, .tables = 9}, .device_bytes = 90 * kGb}),
              ::testing::HasSubstr("memory.storage = \"host\""));
  EXPECT_THAT(misfit(two_cards(), {.host_bytes = 200 * kGb}), ::testing::HasSubstr("of host memory"));
}

std::pair<int64_t, int64_t> limits_with(const std::map<std::string, std::string>& files) {
  const testing::ScratchFolder root;
  for (const auto& [name, content] : files) {
    fs::create_directories((root / name).parent_path());
    write_file_atomically(root / name, content);
  }
  const Limits limits = within_cgroups({64, 100 * kGb}, root.path());
  return {limits.cores, limits.memory_bytes};
}

TEST(Machine, ReadsControlGroupsOfBothVersions) {
  EXPECT_THAT(limits_with({}), ::testing::Pair(64, 100 * kGb));
  EXPECT_THAT(limits_with({{"proc/self/cgroup", "0::/job/step\n"},
                           {"sys/fs/cgroup/job/cpu.max", "400000 100000\n"},
                           {"sys/fs/cgroup/job/memory.max", "max\n"},
                           {"sys/fs/cgroup/job/step/cpu.max", "max 100000\n"},
                           {"sys/fs/cgroup/job/step/memory.max", "8000000000\n"}}),
              ::testing::Pair(4, 8 * kGb));
  EXPECT_THAT(limits_with({{"proc/self/cgroup", "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n"},
                           {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
                           {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "20000\n"},
                           {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
              ::testing::Pair(1, 100 * kGb));
}

}  // namespace
}  // namespace memgrid
