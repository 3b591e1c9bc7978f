#include "train/budget.hpp"

#include "model/model.hpp"

namespace memgrid {
namespace {

bool leaves_open(const Settings& settings, std::string_view key, const Setting& zero) {
  const auto found = settings.values().find(key);
  return found != settings.values().end() && found->second == zero;
}

}  // namespace

std::string budget_key(const Settings& settings) { return "budget." + settings.text("budget.plugin"); }

std::optional<double> budget_size(const Settings& settings) {
  const auto found = settings.values().find(budget_key(settings));
  return found == settings.values().end() ? std::nullopt : as_number(found->second);
}

bool budget_needs_timing(const Settings& settings) { return leaves_open(settings, "budget.step_seconds", 0.0); }

bool awaits_timing(const RunSpec& spec) { return budget_needs_timing(spec.settings) && spec.step_seconds == 0; }

int64_t count_steps(const RunSpec& spec, const Registry& registry, const RunPlan& plan, DeviceKind device) {
  Settings options = spec.settings.section("budget");
  if (leaves_open(spec.settings, "budget.parameters", int64_t{0})) {
    options.set("parameters", plan.parameters.total - plan.parameters.tables);
  }
  if (budget_needs_timing(spec.settings)) {
    const double guess = static_cast<double>(plan.flops_per_step) / guessed_flops(device);
    options.set("step_seconds", awaits_timing(spec) ? guess : spec.step_seconds);
  }
  const Plugin& budget = *plugin_of(registry, spec.settings, "budget");
  int64_t steps = 0;
  try {
    run_plugin("budget", budget, [&] {
      steps = std::get<Budget>(budget.factory).steps(options, plan.flops_per_step, plan.tokens_per_step);
      if (steps < 1) throw Error("it allows no step");
    });
  } catch (const Error&) {
    if (!awaits_timing(spec)) throw;
    return 1;  // A guess is no ground for a refusal. The plugin is asked again once a step has been timed.
  }
  return steps;
}

}  // namespace memgrid
