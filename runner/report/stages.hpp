#pragma once

#include "report/summary.hpp"

/// The steps of summarise(), in their order.
namespace memgrid::report {

/// Fills in each line's far_seeds.
void find_far_seeds(std::vector<Line>& lines);

/// Keeps each variant's best line along the axes of --best-over.
void choose_best(Summary& summary);

/// Pairs the lines with their baselines, and gives each its difference, verdict and flags.
void compare(const Summary& summary, std::vector<Line>& lines);

void fit_compute(Summary& summary);
void fit_table_size(Summary& summary);

/// The warnings and notes, which cover the whole experiment, whatever the filter.
void annotate(Summary& summary);

/// Applies --where and --sort.
void select_lines(Summary& summary);

/// The parts of compare() and annotate() that tell of wild scores and of mixed conditions.
void flag_doubts(Line& line);
void warn_of_doubts(Summary& summary);
bool has_blown_up(const ScoredRun& record);
/// Whether one of its runs blew up, or lies far from the others.
bool has_wild_score(const Line& line);

/// The score of a seed, if it has one.
std::optional<double> score_at(const RunsBySeed& runs, int64_t seed);
/// The seeds that every one of the lines has scored.
std::vector<int64_t> common_seeds(const std::vector<const Line*>& lines);
double mean_score(const Line& line, const std::vector<int64_t>& seeds);
int64_t count_in_state(const RunsBySeed& runs, RunState state);

}  // namespace memgrid::report
