#include "train/benchmark.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <deque>

#include "graph/model_ops.hpp"
#include "graph/op.hpp"
#include "support/stopwatch.hpp"
#include "train/trainer.hpp"

namespace memgrid {
namespace {

constexpr int kRounds = 5;

double seconds_per_step(std::deque<Trainer>& trainers, int64_t steps) {
  const Stopwatch round;
  for (int64_t step = 0; step < steps; ++step) {
    for (Trainer& trainer : trainers) {
      if (trainer.should_collect()) trainer.collect();
      trainer.step();
    }
  }
  for (Trainer& trainer : trainers) trainer.collect();
  return round.seconds() / static_cast<double>(steps * std::ssize(trainers));
}

/// Each op at its quickest over several runs, which leaves out what other processes took.
std::vector<OpTiming> quickest(int runs, const std::function<std::vector<OpTiming>()>& run) {
  std::vector<OpTiming> best = run();
  while (--runs > 0) {
    const std::vector<OpTiming> again = run();
    for (size_t op = 0; op < best.size(); ++op) best[op].seconds = std::min(best[op].seconds, again[op].seconds);
  }
  return best;
}

}  // namespace

StepBenchmark benchmark_step(const RunSpec& spec, const Registry& registry, const Corpus& corpus,
                             std::span<const std::unique_ptr<Device>> devices, double seconds) {
  const Stopwatch starting;
  std::deque<Trainer> trainers;
  for (const auto& device : devices) trainers.emplace_back(spec, registry, corpus, *device).initialise();
  seconds_per_step(trainers, 1);
  Trainer& trainer = trainers.front();
  StepBenchmark benchmark{.plan = trainer.plan(), .start_seconds = starting.seconds()};

  const double turn = seconds_per_step(trainers, 1) * static_cast<double>(trainers.size());
  const auto steps = std::max<int64_t>(1, static_cast<int64_t>(seconds / kRounds / turn));
  std::vector<double> rounds(kRounds);
  for (double& round : rounds) round = seconds_per_step(trainers, steps);
  std::ranges::sort(rounds);
  benchmark.seconds_per_step = rounds[kRounds / 2];

  benchmark.ops = quickest(2, [&] { return trainer.timed_step(); });
  std::ranges::sort(benchmark.ops, std::greater(), &OpTiming::seconds);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  benchmark.peak_host_bytes = usage.ru_maxrss * 1024;
  return benchmark;
}

DeviceRates measure_rates(Device& device, Type compute) {
  const bool on_gpu = device.kind() == DeviceKind::kCuda;
  const int64_t side = on_gpu ? 8192 : 1536;
  Graph graph({.compute = compute});
  const Value square = graph.parameter("square", {side, side}, Role::kMatrix, Init::normal(1));
  const Values outputs{linear(square, square), filled(graph, {int64_t{on_gpu ? 256 : 32} << 20}, 1) * 2.0};
  TensorStore store(device);
  Program program(graph, outputs, store);
  store.initialise(1);
  const auto name_of = [](Value result) { return made_by<Op>(result)->op->name(); };
  DeviceRates rates;
  for (const OpTiming& op : quickest(kRounds, [&] { return program.run_timed(); })) {
    if (op.op == name_of(outputs[0])) rates.multiply_adds_per_second = op.multiply_adds / op.seconds;
    if (op.op == name_of(outputs[1])) rates.bytes_per_second = op.bytes / op.seconds;
  }
  return rates;
}

}  // namespace memgrid
