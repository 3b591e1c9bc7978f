#include "sweep/planning.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <set>
#include <thread>

#include "support/text.hpp"
#include "sweep/schedule/machine.hpp"
#include "train/budget.hpp"
#include "train/rate_schedule.hpp"

namespace memgrid {
namespace {

/// Runs with the same key have the same plan.
std::string plan_key(const Settings& settings) {
  static const std::set<std::string_view> kRates{"train.lr",       "train.schedule", "train.warmup",
                                                 "train.cooldown", "train.final_lr", "train.clip"};
  std::string key;
  for (const auto& [name, value] : settings.values()) {
    const bool of_group = name.starts_with("optim.") && (name.ends_with(".lr_scale") || name.ends_with(".decay"));
    if (of_group || kRates.contains(name)) continue;
    const auto* real = std::get_if<double>(&value);
    key += real != nullptr ? fmt::format("{}", *real) : plain_text(value);
    key += '\0';
  }
  return key;
}

struct Attempt {
  const Run* run = nullptr;
  RunPlan plan;
  std::string error;
};

void attempt_plan(Attempt& attempt, const Experiment& experiment, const Registry& registry, DeviceKind device) {
  const Run& run = *attempt.run;
  try {
    attempt.plan = plan_run(run.spec, registry, *run.corpus, device);
    return;
  } catch (const SettingError& error) {
    attempt.error = locate_error(experiment, run, error);
  } catch (const std::exception& error) {
    attempt.error = printable(experiment.file.string() + ": " + error.what());
  }
  if (experiment.variants.size() > 1 || !experiment.axes.empty()) {
    attempt.error += "\n    in the run " + printable(describe_row(experiment, experiment.rows[run.row]));
  }
}

void attempt_all(std::vector<Attempt>& attempts, const Experiment& experiment, const Registry& registry,
                 DeviceKind device) {
  constexpr size_t kPlansWorthAThread = 100;
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  const auto work = [&] {
    while (!failed) {
      const size_t index = next++;
      if (index >= attempts.size()) return;
      attempt_plan(attempts[index], experiment, registry, device);
      if (!attempts[index].error.empty()) failed = true;
    }
  };
  const size_t threads = std::min<size_t>(container_limits().cores, attempts.size() / kPlansWorthAThread);
  std::vector<std::jthread> helpers;
  for (size_t i = 1; i < threads; ++i) helpers.emplace_back(work);
  work();
}

void resolve_keep(const Experiment& experiment, std::vector<PlannedRun>& planned) {
  const std::string& keep = experiment.options.text("keep");
  int64_t room = kAutoKeepBytes;
  for (const size_t index : starting_order(experiment)) {
    PlannedRun& run = planned[index];
    const bool fits = run.plan.weights_bytes <= room || planned.size() == 1;
    run.keep = keep != "auto" ? keep : fits ? "weights" : "results";
    if (fits) room -= run.plan.weights_bytes;
  }
}

}  // namespace

std::vector<PlannedRun> plan_runs(const Experiment& experiment, const Registry& registry, DeviceKind device) {
  std::map<std::string, size_t> known;
  std::vector<Attempt> attempts;
  std::vector<size_t> attempt_of;
  const Run* previous = nullptr;
  for (const Run& run : experiment.runs) {
    if (previous != nullptr && previous->spec.settings == run.spec.settings) {
      attempt_of.push_back(attempt_of.back());
      continue;
    }
    previous = &run;
    const auto [place, is_new] = known.emplace(plan_key(run.spec.settings), attempts.size());
    if (is_new) attempts.push_back({&run});
    attempt_of.push_back(place->second);
  }
  attempt_all(attempts, experiment, registry, device);

  std::vector<PlannedRun> planned;
  for (size_t i = 0; i < experiment.runs.size(); ++i) {
    const Attempt& attempt = attempts[attempt_of[i]];
    if (!attempt.error.empty()) throw Error(attempt.error);
    planned.push_back({&experiment.runs[i], attempt.plan});
  }
  resolve_keep(experiment, planned);
  return planned;
}

std::vector<std::string> warmup_warnings(const Experiment& experiment, const std::vector<PlannedRun>& runs) {
  std::vector<const PlannedRun*> cut_short;
  for (const PlannedRun& planned : runs) {
    const Settings& settings = planned.run->spec.settings;
    const int64_t steps = planned.plan.steps;
    if (warmup_steps(settings, steps) + cooldown_steps(settings, steps) > steps && !awaits_timing(planned.run->spec)) {
      cut_short.push_back(&planned);
    }
  }
  if (cut_short.empty()) return {};
  const Run& run = *cut_short[0]->run;
  const int64_t steps = cut_short[0]->plan.steps;
  const int64_t cooldown = cooldown_steps(run.spec.settings, steps);
  return {printable(fmt::format(
      "Warning: the warm-up of {} steps is longer than the {} that {} has{}, so the rate never reaches train.lr.{} "
      "Lower train.warmup, or give it as a share such as 0.1.",
      with_commas(warmup_steps(run.spec.settings, steps)), with_commas(steps - cooldown),
      describe_row(experiment, experiment.rows[run.row]), cooldown > 0 ? " before its cool-down" : "",
      cut_short.size() > 1 ? fmt::format(" That holds for {} runs.", with_commas(std::ssize(cut_short))) : ""))};
}

std::vector<size_t> starting_order(const Experiment& experiment) {
  std::map<int64_t, size_t> seed_ranks;
  std::map<std::pair<int64_t, std::string_view>, size_t> turns;
  std::vector<std::pair<size_t, size_t>> ranks;
  for (const Run& run : experiment.runs) {
    const Row& row = experiment.rows[run.row];
    ranks.emplace_back(seed_ranks.emplace(row.seed, seed_ranks.size()).first->second, turns[{row.seed, row.variant}]++);
  }
  std::vector<size_t> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return ranks[index]; });
  return order;
}

void open_corpora(Experiment& experiment, const Registry& registry) {
  std::map<Settings::Map, std::shared_ptr<const Corpus>> corpora;
  for (Run& run : experiment.runs) {
    run.spec = resolve_run(registry, run.spec.seed, run.spec.settings.values());
    std::shared_ptr<const Corpus>& corpus = corpora[run.spec.settings.section("data").values()];
    if (corpus == nullptr) corpus = std::make_shared<Corpus>(open_corpus(registry, run.spec.settings));
    run.corpus = corpus;
  }
}

}  // namespace memgrid
