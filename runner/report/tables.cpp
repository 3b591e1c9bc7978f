#include "report/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numbers>
#include <set>

#include "report/logged.hpp"
#include "support/text.hpp"

namespace memgrid::report {
namespace {

using Cell = plot::Page::Cell;
using Cells = std::vector<Cell>;

Cell figure(std::string_view format, std::optional<double> value) {
  return value ? Cell{fmt::format(fmt::runtime(format), *value)} : Cell{};
}

Cell ordered(std::string text, double order) { return {std::move(text), fmt::format("{}", order)}; }

Cell interval_cell(std::string_view format, const std::optional<Interval>& interval) {
  if (!interval) return {};
  return ordered(figure(format, interval->low).text + " to " + figure(format, interval->high).text, interval->low);
}

void append(Cells& row, const Cells& more) { row.insert(row.end(), more.begin(), more.end()); }

Cells place_header(const Summary& summary, const std::vector<std::string>& then) {
  Cells header{{"variant"}};
  for (const GridAxis& axis : summary.grid.axes) header.push_back({axis.key});
  for (const std::string& name : then) header.push_back({name});
  return header;
}

Cells place_cells(const Summary& summary, const std::string& variant, const Place& place) {
  Cells cells{{variant}};
  for (size_t i = 0; i < place.size(); ++i) {
    cells.push_back({place[i] == kAbsent ? "" : plain_text(summary.grid.axes[i].values[place[i]])});
  }
  return cells;
}

Table without_empty_columns(Table table) {
  for (size_t column = table.rows[0].size(); column-- > 1;) {
    const auto blank = [&](const Cells& row) { return row[column].text.empty(); };
    if (!std::all_of(table.rows.begin() + 1, table.rows.end(), blank)) continue;
    for (Cells& row : table.rows) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
  }
  return table;
}

Cells score_cells(const Summary& summary, const Line& line) {
  const int64_t scored = line.score ? line.score->count : 0;
  const std::string seeds =
      scored == std::ssize(line.runs) ? std::to_string(scored) : fmt::format("{}/{}", scored, line.runs.size());
  Cells cells{{}, ordered(line.runs.empty() ? "" : seeds, static_cast<double>(scored)), {}, {}, {}};
  if (!line.score) return cells;
  if (summary.validations.size() > 1) cells[0] = {std::to_string(summary.validation_number(line.validation))};
  cells[2] = figure("{:.4f}", line.score->mean);
  cells[3] = figure("{:.4f}", line.score->deviation);
  if (summary.per_byte) cells[4] = figure("{:.4f}", line.score->mean / std::numbers::ln2);
  return cells;
}

Cells cost_cells(const Line& line) {
  if (line.result == nullptr) return Cells(3);
  const auto parameters = static_cast<double>(line.result->parameters.total);
  return {{with_commas(line.result->steps)},
          ordered(short_count(parameters), parameters),
          ordered(short_duration(line.seconds), line.seconds)};
}

Table scores_table(const Summary& summary) {
  Table table{"Scores and differences",
              {place_header(summary, {"val. set", "seeds", summary.per_byte ? "nats/byte" : "nats/token", "sd",
                                      "bits/byte", "difference", "95% interval", "Holm p", "verdict", "steps",
                                      "parameters", "time", "flags"})}};
  for (const Line& line : summary.lines) {
    Cells& row = table.rows.emplace_back(place_cells(summary, line.variant, line.point));
    append(row, score_cells(summary, line));
    append(row, line.difference ? Cells{figure("{:+.4f}", line.difference->mean),
                                        interval_cell("{:+.4f}", line.difference->interval)}
                                : Cells(2));
    append(row,
           {summary.options.holm ? figure("{:.2g}", line.holm_p) : Cell{}, {std::string(to_string(line.verdict))}});
    append(row, cost_cells(line));
    row.push_back({fmt::format("{}", fmt::join(line.flags, "; "))});
  }
  return table;
}

std::string gain_flags(const ComputeGain& gain) {
  if (!gain.factor) return "below the baseline's fitted floor";
  std::vector<std::string> flags;
  if (!gain.interval) flags.emplace_back("one seed");
  if (gain.interval && gain.interval->low <= 1 && gain.interval->high >= 1) flags.emplace_back("unresolved");
  if (gain.extrapolated) flags.emplace_back("extrapolated");
  return fmt::format("{}", fmt::join(flags, "; "));
}

Table gains_table(const Summary& summary) {
  Table table{"Gains in compute", {place_header(summary, {"compute factor", "95% interval", "flags"})}};
  for (const Line& line : summary.lines) {
    if (!line.gain) continue;
    const ComputeGain& gain = *line.gain;
    append(table.rows.emplace_back(place_cells(summary, line.variant, line.point)),
           {figure("{:#.4g}", gain.factor), interval_cell("{:#.4g}", gain.interval), {gain_flags(gain)}});
  }
  return table;
}

Table compute_fits_table(const Summary& summary) {
  Table table{
      "Loss against compute: floor + excess * (FLOPs / reference)^-exponent",
      {place_header(summary, {"budgets", "seeds", "floor", "excess", "reference", "exponent", "residual", "flags"})}};
  for (const auto& [trend, law, residual] : summary.compute_fits) {
    Cells& row = table.rows.emplace_back(place_cells(summary, trend.variant, trend.place));
    append(row, {{std::to_string(trend.means.size())}, {std::to_string(trend.seeds)}});
    if (!law) {
      append(row, {{}, {}, {}, {}, {}, {"the loss does not fall"}});
      continue;
    }
    // Up to three points, a law can pass through them all, and its residual would prove nothing.
    append(row, {figure("{:.4f}", law->floor),
                 figure("{:.4f}", law->excess),
                 figure("{:.4g}", law->reference),
                 figure("{:.4f}", law->exponent),
                 trend.means.size() > 3 ? figure("{:.4f}", residual) : Cell{},
                 {trend.means.size() > 3 ? "" : "too few budgets to test the law"}});
  }
  return table;
}

Table size_fits_table(const Summary& summary) {
  Table table{"Loss against table size",
              {place_header(summary, {"along", "sizes", "seeds", "change per doubling", "95% interval"})}};
  for (const auto& [trend, line, slope] : summary.size_fits) {
    append(table.rows.emplace_back(place_cells(summary, trend.variant, trend.place)),
           {{summary.grid.axes[trend.axis].key},
            {std::to_string(trend.means.size())},
            {std::to_string(trend.seeds)},
            figure("{:+.4f}", slope.mean),
            interval_cell("{:+.4f}", slope.interval)});
  }
  return table;
}

Table logged_table(const Summary& summary) {
  Table table{"Logged values", {place_header(summary, {"name", "numbers", "least", "mean", "greatest"})}};
  for (const LoggedRange& range : logged_ranges(summary)) {
    const auto if_list = [&](double value) { return range.count > 1 ? figure("{:.4g}", value) : Cell{}; };
    append(table.rows.emplace_back(place_cells(summary, range.line->variant, range.line->point)),
           {{range.name},
            {std::to_string(range.count)},
            if_list(range.least),
            figure("{:.4g}", range.mean),
            if_list(range.greatest)});
  }
  return table;
}

Cells run_cells(const Summary& summary, const ScoredRun& record) {
  const Row& row = summary.experiment.rows[record.run->row];
  Cells cells = place_cells(summary, variant_label(row), summary.grid.places[record.run->row]);
  append(cells, {{std::to_string(row.seed)},
                 {record.run->id},
                 {std::string(memgrid::to_string(record.status.state))},
                 {record.status.cause}});
  return cells;
}

Table troubles_table(const Summary& summary) {
  Table table{"Failed, diverged and stale runs", {place_header(summary, {"seed", "id", "status", "cause"})}};
  const auto is_doubtful = [](const ScoredRun& record) {
    return !record.is_search && record.status.state == RunState::kDone && !record.status.cause.empty();
  };
  for (const ScoredRun& record : *summary.runs) {
    const RunState state = record.status.state;
    const bool spoils_a_row = state == RunState::kDiverged && !record.is_search;
    if (state == RunState::kFailed || spoils_a_row || state == RunState::kStale || is_doubtful(record))
      table.rows.push_back(run_cells(summary, record));
  }
  if (std::ranges::any_of(*summary.runs, is_doubtful)) table.title = "Failed, diverged, stale and doubtful runs";
  return table;
}

Table decisions_table(const Summary& summary) {
  Table table{"Decisions", {{{"for"}, {"flags"}, {"decision"}}}};
  for (const auto& [kind, subject, text] : summary.experiment.decisions) {
    table.rows.push_back(
        {{subject}, {kind == Decision::Kind::kMade ? "" : std::string(memgrid::to_string(kind))}, {text}});
  }
  return table;
}

/// The keys whose value is not the same in every run.
std::set<std::string> varying_keys(const Experiment& experiment) {
  std::map<std::string_view, std::pair<const Setting*, size_t>> agreeing;
  for (const Run& run : experiment.runs) {
    for (const auto& [key, value] : run.spec.settings.values()) {
      auto& [first, count] = agreeing.try_emplace(key, &value, 0).first->second;
      count += *first == value ? 1 : 0;
    }
  }
  std::set<std::string> keys;
  for (const auto& [key, tally] : agreeing) {
    if (tally.second < experiment.runs.size()) keys.emplace(key);
  }
  return keys;
}

}  // namespace

bool Table::is_numeric(size_t column) const {
  return column > 0 && rows[0][column].text != "flags" &&
         std::all_of(rows.begin() + 1, rows.end(), [&](const Cells& row) {
           return row[column].text.empty() || row[column].text.find_first_of("0123456789+-") == 0;
         });
}

std::vector<Table> tables_of(const Summary& summary) {
  std::vector<Table> tables{without_empty_columns(scores_table(summary))};
  for (const auto make :
       {gains_table, compute_fits_table, size_fits_table, decisions_table, logged_table, troubles_table}) {
    if (Table table = make(summary); table.rows.size() > 1) tables.push_back(without_empty_columns(std::move(table)));
  }
  // Until a search has a winner, there are decisions and no scores.
  if (summary.lines.empty() && !summary.experiment.decisions.empty()) tables.erase(tables.begin());
  return tables;
}

Table shared_settings_table(const Summary& summary) {
  Table table{"Settings that all runs share", {{{"key"}, {"value"}}}};
  const std::set<std::string> varying = varying_keys(summary.experiment);
  for (const auto& [key, value] : summary.experiment.runs.at(0).spec.settings.values()) {
    if (!varying.contains(key)) table.rows.push_back({{key}, {plain_text(portable(summary.experiment, value))}});
  }
  return table;
}

Table runs_table(const Summary& summary) {
  std::set<std::string> keys = varying_keys(summary.experiment);
  for (const std::string& axis : summary.experiment.axes) keys.erase(axis);
  std::vector<std::string> names{"seed", "id", "status", "cause", "score", "time", "device", "precision"};
  names.insert(names.end(), keys.begin(), keys.end());
  Table table{"Each run and its other settings", {place_header(summary, names)}};
  for (const ScoredRun& record : *summary.runs) {
    Cells& row = table.rows.emplace_back(run_cells(summary, record));
    const std::optional<RunResult>& result = record.status.result;
    append(row, result ? Cells{figure("{:.5f}", record.score),
                               ordered(short_duration(result->seconds), result->seconds),
                               {result->device},
                               {result->precision}}
                       : Cells(4));
    const Settings::Map& settings = record.run->spec.settings.values();
    for (const std::string& key : keys) {
      const auto value = settings.find(key);
      row.push_back({value == settings.end() ? "" : plain_text(portable(summary.experiment, value->second))});
    }
  }
  return without_empty_columns(std::move(table));
}

std::string describe_hardware(const Summary& summary) {
  std::set<std::string> setups;
  for (const ScoredRun& record : *summary.runs) {
    const std::optional<RunResult>& result = record.status.result;
    if (!result) continue;
    const std::string threads =
        result->threads == 0 ? "" : fmt::format(", {} thread{}", result->threads, result->threads == 1 ? "" : "s");
    setups.insert(fmt::format("{} ({}{})", result->device_name, result->precision, threads));
  }
  return setups.empty() ? "" : fmt::format("Trained on {}.", fmt::join(setups, "; "));
}

}  // namespace memgrid::report
