#include "data/tokenizer_fit.hpp"

#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>

#include "data/word_cache.hpp"
#include "memgrid/error.hpp"
#include "support/text.hpp"

namespace memgrid {
namespace {

/// Short, so that a token which is lost in one place is seldom gained in another.
constexpr size_t kWindowTokens = 64;
/// At each end of a window, where it may cut a word or a character.
constexpr size_t kEdgeTokens = 3;
constexpr double kMostLostShare = 0.03;
constexpr int64_t kFewestLostTokens = 30;

int64_t lost_tokens(const Tokenizer& tokenizer, Tokens window, WordCache& cache) {
  if (window.size() <= 2 * kEdgeTokens) return 0;
  // The space keeps the library from throwing on a character that the end cuts short.
  const std::string bytes = tokenizer.decode(window) + ' ';
  std::string text;
  utf8::replace_invalid(bytes.begin(), bytes.end(), std::back_inserter(text));
  text.pop_back();
  std::vector<Token> again = tokenizer.encode(text, cache);
  int64_t lost = 0;
  for (const Token token : window.subspan(kEdgeTokens, window.size() - 2 * kEdgeTokens)) {
    const auto found = std::find(again.begin(), again.end(), token);
    found == again.end() ? void(++lost) : void(again.erase(found));
  }
  return lost;
}

}  // namespace

void check_tokenizer_fit(const Tokenizer& tokenizer, Tokens tokens, Token end_token) {
  if (!tokenizer.can_encode()) return;
  tokens = tokens.first(std::min<size_t>(tokens.size(), kFitSampleTokens));
  const int64_t all = std::ssize(tokens);
  WordCache cache(12);
  int64_t lost = 0;
  while (!tokens.empty()) {
    const Tokens most = tokens.first(std::min(tokens.size(), kWindowTokens));
    const auto has_no_text = [&](Token token) { return token == end_token || tokenizer.bytes_of(token).empty(); };
    const Tokens window(most.begin(), std::find_if(most.begin(), most.end(), has_no_text));
    try {
      lost += lost_tokens(tokenizer, window, cache);
    } catch (const Error&) {
      ++lost;  // It has no token for a character that the window cuts.
    }
    tokens = tokens.subspan(std::max<size_t>(1, window.size()));
  }
  if (lost < kFewestLostTokens || static_cast<double>(lost) < kMostLostShare * static_cast<double>(all)) return;
  throw Error(
      fmt::format("the tokeniser {} evidently did not make these tokens: decoding them and encoding the text again "
                  "changes {} % of them",
                  printable(tokenizer.path().string()), 100 * lost / all));
}

}  // namespace memgrid
