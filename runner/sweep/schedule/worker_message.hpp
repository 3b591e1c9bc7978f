#pragma once

// What a worker tells its supervisor, one line each.

#include <optional>
#include <string>
#include <variant>

#include "store/store.hpp"

namespace memgrid {

struct WorkerWarning {
  std::string text;
};
struct WorkerError {
  std::string text;
};
/// The run has its score, and is only writing its files.
struct WorkerScored {};

using WorkerMessage = std::variant<LiveProgress, WorkerWarning, WorkerError, WorkerScored>;

/// With its line break. It is short enough for a pipe to write in one piece.
std::string to_line(const WorkerMessage& message);
/// Nothing for a line that is no message.
std::optional<WorkerMessage> parse_worker_message(const std::string& line);

}  // namespace memgrid
