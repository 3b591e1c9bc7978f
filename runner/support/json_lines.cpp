#include "support/json_lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <tuple>

namespace memgrid {
namespace {

/// The code unit of the \uXXXX that the text starts with, or 0.
int escaped_unit(std::string_view text) {
  int unit = 0;
  const bool is_escape = text.size() >= 6 && text.starts_with("\\u");
  return is_escape && std::from_chars(&text[2], &text[2] + 4, unit, 16).ptr == &text[2] + 4 ? unit : 0;
}

}  // namespace

std::string standard_json(std::string_view text) {
  const auto is_high = [](int unit) { return unit >= 0xD800 && unit < 0xDC00; };
  const auto is_low = [](int unit) { return unit >= 0xDC00 && unit < 0xE000; };
  std::string json;
  for (bool is_in_string = false; !text.empty();) {
    size_t length = 1;
    std::string_view instead;
    if (text[0] == '"') {
      is_in_string = !is_in_string;
    } else if (is_in_string && text[0] == '\\') {
      const int unit = escaped_unit(text);
      const bool is_pair = is_high(unit) && is_low(escaped_unit(text.substr(6)));
      length = is_pair ? 12 : unit > 0 ? 6 : std::min<size_t>(2, text.size());
      if (!is_pair && (is_high(unit) || is_low(unit))) instead = "\\ufffd";
    } else if (!is_in_string) {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (text.starts_with(word)) std::tie(length, instead) = std::pair(word.size(), "null");
      }
    }
    json += instead.empty() ? text.substr(0, length) : instead;
    text.remove_prefix(length);
  }
  return json;
}

std::string syntax_slip(std::string_view line, size_t at) {
  constexpr std::string_view kSpaces = " \t\r";
  const std::string_view before = line.substr(0, line.substr(0, at).find_last_not_of(kSpaces) + 1);
  const std::string_view rest = line.substr(std::min(at, line.size()));
  const bool is_last = rest.find_first_not_of(kSpaces, 1) == std::string_view::npos;
  if (before.ends_with(',') && rest.find_first_of("}]") == 0)
    return fmt::format("it has a trailing comma before the '{}' at byte {}, which JSON does not allow", rest[0],
                       at + 1);
  if (before.ends_with('}') && rest.starts_with(',') && is_last)
    return "it has a trailing comma after its '}'; JSON Lines has no commas between the lines";
  if (before.ends_with('}') && rest.starts_with('{') && line.substr(before.size()).starts_with('\r'))
    return "its lines end in a lone CR; save the file with LF or CRLF";
  if (line.starts_with("```")) return "it is a Markdown fence; remove that line";
  if (line.starts_with('#') || line.starts_with("//")) return "it is a comment, which JSON does not allow";
  if (rest.starts_with('\''))
    return fmt::format("it has a single quote at byte {}, where JSON needs a double one", at + 1);
  return "";
}

}  // namespace memgrid
