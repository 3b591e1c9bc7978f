#include "sweep/preparation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "sweep/agenda.hpp"
#include "sweep/timings.hpp"

namespace memgrid {

void use_recorded_timings(Experiment& experiment, const Store& store, const Registry& registry, DeviceKind device,
                          const std::string& device_name) {
  std::set<std::string> setups;
  bool is_foreign = false;
  for (const StepTiming& timing : apply_timings(experiment, store, registry, device)) {
    setups.insert(timing.device_name + (timing.threads > 0 ? fmt::format(" (threads: {})", timing.threads) : ""));
    is_foreign = is_foreign || (!device_name.empty() && timing.device_name != device_name);
  }
  if (setups.empty()) return;
  experiment.notes.push_back(
      fmt::format("the budgets of time go by steps that were timed on {}{}", fmt::join(setups, " and "),
                  is_foreign || setups.size() > 1 ? "; another --results has them timed afresh" : ""));
}

Machine share_among_first(const Machine& machine, const Experiment& whole, const std::vector<PlannedRun>& runs) {
  std::set<std::string> first_ids;
  if (whole.is_adaptive()) {
    for (const Run& run : first_round(whole).runs) first_ids.insert(run.id);
  }
  std::set<std::string> trunks;
  std::vector<PlannedRun> first;
  std::ranges::copy_if(runs, std::back_inserter(first), [&](const PlannedRun& run) {
    if (whole.is_adaptive() && !first_ids.contains(run.run->id)) return false;
    return run.trunk.id.empty() || trunks.insert(run.trunk.id).second;
  });
  return share_out(machine, first.empty() ? runs : first);
}

std::vector<const Run*> refuse_peeking(CausalityGate& gate, const Experiment& experiment,
                                       const std::vector<const Run*>& runs, const Registry& registry,
                                       DeviceKind device) {
  gate.check(experiment, runs, registry, device);
  std::set<const CausalityGate::Refusal*> seen;
  std::vector<const Run*> crashed;
  for (const Run* run : runs) {
    const CausalityGate::Refusal* refusal = gate.refusal(experiment, *run, registry, device);
    if (refusal == nullptr || !seen.insert(refusal).second) continue;
    if (refusal->is_verdict) throw Error(refusal->cause);
    crashed.push_back(run);
  }
  return crashed;
}

}  // namespace memgrid
