#include "gpu/branches.hpp"

#include <gtest/gtest.h>

#include <bitset>
#include <random>

namespace memgrid::gpu {
namespace {

constexpr size_t kLaunches = 40;
constexpr size_t kBytes = 96;
using Launches = std::bitset<kLaunches>;
using Bytes = std::bitset<kBytes>;

struct RandomLaunches {
  std::array<std::byte, kBytes> memory{};
  std::vector<kernels::Launch> launches{kLaunches};
  std::array<Bytes, kLaunches> reads, writes;

  explicit RandomLaunches(int seed) {
    std::mt19937 random(seed);
    const auto add = [&](std::vector<std::span<const std::byte>>& spans, Bytes& bytes) {
      for (size_t count = random() % 3; count > 0; --count) {
        const size_t size = random() % (2 + seed % 9);
        const size_t first = random() % (kBytes - size);
        spans.emplace_back(&memory[first], size);
        for (size_t at = first; at < first + size; ++at) bytes.set(at);
      }
    };
    for (size_t i = 0; i < kLaunches; ++i) {
      add(launches[i].reads, reads[i]);
      add(launches[i].writes, writes[i]);
      launches[i].in_background = seed % 2 == 0 && random() % 4 == 0;
    }
  }

  /// What each launch must follow, directly or through others, worked out byte by byte.
  std::array<Launches, kLaunches> needed() const {
    std::array<Launches, kLaunches> before;
    for (size_t i = 0; i < kLaunches; ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (((writes[i] & (reads[j] | writes[j])) | (reads[i] & writes[j])).any()) (before[i] |= before[j]).set(j);
      }
    }
    return before;
  }
};

std::array<Launches, kLaunches> followed(const std::vector<Placing>& placings) {
  std::array<Launches, kLaunches> before;
  for (size_t i = 0; i < kLaunches; ++i) {
    for (size_t j = 0; j < i; ++j) {
      const bool is_awaited = std::count(placings[i].awaits.begin(), placings[i].awaits.end(), j) > 0;
      if (is_awaited || placings[j].branch == placings[i].branch) (before[i] |= before[j]).set(j);
    }
  }
  return before;
}

TEST(Branches, KeepEveryConflictInOrder) {
  for (int seed = 0; seed < 200; ++seed) {
    const RandomLaunches random(seed);
    const int branches = 1 + seed % 7;
    const std::vector<Placing> placings = place_on_branches(random.launches, branches);
    const auto needed = random.needed();
    const auto before = followed(placings);
    int used = 0;
    for (size_t i = 0; i < kLaunches; ++i) {
      ASSERT_EQ(needed[i] & before[i], needed[i]) << "seed " << seed;
      ASSERT_LE(placings[i].branch, std::min(used, branches + branches / 2 - 1));
      for (size_t j = 0; j < i && branches > 1; ++j) {
        if (placings[j].branch != placings[i].branch) continue;
        ASSERT_EQ(random.launches[j].in_background, random.launches[i].in_background);
      }
      used = std::max(used, placings[i].branch + 1);
      for (const size_t other : placings[i].awaits) ASSERT_NE(placings[other].branch, placings[i].branch);
    }
  }
}

TEST(Branches, AddNoOrderWhileOneIsFree) {
  for (int seed = 0; seed < 100; ++seed) {
    const RandomLaunches random(seed);
    ASSERT_EQ(followed(place_on_branches(random.launches, 2 * kLaunches)), random.needed()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace memgrid::gpu
