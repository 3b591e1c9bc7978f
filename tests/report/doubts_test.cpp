#include <gmock/gmock.h>

#include "simulated.hpp"

namespace memgrid {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

testing::SimulatedSweep noisy_sweep(int64_t seeds, uint64_t key = 1) {
  std::mt19937_64 random(key);
  std::normal_distribution noise(1.0, 0.002);
  return {{"none", "a", "b"}, {}, seeds, [&](const Row&) { return noise(random); }};
}

std::string pooled_note(const report::Summary& summary) {
  const auto note = std::ranges::find_if(summary.notes, [](const auto& text) { return text.starts_with("Paired"); });
  return note == summary.notes.end() ? "" : note->substr(0, note->find(','));
}

TEST(Doubts, AWildScoreIsFlaggedAndLeftOutOfThePooledSpread) {
  for (const int64_t seeds : {2, 3, 8}) {
    testing::SimulatedSweep sweep = noisy_sweep(seeds);
    sweep.end_as("b", RunState::kQueued);
    const std::string without_b = pooled_note(sweep.summary());
    for (const char* blow_up : {"", "it blew up"}) {
      sweep = noisy_sweep(seeds);
      sweep.change("b seed=2", [&](RunStatus& status) {
        status.result->nats_per_byte = 1.1;
        status.result->blow_up = blow_up;
      });
      const report::Summary summary = sweep.summary();
      EXPECT_THAT(summary.lines[1].flags, IsEmpty());
      EXPECT_THAT(summary.lines[2].flags, ElementsAre(*blow_up == 0 ? "outlier: seed 2" : "blew up: 1"));
      EXPECT_EQ(pooled_note(summary), without_b);
      EXPECT_THAT(sweep.summary({.baseline = "b"}).lines[0].flags, ElementsAre("outlier in the baseline"));
    }
  }
}

TEST(Doubts, OrdinaryNoiseIsNeverFlagged) {
  for (uint64_t key = 0; key < 200; ++key) {
    const testing::SimulatedSweep sweep = noisy_sweep(2 + key % 4, key);
    EXPECT_THAT(sweep.summary().warnings, IsEmpty());
  }
}

TEST(Doubts, AMixOfWhatDecidesTheBitsIsFlaggedAndAMereRebuildIsNoted) {
  const std::vector<std::pair<std::string, std::function<void(RunResult&)>>> changes{
      {"thread counts", [](RunResult& result) { result.threads = 2; }},
      {"numerics versions", [](RunResult& result) { ++result.numerics; }},
      {"back-end modules", [](RunResult& result) { result.module = "cpu"; }},
      {"back ends", [](RunResult& result) { result.versions["vectors"] = "sse2"; }},
      {"", [](RunResult& result) {
         result.build_hash = "later";
         result.versions["memgrid"] = "9.0.0";
       }}};
  for (const auto& change : changes) {
    testing::SimulatedSweep sweep = noisy_sweep(3);
    sweep.change("", [](RunStatus& status) {
      status.result->threads = 1;
      status.result->module = "cpu-avx2";
      status.result->build_hash = "first";
    });
    sweep.change("b seed=1", [&](RunStatus& status) { change.second(*status.result); });
    const report::Summary summary = sweep.summary();
    EXPECT_THAT(summary.lines[1].flags, IsEmpty());
    if (change.first.empty()) {
      EXPECT_THAT(summary.warnings, IsEmpty());
      EXPECT_THAT(summary.notes, Contains(HasSubstr("2 builds")));
    } else {
      EXPECT_THAT(summary.lines[2].flags, ElementsAre("mixed " + change.first));
      EXPECT_THAT(summary.warnings, ElementsAre(HasSubstr(change.first)));
    }
  }
}

TEST(Doubts, AGpusKernelsCountAndItsSchedulingDoesNot) {
  for (const std::string choice : {"attention", "head", "cublas", "branches", "driver"}) {
    testing::SimulatedSweep sweep = noisy_sweep(3);
    sweep.change("", [](RunStatus& status) { status.result->device = "cuda"; });
    sweep.change("b seed=1", [&](RunStatus& status) { status.result->versions[choice] = "another"; });
    EXPECT_EQ(sweep.summary().lines[2].flags.empty(), choice == "branches" || choice == "driver") << choice;
  }
}

}  // namespace
}  // namespace memgrid
