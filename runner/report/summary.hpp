#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "report/grid.hpp"
#include "report/statistics.hpp"
#include "store/store.hpp"

namespace memgrid::report {

/// A score that no seed changes, such as the count model's.
struct FixedScore {
  std::string name;
  std::string validation_fingerprint;
  double nats_per_token = 0;
  std::optional<double> nats_per_byte;
};

struct Options {
  std::string baseline;                ///< Empty for the experiment's own.
  std::vector<std::string> best_over;  ///< Axes.
  std::vector<std::string> where;      ///< Conditions on columns, such as "difference<0".
  std::vector<std::string> sort;       ///< Columns, each with an optional ":desc".
  bool holm = false;
  double resolve = 0.001;  ///< The difference for which to count the seeds needed.
  std::vector<FixedScore> fixed_scores;
  const Registry* registry = nullptr;  ///< For the ranges of the plugins' options.
};

struct ScoredRun {
  const Run* run = nullptr;
  RunStatus status;
  std::optional<double> score;
  bool is_search = false;  ///< It may then diverge or blow up, and spoils no row.
};

using RunsBySeed = std::map<int64_t, const ScoredRun*>;

enum class Verdict { kNone, kBaseline, kOneSeed, kUnresolved, kBetter, kWorse };
std::string_view to_string(Verdict verdict);

/// How many times a line's compute the baseline needs to match it.
struct ComputeGain {
  std::optional<double> factor;  ///< None where the baseline's fit never gets there.
  std::optional<Interval> interval;
  int64_t seeds = 0;
  bool extrapolated = false;
};

/// One variant at one point of the grid, over its seeds: a row of the table.
struct Line {
  std::string variant;
  Place point;
  Place place;  ///< The point without a tuned axis and those of --best-over. Lines are matched and grouped by it.
  RunsBySeed runs;
  const RunResult* result = nullptr;  ///< Of any one scored seed, for what the seed does not change.
  std::string validation;             ///< The fingerprint; empty until a run is scored.
  std::optional<Estimate> score;
  double seconds = 0;              ///< The mean.
  std::vector<int64_t> far_seeds;  ///< Those that lie far from the others.

  RunsBySeed baseline_runs;  ///< Empty where there is nothing to compare with.
  std::optional<Place> baseline_place;
  bool has_wild_baseline = false;
  std::optional<Estimate> difference;
  std::optional<double> holm_p;
  std::optional<int64_t> seeds_to_resolve;
  Verdict verdict = Verdict::kNone;
  std::optional<ComputeGain> gain;
  std::vector<std::string> flags;
};

/// The lines of one variant along one axis, with their mean scores over the seeds that all of them have.
struct Trend {
  std::string variant;
  Place place;
  size_t axis = 0;
  std::string validation;
  std::vector<Observation> means;  ///< By FLOPs, or by table parameters.
  int64_t seeds = 0;
};

struct ComputeFit {
  Trend trend;
  std::optional<PowerLaw> law;
  double residual = 0;  ///< The root mean square.
};

struct SizeFit {
  Trend trend;
  StraightLine line;  ///< Against the base-2 logarithm.
  Estimate slope;
};

/// All that a report says. It points into its experiment, which must outlive it.
struct Summary {
  const Experiment& experiment;
  Options options;  ///< With the baseline filled in.
  Grid grid;
  std::unique_ptr<const std::vector<ScoredRun>> runs;
  bool per_byte = true;                  ///< Else scores are in nats per token.
  std::vector<std::string> validations;  ///< The fingerprints met.
  std::vector<Line> lines;               ///< As shown: chosen, filtered and sorted.
  std::vector<Line> all_points;          ///< Filtered, but not narrowed by --best-over.
  std::vector<Line> searched;            ///< The values that a tuned axis was tried at, each with its one seed.
  std::vector<ComputeFit> compute_fits;
  std::vector<SizeFit> size_fits;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;

  std::string unit() const { return per_byte ? "nats per byte" : "nats per token"; }
  /// "table memory.rows=65536".
  std::string label(const std::string& variant, const Place& place) const;
  std::string label(const Line& line) const { return label(line.variant, line.point); }
  /// Whether the seed is one of those whose spread has decided how many there are.
  bool is_first_stage(int64_t seed) const { return experiment.seed_rule && seed <= experiment.seed_rule->least; }
  /// Counted from 1.
  int64_t validation_number(const std::string& fingerprint) const;
};

/// `statuses` follows `experiment.runs`. Throws an Error on an option that does not suit the experiment.
Summary summarise(const Experiment& experiment, std::vector<RunStatus> statuses, Options options);

}  // namespace memgrid::report
