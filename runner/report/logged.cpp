#include "report/logged.hpp"

#include <algorithm>
#include <numeric>

namespace memgrid::report {
namespace {

void add_seed(LoggedRange& range, const std::vector<float>& numbers) {
  range.count = std::ssize(numbers);
  ++range.seeds;
  const auto average_in = [&](double& mean, double x) { mean += (x - mean) / static_cast<double>(range.seeds); };
  average_in(range.least, std::ranges::min(numbers));
  average_in(range.mean, std::accumulate(numbers.begin(), numbers.end(), 0.0) / static_cast<double>(range.count));
  average_in(range.greatest, std::ranges::max(numbers));
}

}  // namespace

std::vector<LoggedRange> logged_ranges(const Summary& summary) {
  std::vector<LoggedRange> ranges;
  for (const Line& line : summary.lines) {
    std::map<std::string, LoggedRange> by_name;
    for (const auto& [seed, record] : line.runs) {
      if (!record->score || !record->status.result) continue;
      for (const auto& [name, numbers] : record->status.result->logged) {
        if (!numbers.empty()) add_seed(by_name.try_emplace(name, LoggedRange{&line, name}).first->second, numbers);
      }
    }
    for (const auto& [name, range] : by_name) ranges.push_back(range);
  }
  return ranges;
}

}  // namespace memgrid::report
