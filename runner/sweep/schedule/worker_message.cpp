#include "sweep/schedule/worker_message.hpp"

#include <cmath>

#include "support/json.hpp"

namespace memgrid {

std::string to_line(const WorkerMessage& message) {
  constexpr size_t kLongestText = 600;  // Even when escaped, it stays within PIPE_BUF.
  Json json;
  if (const auto* now = std::get_if<LiveProgress>(&message))
    json["progress"] = {now->step, now->steps, now->loss, now->seconds_per_step};
  if (const auto* warning = std::get_if<WorkerWarning>(&message))
    json["warning"] = warning->text.substr(0, kLongestText);
  if (const auto* error = std::get_if<WorkerError>(&message)) json["error"] = error->text.substr(0, kLongestText);
  if (std::holds_alternative<WorkerScored>(message)) json["scored"] = true;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::optional<WorkerMessage> parse_worker_message(const std::string& line) {
  const Json json = Json::parse(line, nullptr, false);
  if (json.contains("warning")) return WorkerWarning{json["warning"]};
  if (json.contains("error")) return WorkerError{json["error"]};
  if (json.contains("scored")) return WorkerScored{};
  if (!json.contains("progress")) return std::nullopt;
  const Json& numbers = json["progress"];
  const auto number = [&](size_t index) { return numbers[index].is_null() ? NAN : numbers[index].get<double>(); };
  return LiveProgress{numbers[0], numbers[1], number(2), number(3)};
}

}  // namespace memgrid
