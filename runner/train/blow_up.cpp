#include "train/blow_up.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace memgrid {

// The first loss is that of the untrained model. The margins lie far beyond the noise of a batch.
std::string describe_blow_up(std::span<const double> losses, double score) {
  constexpr double kWorseThanUntrained = 1.1;
  constexpr double kSpike = 2;
  constexpr double kRelapseNats = 1;
  if (losses.empty()) return "";
  const double untrained = losses.front();
  if (score > kWorseThanUntrained * untrained) {
    return fmt::format("it blew up: it scores {:.3g} nats per token, and began at {:.3g}", score, untrained);
  }
  if (const auto peak = std::ranges::max_element(losses); *peak > kSpike * untrained) {
    return fmt::format("it blew up: its loss began at {:.3g}, and reached {:.3g} at step {}", untrained, *peak,
                       peak - losses.begin() + 1);
  }
  const size_t window = std::max<size_t>(10, losses.size() / 20);
  const auto mean_before = [&](size_t end) {
    const std::span part = losses.subspan(end - window, window);
    return std::accumulate(part.begin(), part.end(), 0.0) / static_cast<double>(window);
  };
  for (size_t end = losses.size(); end >= window; end -= window) {
    if (mean_before(losses.size()) <= mean_before(end) + kRelapseNats) continue;
    return fmt::format("it blew up: its loss was down to {:.3g} by step {}, and ended at {:.3g}", mean_before(end), end,
                       mean_before(losses.size()));
  }
  return "";
}

}  // namespace memgrid
