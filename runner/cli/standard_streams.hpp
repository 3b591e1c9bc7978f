#pragma once

#include <cstdio>

namespace memgrid {

/// Watches standard output while it lives. A plain stream forgets why a write failed, and callers seldom ask.
///
/// It also fills any of descriptors 0 to 2 that is closed. Otherwise the next file opened would take that number, and
/// receive all that is printed.
class StandardStreams {
 public:
  StandardStreams();
  StandardStreams(const StandardStreams&) = delete;
  StandardStreams& operator=(const StandardStreams&) = delete;
  ~StandardStreams();

  /// Flushes, and gives the errno of the first write to standard output that failed, or 0.
  int output_failure();

 private:
  std::FILE* original_;
  int failure_ = 0;
};

}  // namespace memgrid
