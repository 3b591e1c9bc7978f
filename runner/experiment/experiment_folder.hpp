#pragma once

#include "experiment/experiment.hpp"
#include "store/store.hpp"

namespace memgrid {

/// Renames an experiment to "STEM-2", "STEM-3" and so on where the folder of its stem is another file's or the store's
/// own, and adds a note that says so. It writes nothing.
void choose_experiment_folder(Experiment& experiment, const Store& store);

/// Chooses again under a lock, as another file of that stem may have started meanwhile, and saves the snapshot there.
void take_experiment_folder(Experiment& experiment, const Store& store);

}  // namespace memgrid
