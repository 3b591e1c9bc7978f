#pragma once

// What every command does before it computes on a GPU: it takes the store's record of the self-check, or makes one.

#include "cli/command.hpp"
#include "common/alternatives.hpp"
#include "sweep/schedule/mps.hpp"
#include "sweep/schedule/supervisor.hpp"

namespace memgrid {

/// The kernels for the first visible card. Throws an Error if its step disagrees with the CPU's, or if a variable asks
/// for a kernel that disagrees.
KernelChoices checked_kernels(const std::filesystem::path& store);

/// Gives a sweep's workers the kernels for each card, likewise. Its runs share a card as --per-gpu and --mps say, and
/// without both as was fastest. Returns the MPS daemon, if there is one; it must outlive the sweep.
std::unique_ptr<MpsDaemon> prepare_gpus(Sweep& sweep, const Arguments& arguments);
/// The kernels alone, for a sweep whose sharing is settled.
void choose_workers_kernels(Sweep& sweep);

/// The machine as prepare_gpus() would share it, by the records that the store has already.
Machine with_recorded_sharing(Machine machine, const Arguments& arguments);

}  // namespace memgrid
