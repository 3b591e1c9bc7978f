#include "sweep/planner/decisions.hpp"

#include <algorithm>

#include "experiment/selection.hpp"
#include "sweep/planner/seeds.hpp"
#include "sweep/planner/tuning.hpp"

namespace memgrid {

bool Decisions::are_final() const {
  return std::ranges::all_of(fates, [](Fate fate) { return fate == Fate::kRuledOut || fate == Fate::kWanted; });
}

Decisions decide(const Experiment& experiment, const Configurations& configurations, const OutcomeOf& outcome_of) {
  Decisions decisions{std::vector(experiment.rows.size(), Fate::kRuledOut)};
  const std::vector<TunedValue> values = tune(experiment, configurations, outcome_of, decisions);
  choose_seeds(experiment, configurations, values, outcome_of, decisions);
  return decisions;
}

Experiment wanted_part(Experiment experiment, const OutcomeOf& outcome_of) {
  if (!experiment.is_adaptive()) return experiment;
  const Configurations configurations(experiment);
  Decisions decisions = decide(experiment, configurations, outcome_of);

  std::vector<bool> wanted(experiment.rows.size());
  std::map<std::pair<size_t, int64_t>, std::string> ids;  // By configuration and seed.
  for (size_t i = 0; i < wanted.size(); ++i) {
    wanted[i] = decisions.fates[i] == Fate::kWanted;
    if (wanted[i]) ids[{configurations.of_row[i], experiment.rows[i].seed}] = experiment.rows[i].run_id;
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    Row& row = experiment.rows[i];
    if (row.purpose != Purpose::kCompare) continue;
    const size_t own = configurations.of_row[i];
    const auto baseline = row.variant == experiment.baseline ? own : configurations.all[own].baseline;
    if (baseline && ids.contains({*baseline, row.seed})) row.baseline_id = ids.at({*baseline, row.seed});
  }
  keep_marked_rows(experiment, wanted);
  experiment.decisions = std::move(decisions.reasons);
  experiment.notes.insert(experiment.notes.end(), configurations.notes.begin(), configurations.notes.end());
  return experiment;
}

}  // namespace memgrid
