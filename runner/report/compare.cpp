#include <fmt/format.h>

#include <algorithm>

#include "report/stages.hpp"

namespace memgrid::report {
namespace {

using Baselines = std::map<Place, const Line*>;

bool agree_where_both_are(const Place& a, const Place& b) {
  return std::ranges::equal(a, b, [](int64_t i, int64_t j) { return i == j || i == kAbsent || j == kAbsent; });
}

std::vector<const Line*> matching_baselines(const Baselines& baselines, const Line& line) {
  if (const auto same = baselines.find(line.place); same != baselines.end()) return {same->second};
  std::vector<const Line*> matches;
  for (const auto& [place, baseline] : baselines) {
    const bool foreign_to_fixed = line.runs.empty() && baseline->validation != line.validation;
    if (!foreign_to_fixed && agree_where_both_are(place, line.place)) matches.push_back(baseline);
    if (matches.size() > 1) break;
  }
  return matches;
}

void pair_with(const Summary& summary, Line& line, const Line& baseline) {
  if (line.score && baseline.score && line.validation != baseline.validation) {
    line.flags.emplace_back("not compared: another validation set");
    return;
  }
  line.baseline_runs = baseline.runs;
  line.baseline_place = baseline.place;
  line.has_wild_baseline = has_wild_score(baseline);
  if (!line.score) return;
  std::vector<double> differences;
  int64_t first_stage = 0;
  for (const auto& [seed, record] : baseline.runs) {
    const std::optional<double> score = line.runs.empty() ? line.score->mean : score_at(line.runs, seed);
    if (!score || !record->score) continue;
    differences.push_back(*score - *record->score);
    first_stage += summary.is_first_stage(seed) ? 1 : 0;
  }
  line.difference = estimate(differences, first_stage);
  if (std::ssize(differences) < line.score->count) {
    line.flags.push_back(fmt::format("paired: {} of {}", differences.size(), line.score->count));
  }
}

void flag_conditions(Line& line) {
  for (const RunState state :
       {RunState::kFailed, RunState::kDiverged, RunState::kStale, RunState::kRunning, RunState::kQueued}) {
    const int64_t count = count_in_state(line.runs, state);
    if (count > 0) line.flags.push_back(fmt::format("{}: {}", memgrid::to_string(state), count));
  }
  if (line.difference && count_in_state(line.baseline_runs, RunState::kStale) > 0)
    line.flags.emplace_back("stale baseline");
  flag_doubts(line);
  if (line.result != nullptr && line.result->passes > 1)
    line.flags.push_back(fmt::format("passes: {:.2f}", line.result->passes));
}

void judge(const Options& options, std::vector<Line>& lines) {
  std::vector<Line*> tested;
  std::vector<double> p_values;
  for (Line& line : lines) {
    if (!line.difference) continue;
    line.verdict = Verdict::kOneSeed;
    if (!line.difference->p) continue;
    tested.push_back(&line);
    p_values.push_back(*line.difference->p);
  }
  const std::vector<double> adjusted = holm_adjusted(p_values);
  for (size_t i = 0; i < tested.size(); ++i) {
    Line& line = *tested[i];
    line.holm_p = adjusted[i];
    line.seeds_to_resolve = seeds_to_resolve(options.resolve, *line.difference->deviation);
    const bool resolved = (options.holm ? adjusted[i] : p_values[i]) < kSignificance;
    line.verdict = !resolved ? Verdict::kUnresolved : line.difference->mean < 0 ? Verdict::kBetter : Verdict::kWorse;
  }
}

}  // namespace

std::string_view to_string(Verdict verdict) {
  constexpr std::array kNames{"", "baseline", "one seed", "unresolved", "better", "worse"};
  return kNames.at(static_cast<size_t>(verdict));
}

void compare(const Summary& summary, std::vector<Line>& lines) {
  Baselines baselines;
  for (Line& line : lines) {
    if (line.variant != summary.options.baseline || line.runs.empty()) continue;
    line.verdict = Verdict::kBaseline;
    baselines[line.place] = &line;
  }
  for (Line& line : lines) {
    if (line.verdict != Verdict::kBaseline) {
      const std::vector<const Line*> matches = matching_baselines(baselines, line);
      if (matches.size() == 1) {
        pair_with(summary, line, *matches[0]);
      } else {
        line.flags.emplace_back(matches.empty() ? "no baseline here" : "not compared: several baselines");
      }
    }
    flag_conditions(line);
  }
  judge(summary.options, lines);
}

}  // namespace memgrid::report
