// A memory that shifts and then scales the site of the test's choosing, and penalises the result's size.

#include "rolling.hpp"

namespace memgrid::hooked {
namespace {

Site chosen_site(const MemoryContext& model) {
  const std::map<std::string, Site> named{{"embedding", sites::Embedding{}},
                                          {"stream", sites::Stream{model.blocks()}},
                                          {"values", sites::AttentionValues{1}},
                                          {"attention", sites::AttentionOutput{1}},
                                          {"hidden", sites::FeedForwardHidden{1}},
                                          {"ffn", sites::FeedForwardOutput{1}},
                                          {"logits", sites::Logits{}}};
  return named.at(model.settings().text("site"));
}

void build(MemoryContext& model) {
  const Site site = chosen_site(model);
  model.add_at(site, [&model](Value x) {
    return x * 0.0 + model.parameter("shift", {x.width()}, Role::kVector, Init::normal(0.1));
  });
  model.at(site, [&model](Value x) {
    const Value scale = model.parameter("scale", {x.width()}, Role::kVector, {1, 0.3});
    model.log("scale", scale);
    return (model.settings().flag("peeks") ? rolled(x, 1) : x) * scale;
  });
  model.at(site, [&model](Value x) {
    if (const double weight = model.settings().number("penalty"); weight > 0)
      model.add_loss("penalty", mean(square(x)) * weight);
    return x;
  });
}

Plugin describe() {
  return {
      .name = "hooked",
      .options = {Option::choice("site", {"embedding", "stream", "values", "attention", "hidden", "ffn", "logits"}, ""),
                  Option::number("penalty", 0, {}, ""), Option::flag("peeks", false, "")},
      .factory = Memory{build}};
}

}  // namespace
}  // namespace memgrid::hooked

MEMGRID_PLUGIN(memgrid::hooked::describe);
