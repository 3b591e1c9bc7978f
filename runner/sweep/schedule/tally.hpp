#pragma once

#include <list>
#include <set>

#include "sweep/schedule/console.hpp"
#include "sweep/schedule/job.hpp"

namespace memgrid {

struct Jobs {
  std::list<Job> waiting;
  std::list<Job> running;
  std::list<Job> elsewhere;  ///< In the hands of another supervisor.
};

/// How the runs of one command have ended.
class Tally {
 public:
  void add(const Job& job, RunState state, const std::string& cause);
  int64_t done() const { return done_; }
  int64_t failed() const { return failed_; }
  int64_t ended() const { return done_ + diverged_ + failed_; }

  /// The cause that the first several runs share, when every variant has failed by it and no run is making steps.
  std::optional<std::string> common_failure(const Jobs& jobs) const;

  /// A line for each running job, and a summary.
  std::vector<std::string> progress_lines(const Jobs& jobs, const Console& console) const;

 private:
  int64_t done_ = 0;
  int64_t diverged_ = 0;
  int64_t failed_ = 0;
  std::set<std::string> causes_;
  std::set<std::string> failed_variants_;
};

}  // namespace memgrid
