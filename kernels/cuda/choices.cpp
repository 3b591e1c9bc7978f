#include "gpu/choices.hpp"

#include <stdexcept>

namespace memgrid::gpu {

bool Choices::is(const std::string& name, const std::string& value) const {
  const auto alternative = std::ranges::find(table_, name, &Alternative::name);
  if (alternative == table_.end() || std::ranges::count(alternative->values, value) == 0)
    throw std::logic_error("there is no alternative " + name + '=' + value);
  return values_.at(name) == value;
}

}  // namespace memgrid::gpu
