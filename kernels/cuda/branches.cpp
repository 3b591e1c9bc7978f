#include "gpu/branches.hpp"

#include <algorithm>

namespace memgrid::gpu {
namespace {

using Spans = std::vector<std::span<const std::byte>>;

bool overlap(const Spans& these, const Spans& those) {
  for (const auto a : these) {
    for (const auto b : those) {
      if (std::max(a.data(), b.data()) < std::min(a.data() + a.size(), b.data() + b.size())) return true;
    }
  }
  return false;
}

bool conflict(const kernels::Launch& a, const kernels::Launch& b) {
  return overlap(a.writes, b.writes) || overlap(a.writes, b.reads) || overlap(a.reads, b.writes);
}

/// For each branch, how many launches of the list it takes to include the last one of that branch that is known to be
/// done. Zero means none.
using Progress = std::vector<size_t>;

void learn(Progress& known, const Progress& more) {
  for (size_t branch = 0; branch < known.size(); ++branch) known[branch] = std::max(known[branch], more[branch]);
}

/// Best is a branch whose last launch must be done anyway, then a fresh one, then the one that has rested longest.
/// The pool holds those of its branches that are in use, and may grow to `most`.
int choose_branch(std::vector<int>& pool, int most, const Progress& known, const Progress& ends) {
  int best = -1;
  for (const int branch : pool) {
    if (known[branch] == ends[branch] && (best < 0 || ends[branch] > ends[best])) best = branch;
  }
  if (best >= 0) return best;
  if (std::ssize(pool) < most) return pool.emplace_back(std::ranges::find(ends, 0) - ends.begin());
  return std::ranges::min(pool, {}, [&](int branch) { return ends[branch]; });
}

}  // namespace

std::vector<Placing> place_on_branches(std::span<const kernels::Launch> launches, int branches) {
  std::vector<Placing> placings;
  std::vector<Progress> done_by;  // What is done once each launch is.
  const int background_branches = branches / 2;
  std::vector<int> foreground;
  std::vector<int> background;
  Progress ends(branches + background_branches);
  for (size_t now = 0; now < launches.size(); ++now) {
    Placing placing;
    Progress known(ends.size());
    for (size_t earlier = now; earlier-- > 0;) {
      if (earlier < known[placings[earlier].branch] || !conflict(launches[earlier], launches[now])) continue;
      placing.awaits.push_back(earlier);
      learn(known, done_by[earlier]);
    }
    placing.branch = launches[now].in_background && background_branches > 0
                         ? choose_branch(background, background_branches, known, ends)
                         : choose_branch(foreground, branches, known, ends);
    if (const size_t end = ends[placing.branch]; end > 0) {
      std::erase_if(placing.awaits, [&](size_t other) { return other < done_by[end - 1][placings[other].branch]; });
      learn(known, done_by[end - 1]);
    }
    known[placing.branch] = ends[placing.branch] = now + 1;
    done_by.push_back(std::move(known));
    placings.push_back(std::move(placing));
  }
  return placings;
}

}  // namespace memgrid::gpu
