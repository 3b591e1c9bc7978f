#include "model/logging.hpp"

#include <fmt/format.h>

#include "support/text.hpp"

namespace memgrid {

void add_logged(Forward& forward, const std::string& name, Value numbers) {
  constexpr int64_t kLongestList = 4096;
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-") != std::string::npos)
    throw Error(fmt::format("log: the name '{}' may hold only letters, digits, '_', '-' and '.'", printable(name)));
  if (numbers.shape().size() != 1 || numbers.size() > kLongestList || type_of(numbers).type == Type::kIndex) {
    throw Error(fmt::format("log: '{}' must be a list of 1 to {} numbers, not {}; mean() gives one", name, kLongestList,
                            shape_text(numbers.shape())));
  }
  if (!forward.logged.emplace(name, numbers).second) throw Error(fmt::format("log: '{}' is logged twice", name));
}

void add_loss_term(Forward& forward, const std::string& name, Value term) {
  if (term.shape() != Shape{1}) {
    throw Error(fmt::format("add_loss: '{}' must be one number [1], not {}; mean() gives one", printable(name),
                            shape_text(term.shape())));
  }
  add_logged(forward, name, term);
  forward.loss_terms.push_back(term);
}

}  // namespace memgrid
