#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/gpu_steps.hpp"
#include "cli/sweep_steps.hpp"
#include "loader/devices.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "sweep/documents.hpp"
#include "sweep/experiment_folder.hpp"
#include "sweep/forecast.hpp"
#include "sweep/selection.hpp"

namespace memgrid::run_cli {

/// Keeps one seed of each configuration.
void keep_distinct_configurations(Experiment& experiment) {
  std::set<Settings::Map> seen;
  std::vector<std::string> ids;
  for (const Run& run : experiment.runs) {
    if (seen.insert(run.spec.settings.values()).second) ids.push_back(run.id);
  }
  keep_runs(experiment, ids);
}

int smoke(Sweep sweep) {
  const int64_t count = std::ssize(sweep.runs);
  fmt::print("Taking a few steps of {}, and recording nothing.\n", counted(count, "configuration"));
  sweep.smoke = true;
  sweep.store = Store(make_temporary_folder("memgrid-smoke"));
  const StopSignals signals;
  const SweepEnd end = supervise(sweep, signals);
  if (end.failed > 0) {
    fmt::print(stderr, "memgrid: {} of {} failed\n", end.failed, counted(count, "configuration"));
    return kExitRunsFailed;  // The folder stays, for its logs.
  }
  fs::remove_all(sweep.store.root());
  if (signals.received() != 0) return 128 + signals.received();
  if (end.kind != SweepEnd::Kind::kFinished) throw Error(end.cause);
  fmt::print("Every configuration trains.\n");
  return 0;
}

void announce(const Sweep& sweep, const std::vector<RunStatus>& statuses) {
  const int64_t left = std::ranges::count_if(statuses, [&](const auto& s) { return needs_training(s, sweep.rerun); });
  fmt::print("{}: {}, {} to train{}.\n", printable(sweep.experiment.name), counted(std::ssize(statuses), "run"),
             with_commas(left), left > 0 ? "; " + describe_sharing(sweep.machine, left) : "");
  const Forecast cost = forecast(sweep.runs, statuses, sweep.machine, sweep.store);
  for (const std::string& line : disk_warnings(sweep.experiment, cost)) fmt::print("{}\n", line);
}

int run(const Arguments& arguments) {
  Registry registry(arguments.plugin_folders());
  Experiment whole = load_experiment(arguments.operands()[0], arguments.texts("set"), registry);
  choose_experiment_folder(whole, Store(arguments.text("results")));
  Experiment experiment = selected_part(whole, arguments);
  if (arguments.has("smoke")) keep_distinct_configurations(experiment);
  const DeviceChoice device = choose_device(arguments.text("device"));
  if (arguments.has("mps") && device.kind != DeviceKind::kCuda) throw Error("--mps needs a GPU");
  const std::vector<PlannedRun> runs = plan_runs(experiment, registry, device.kind);
  Sweep sweep{experiment,
              runs,
              registry,
              Store(arguments.text("results")),
              share_out(machine_of(device.kind, device.devices, arguments), runs),
              arguments.has("rerun")};
  const std::vector<RunStatus> statuses = statuses_of(experiment, sweep.store, registry);
  std::vector<const Run*> to_train;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!arguments.has("smoke") && !needs_training(statuses[i], sweep.rerun)) continue;
    check_fits(sweep.machine, experiment, runs[i]);
    to_train.push_back(&experiment.runs[i]);
  }
  sweep.causality = require_causality(experiment, to_train, registry, device.kind);

  fmt::print("Device: {}.\n", printable(device.reason));
  print_notes(experiment, stdout);
  for (const std::string& line : warmup_warnings(experiment, runs)) fmt::print("{}\n", line);
  const bool needs_gpus = device.kind == DeviceKind::kCuda && !to_train.empty();
  const std::unique_ptr<MpsDaemon> daemon = needs_gpus ? prepare_gpus(sweep, arguments) : nullptr;
  if (arguments.has("smoke")) return smoke(sweep);
  announce(sweep, statuses);
  const StopSignals signals;
  SweepEnd end;
  try {
    take_experiment_folder(whole, sweep.store);
    end = supervise(sweep, signals);
  } catch (const DiskFull& error) {
    end = {SweepEnd::Kind::kDiskFull, error.what()};
  }
  return conclude(whole, sweep, end, signals.received());
}

}  // namespace memgrid::run_cli

namespace memgrid {

Command run_command() {
  return {
      .name = "run",
      .summary = "Train the runs of an experiment that are not yet done",
      .operands = "FILE",
      .details =
          "Each run has its own process. Ctrl-C saves checkpoints, and the same command takes up from there.\n"
          "The exit code is 0 when every run has a score, 1 for bad input, 2 when a run failed or diverged,\n"
          "and 3 when the disk is full.",
      .example = "memgrid run experiments/quickstart.toml --set seeds=[1,2,3]",
      .flags = experiment_flags({device_flag(),
                                 per_gpu_flag(),
                                 jobs_flag(),
                                 threads_flag(),
                                 rerun_flag(),
                                 {"smoke", "", "take a few steps of each configuration, and record nothing"},
                                 {"mps", "", "let a GPU's runs overlap through a private MPS daemon, even if slower"}}),
      .run = run_cli::run};
}

}  // namespace memgrid
