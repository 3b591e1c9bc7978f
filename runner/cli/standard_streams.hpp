#pragma once

#include <cstdio>

namespace memgrid {

/// Watches standard output from now on. A plain stream forgets why a write failed, and callers seldom ask.
///
/// It also fills any of descriptors 0 to 2 that is closed. Otherwise the next file opened would take that number, and
/// receive all that is printed.
class StandardStreams {
 public:
  StandardStreams();
  StandardStreams(const StandardStreams&) = delete;
  StandardStreams& operator=(const StandardStreams&) = delete;

  /// Flushes, and gives the errno of the first write to standard output that failed, or 0.
  int output_failure();

 private:
  /// Neither this nor its stream is ever freed: a library loaded later may keep `stdout`, and flush it at exit.
  int& failure_;
};

}  // namespace memgrid
