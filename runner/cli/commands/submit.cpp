#include <fmt/format.h>

#include "cli/sweep_steps.hpp"
#include "support/text.hpp"
#include "sweep/documents.hpp"
#include "sweep/experiment_folder.hpp"
#include "sweep/forecast.hpp"
#include "sweep/run_lock.hpp"
#include "sweep/slurm_script.hpp"

namespace memgrid::submit_cli {

struct Cluster {
  DeviceKind device = DeviceKind::kCuda;
  int64_t most_tasks = 1001;  ///< Slurm's default.
  bool answers = false;
};

/// A dry run also works where there is no Slurm.
Cluster ask_cluster(const Arguments& arguments, const Slurm& slurm) {
  const std::string& request = arguments.text("device");
  if (request != "auto" && request != "cpu" && request != "cuda") {
    throw Error(fmt::format("--device must be auto, cpu or cuda, not '{}'", printable(request)));
  }
  Cluster cluster{.device = request == "cpu" ? DeviceKind::kCpu : DeviceKind::kCuda};
  try {
    cluster.most_tasks = slurm.most_array_tasks();
    if (request == "auto" && !slurm.partition_has_gpus()) {
      fmt::print(stderr, "Note: the runs will use the CPU, because Slurm lists no GPU in the job's partition.\n");
      cluster.device = DeviceKind::kCpu;
    }
    cluster.answers = true;
  } catch (const Error& error) {
    if (!arguments.has("dry-run")) throw Error(fmt::format("cannot reach Slurm: {}", error.what()));
    fmt::print(stderr, "Note: assuming an empty queue and Slurm's defaults ({}).\n", error.what());
  }
  return cluster;
}

int run(const Arguments& arguments) {
  Registry registry(arguments.plugin_folders());
  Experiment whole = load_experiment(arguments.operands()[0], arguments.texts("set"), registry);
  choose_experiment_folder(whole, Store(arguments.text("results")));
  const Experiment experiment = selected_part(whole, arguments);
  const Store store(fs::absolute(arguments.text("results")));
  const bool dry = arguments.has("dry-run");
  const Slurm slurm(experiment.options.section("slurm"));
  const Cluster cluster = ask_cluster(arguments, slurm);
  const std::vector<PlannedRun> runs = plan_runs(experiment, registry, cluster.device);
  print_notes(experiment, stderr);

  Submission submission{new_submission_folder(store, experiment.name), store.root(), cluster.device,
                        arguments.count("per-gpu", {1, 64}), arguments.has("rerun")};
  if (!dry) make_folders(store.root());
  const auto lock = dry ? nullptr : wait_for_lock(store.root() / ".submit.lock");
  // The queue is read first: a task that leaves it has recorded its runs.
  const std::set<std::string> queued = cluster.answers ? slurm.runs_in_queue(store) : std::set<std::string>();
  std::vector<std::string> ids;
  std::vector<const Run*> to_train;
  int64_t under_way = 0;
  int64_t host_bytes = 0;
  for (const size_t index : starting_order(experiment)) {
    const std::string& id = experiment.runs[index].id;
    const RunStatus status = store.status(id, registry);
    if (!needs_training(status, submission.rerun)) continue;
    if (queued.contains(id) || status.state == RunState::kRunning) {
      ++under_way;
      continue;
    }
    ids.push_back(id);
    to_train.push_back(&experiment.runs[index]);
    submission.keep[id] = runs[index].keep;
    host_bytes = std::max(host_bytes, demand_of(runs[index].plan, cluster.device).host_bytes);
  }
  const std::string rest = fmt::format("{} finished, {} already queued or running",
                                       std::ssize(runs) - std::ssize(ids) - under_way, under_way);
  if (ids.empty()) {
    fmt::print(dry ? stderr : stdout, "Nothing to submit: {}.\n", rest);
    if (dry) return 0;
    take_experiment_folder(whole, store);
    if (under_way == 0) fmt::print("\n{}", write_tables(whole, store));
    return 0;
  }

  require_causality(experiment, to_train, registry, cluster.device);
  submission.tasks = split_into_tasks(ids, submission.per_task, cluster.most_tasks);
  const BatchJob job = batch_job(submission, experiment, host_bytes);
  if (const std::set<std::string> ignored = slurm.overruled_variables(submission, job); !ignored.empty()) {
    const std::string names = fmt::format("{}", fmt::join(ignored, ", "));
    fmt::print(stderr, "Note: the job's own settings take the place of {}.\n", printable(names));
  }
  const std::string size =
      fmt::format("{} in {}", counted(std::ssize(ids), "run"), counted(std::ssize(submission.tasks), "task"));
  if (dry) {
    fmt::print("{}", job.script);
    fmt::print(stderr, "Would submit {}; {}.\n", size, rest);
    return 0;
  }
  take_experiment_folder(whole, store);
  save_snapshot(whole, submission.folder / kSubmittedExperiment);
  write_submission(submission);
  fmt::print("Submitted job {}: {}; {}.\n", slurm.submit(submission, job), size, rest);
  fmt::print("Its logs are in {}. 'memgrid status' follows it.\n", printable(submission.folder.string()));
  return 0;
}

}  // namespace memgrid::submit_cli

namespace memgrid {

Command submit_command() {
  return {.name = "submit",
          .summary = "Run an experiment as a Slurm job array",
          .operands = "FILE",
          .details =
              "The file's [slurm] section gives the partition, time and account, and any further flags and set-up\n"
              "lines. Runs that are done or already in the queue are left out, so the same command is safe to repeat.",
          .example = "memgrid submit experiments/quickstart.toml --set slurm.partition=gpu --set slurm.time=4:00:00",
          .flags = experiment_flags({device_flag(),
                                     {"per-gpu", "N", "the runs that share a task and its GPU", "2"},
                                     rerun_flag(),
                                     {"dry-run", "", "print the batch script, and submit and write nothing"}}),
          .run = submit_cli::run};
}

}  // namespace memgrid
