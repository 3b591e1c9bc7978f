#pragma once

#include <string>
#include <string_view>

namespace memgrid {

/// Python writes two things that JSON lacks. NaN and the infinities become null, and half a surrogate pair U+FFFD.
std::string standard_json(std::string_view text);

/// Names a usual slip in a line of JSON Lines, or else is empty. `at` is the byte at which the parser stopped.
std::string syntax_slip(std::string_view line, size_t at);

}  // namespace memgrid
