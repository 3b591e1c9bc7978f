#include "train/metrics.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <sstream>

#include "support/json.hpp"
#include "train/training.hpp"

namespace memgrid {
namespace {

template <class Real>
std::string json_number(Real number) {
  return std::isfinite(number) ? fmt::format("{}", number) : "null";
}

}  // namespace

Metrics::Metrics(const fs::path& folder, const std::string& earlier, int64_t flops_per_step)
    : file_(folder / run_files::kMetrics, O_WRONLY | O_CREAT | O_TRUNC),
      board_(folder),
      text_(earlier),
      flops_per_step_(static_cast<double>(flops_per_step)) {
  file_.write(earlier);
  std::istringstream lines(earlier);
  for (std::string line; std::getline(lines, line);) take_in(line);
}

void Metrics::add_step(const StepResult& result) {
  add_line(fmt::format(R"({{"step":{},"flops":{},"loss":{},"lr":{},"grad_norm":{}}})", result.step,
                       static_cast<double>(result.step) * flops_per_step_, json_number(result.loss),
                       static_cast<float>(result.rate), json_number(result.gradient_norm)));
}

void Metrics::add_validation(int64_t step, double nats_per_token, std::optional<double> nats_per_byte, int64_t tokens) {
  add_line(fmt::format(R"({{"step":{},"flops":{},"val_nats_per_token":{},"val_nats_per_byte":{},"val_tokens":{}}})",
                       step, static_cast<double>(step) * flops_per_step_, json_number(nats_per_token),
                       json_number(nats_per_byte.value_or(NAN)), tokens));
}

void Metrics::sync() {
  board_.flush();
  file_.sync();
  if (!fs::exists(file_.path()) || read_file(file_.path()) != text_) write_file_atomically(file_.path(), text_);
}

void Metrics::add_line(const std::string& line) {
  file_.write(line + '\n');
  text_ += line + '\n';
  take_in(line);
}

void Metrics::take_in(const std::string& line) {
  constexpr std::array<std::pair<const char*, const char*>, 5> kTags{{{"loss", "train/loss"},
                                                                      {"lr", "train/lr"},
                                                                      {"grad_norm", "train/grad_norm"},
                                                                      {"val_nats_per_token", "val/nats_per_token"},
                                                                      {"val_nats_per_byte", "val/nats_per_byte"}}};
  const Json fields = Json::parse(line);
  if (fields.contains("loss") && fields["loss"].is_number()) losses_.push_back(fields["loss"]);
  for (const auto& [key, tag] : kTags) {
    if (fields.contains(key) && fields[key].is_number())
      board_.add_scalar(tag, fields["step"].get<int64_t>(), fields[key].get<double>());
  }
}

}  // namespace memgrid
