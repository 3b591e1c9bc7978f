#include "sweep/planner/deadline_order.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "sweep/planner/configurations.hpp"

namespace memgrid {
namespace {

/// For each configuration, the place of the first comparison that needs it.
std::vector<size_t> comparison_places(const Configurations& configurations, const std::vector<double>& flops_left) {
  const std::vector<Configuration>& all = configurations.all;
  std::vector<size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::pair(!all[i].baseline, flops_left[i] + (all[i].baseline ? flops_left[*all[i].baseline] : 0));
  });
  std::vector<size_t> places(all.size(), all.size());
  for (size_t place = 0; place < order.size(); ++place) {
    for (const size_t side : {order[place], all[order[place]].baseline.value_or(order[place])}) {
      places[side] = std::min(places[side], place);
    }
  }
  for (const std::vector<size_t>& budgets : configurations.searches) {
    for (size_t i = budgets.size() - 1; i > 0; --i) {
      places[budgets[i - 1]] = std::min(places[budgets[i - 1]], places[budgets[i]]);
    }
  }
  return places;
}

}  // namespace

RunIndices deadline_order(const Experiment& experiment, const std::vector<PlannedRun>& runs,
                          const std::function<bool(const PlannedRun&)>& to_train) {
  const Configurations configurations(experiment);
  const auto index_of = index_by_id(runs);
  const auto is_added_seed = [&](const Row& row) {
    return experiment.seed_rule && row.purpose == Purpose::kCompare && row.seed > experiment.seed_rule->least;
  };
  std::vector<double> flops_left(configurations.all.size());
  for (size_t i = 0; i < experiment.rows.size(); ++i) {
    const PlannedRun& run = runs[index_of.at(experiment.rows[i].run_id)];
    if (!is_added_seed(experiment.rows[i]) && to_train(run)) flops_left[configurations.of_row[i]] += run.flops();
  }
  const std::vector<size_t> places = comparison_places(configurations, flops_left);

  using Rank = std::tuple<bool, size_t, bool, int64_t>;
  std::vector<Rank> ranks(runs.size(), {true, places.size(), true, 0});
  for (size_t i = 0; i < experiment.rows.size(); ++i) {
    const Row& row = experiment.rows[i];
    Rank& rank = ranks[index_of.at(row.run_id)];
    rank = std::min(rank,
                    {is_added_seed(row), places[configurations.of_row[i]], row.purpose == Purpose::kCompare, row.seed});
  }
  RunIndices order(runs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return ranks[i]; });
  return order;
}

}  // namespace memgrid
