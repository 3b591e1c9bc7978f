#pragma once

#include <set>

#include "gpu/choices.hpp"
#include "gpu/task.hpp"

namespace memgrid::gpu {

/// Picks attention's kernels. By default the tensor-core ones serve a shape only after they have agreed with the
/// simple ones on this GPU.
class Attentions {
 public:
  Attentions(Queue& queue, const Choices& choices) : queue_(queue), version_(choices.values().at("attention")) {}

  Task prepare(const Attention& call);
  Task prepare(const AttentionGradient& call);

  /// The choice, which becomes "simple" if a check fails.
  const std::string& version() const { return version_; }

 private:
  bool uses_flash(const Attention& shape, std::initializer_list<Floats> tensors);

  Queue& queue_;
  std::string version_;
  std::set<std::pair<int64_t, kernels::HeadLayout>> checked_;  ///< Time and heads.
};

}  // namespace memgrid::gpu
