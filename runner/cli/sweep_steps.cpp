#include "cli/sweep_steps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/report.hpp"
#include "support/text.hpp"
#include "sweep/agenda.hpp"
#include "sweep/documents.hpp"
#include "sweep/forecast.hpp"
#include "sweep/overview.hpp"
#include "sweep/run_lock.hpp"
#include "sweep/runs_csv.hpp"
#include "sweep/selection.hpp"
#include "sweep/timings.hpp"

namespace memgrid {
namespace {

/// Unlike fmt::print it does not throw, so the exit code survives a log on a full disk.
void say(std::FILE* stream, const std::string& text) { std::fputs(text.c_str(), stream); }

int explain_early_end(const SweepEnd& end, int signal) {
  const std::string cause = printable(end.cause);
  switch (end.kind) {
    case SweepEnd::Kind::kInterrupted:
      say(stderr,
          fmt::format("memgrid: stopped by a signal ({}). The same command takes up where it left off.\n", cause));
      return 128 + signal;
    case SweepEnd::Kind::kDiskFull:
      say(stderr, fmt::format("memgrid: stopped because the disk is full: {}\nFinished runs are whole. Make room, or "
                              "keep less (--set keep=results), and give the same command again.\n",
                              cause));
      return kExitDiskFull;
    default:
      say(stderr, fmt::format("memgrid: stopped because the first {} runs all failed in the same way: {}\n", end.failed,
                              cause));
      return kExitRunsFailed;
  }
}

/// The plugins as they are on disk now, which tell what has become stale in the night.
Registry as_built_now(const Experiment& experiment) {
  std::vector<fs::path> folders = experiment.plugin_folders;
  std::erase_if(folders, [](const fs::path& folder) { return !fs::is_directory(folder); });
  return Registry(folders);
}

/// A search is meant to find the values that diverge, unless all do.
int64_t count_harmful_divergences(const Experiment& experiment, const std::vector<RunStatus>& statuses) {
  const bool search_failed = std::ranges::count(experiment.decisions, Decision::Kind::kImpossible, &Decision::kind) > 0;
  int64_t count = 0;
  for (size_t i = 0; i < statuses.size(); ++i) {
    const bool matters = search_failed || experiment.rows[experiment.runs[i].row].purpose == Purpose::kCompare;
    count += matters && statuses[i].state == RunState::kDiverged ? 1 : 0;
  }
  return count;
}

}  // namespace

std::vector<Flag> experiment_flags(const std::vector<Flag>& own) {
  std::vector<Flag> flags{
      results_flag(),
      set_flag(),
      {"only", "KEY=VALUE", "take only the runs with this variant, seed, id or setting; may be repeated", "", true},
      {"skip", "KEY=VALUE", "leave out the runs with this variant, seed, id or setting; may be repeated", "", true}};
  flags.insert(flags.end(), own.begin(), own.end());
  return flags;
}

Flag per_gpu_flag() {
  return {"per-gpu", "N", "the runs that share a GPU (default: 1 or 2, whichever was faster on it)"};
}
Flag jobs_flag() { return {"jobs", "N", "the most runs at a time (default: as the cores or GPUs allow)"}; }
Flag threads_flag() { return {"threads", "N", "the threads of a CPU run (default: its share of the cores)"}; }
Flag rerun_flag() { return {"rerun", "", "train again the runs whose plugins have been rebuilt"}; }

Experiment selected_part(Experiment experiment, const Arguments& arguments) {
  select_rows(experiment, arguments.texts("only"), arguments.texts("skip"));
  return experiment;
}

void print_notes(const Experiment& experiment, std::FILE* stream) {
  for (const std::string& note : experiment.notes) fmt::print(stream, "Note: {}.\n", printable(note));
}

std::string decision_lines(const Experiment& experiment) {
  std::string lines;
  for (const Decision& decision : experiment.decisions) {
    lines += printable(fmt::format("{}: {}.", decision.subject, decision.text)) + '\n';
  }
  return lines;
}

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

CausalityGate require_causality(const Experiment& experiment, const std::vector<const Run*>& runs,
                                const Registry& registry, DeviceKind device) {
  CausalityGate gate;
  gate.check(experiment, runs, registry, device);
  std::set<const CausalityGate::Refusal*> told;
  for (const Run* run : runs) {
    const CausalityGate::Refusal* refusal = gate.refusal(experiment, *run, registry, device);
    if (refusal == nullptr || !told.insert(refusal).second) continue;
    if (refusal->is_verdict) throw Error(refusal->cause);
    fmt::print(stderr, "Warning: the memory of {} crashed or hung in the causality check, so it cannot train.\n",
               printable(describe_row(experiment, experiment.rows[run->row])));
  }
  return gate;
}

Machine machine_of(DeviceKind kind, std::vector<DeviceInfo> devices, const Arguments& arguments) {
  const auto chosen = [&](const char* flag) { return arguments.has(flag) ? arguments.count(flag, {1, 4096}) : 0; };
  return {kind,
          std::move(devices),
          container_limits(),
          arguments.has("per-gpu") ? arguments.count("per-gpu", {1, 64}) : Machine().per_gpu,
          chosen("jobs"),
          chosen("threads")};
}

std::string counted(int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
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

std::string describe_sharing(const Machine& machine, int64_t runs) {
  const std::string at_once = counted(std::min(machine.jobs, runs), "run") + " at a time";
  if (machine.kind == DeviceKind::kCpu)
    return fmt::format("{}, with {} each", at_once, counted(machine.threads, "thread"));
  return fmt::format("{}, up to {} on a GPU", at_once, machine.per_gpu);
}

std::string write_tables(const Experiment& whole, const Store& store) {
  const Registry registry = as_built_now(whole);
  const fs::path folder = store.experiment_folder(whole.name);
  make_folders(folder);
  // Otherwise a table read earlier could be written later.
  const auto lock = wait_for_lock(folder / ".lock");
  const Experiment experiment = decided_part(whole, store, registry);
  write_file_atomically(folder / "runs.csv", runs_csv(experiment, statuses_of(experiment, store, registry)));
  return write_report(experiment, store, registry);
}

int conclude(const Experiment& whole, const Sweep& sweep, const SweepEnd& end, int signal) {
  const bool finished = end.kind == SweepEnd::Kind::kFinished || end.kind == SweepEnd::Kind::kDeadline;
  try {
    const std::string table = write_tables(whole, sweep.store);
    if (finished) say(stdout, '\n' + table);
  } catch (const DiskFull& error) {
    if (finished) return explain_early_end({SweepEnd::Kind::kDiskFull, error.what()}, 0);
  }
  const Registry registry = as_built_now(whole);
  const Experiment taken =
      whole.is_adaptive() ? decided_selection(whole, sweep.experiment, sweep.store, registry) : sweep.experiment;
  const auto statuses = statuses_of(taken, sweep.store, registry);
  const auto count = [&](RunState state) { return std::ranges::count(statuses, state, &RunStatus::state); };
  say(stdout, fmt::format("Runs: {}.{}\n", count_states(statuses),
                          std::ranges::any_of(statuses, &RunStatus::outdated)
                              ? " --rerun trains again those whose plugins have been rebuilt."
                              : ""));
  if (!finished) return explain_early_end(end, signal);
  const int64_t unscored = std::max(end.failed, count(RunState::kFailed)) + count_harmful_divergences(taken, statuses);
  if (end.kind == SweepEnd::Kind::kDeadline) {
    say(stdout, "Stopped at the deadline. The same command takes up where it left off.\n");
  } else if (const int64_t deleted = count(RunState::kQueued); unscored == 0 && deleted > 0) {
    say(stderr, fmt::format("memgrid: the result of {} was deleted meanwhile; give the same command again\n",
                            counted(deleted, "run")));
    return kExitRunsFailed;
  }
  if (unscored == 0) return 0;
  say(stderr,
      fmt::format("memgrid: {} failed or diverged; 'memgrid status' gives the causes\n", counted(unscored, "run")));
  return kExitRunsFailed;
}

}  // namespace memgrid
