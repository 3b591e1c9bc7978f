#pragma once

#include "common/alternatives.hpp"

namespace memgrid::gpu {

/// The value that a device has for each of the alternatives.
class Choices {
 public:
  /// See complete_choices().
  explicit Choices(const KernelChoices& given) : values_(complete_choices(given)) {}

  /// Throws if the table has no such alternative or value, so that a misspelling cannot pass for a no.
  bool is(const std::string& name, const std::string& value) const;
  const KernelChoices& values() const { return values_; }

 private:
  KernelChoices values_;
  std::vector<Alternative> table_ = alternatives();
};

}  // namespace memgrid::gpu
