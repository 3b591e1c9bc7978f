#pragma once

#include "experiment/experiment.hpp"
#include "experiment/input/declaration.hpp"

namespace memgrid {

/// One variant at one point of the grid: a row without its seed.
struct GridCell {
  std::string variant;
  Settings::Map point;
  Settings settings;
  std::shared_ptr<const Origins> origins;
  std::shared_ptr<const Schema> schema;
  bool is_trial = false;
};

/// Crosses the variants with the grid, and checks every key against the plugins that each cell selects.
/// Cells of a variant that coincide once keys are dropped are made once. Adds a note for each drop.
std::vector<GridCell> make_cells(const Declaration& declaration, const Registry& registry,
                                 std::vector<std::string>& notes);

/// Whether a key has no effect on a run without a memory.
bool serves_only_tables(std::string_view key);

}  // namespace memgrid
