#include "gpu/choices.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "memgrid/error.hpp"
#include "support/text.hpp"

namespace memgrid::gpu {
namespace {

std::string chosen(const char* variable, const std::string& usual, const std::vector<std::string>& allowed) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == '\0') return usual;
  if (std::find(allowed.begin(), allowed.end(), value) != allowed.end()) return value;
  throw Error(fmt::format("{} must be one of {}, not '{}'", variable, fmt::join(allowed, ", "), printable(value)));
}

}  // namespace

Choices Choices::from_environment() {
  const Choices usual;
  return {chosen("MEMGRID_CUDA_ATTENTION", usual.attention, {"checked", "flash", "simple"}),
          chosen("MEMGRID_CUDA_PRODUCTS", usual.products, {"timed", "first", "plain"}),
          chosen("MEMGRID_CUDA_TEAMS", usual.teams, {"mixed", "warps"}),
          chosen("MEMGRID_CUDA_SYMMETRY", usual.symmetry, {"unused", "halves"}),
          chosen("MEMGRID_CUDA_UPLOADS", usual.uploads, {"direct", "ahead"}),
          chosen("MEMGRID_CUDA_EPILOGUES", usual.epilogues, {"chained", "fused", "separate"}),
          chosen("MEMGRID_CUDA_HEAD", usual.head, {"fused", "bands"}),
          chosen("MEMGRID_CUDA_GROUPS", usual.groups, {"all", "bodies", "none"}),
          std::stoi(chosen("MEMGRID_CUDA_BRANCHES", std::to_string(usual.branches), {"1", "2", "4", "8", "16"}))};
}

std::map<std::string, std::string> Choices::named() const {
  return {{"attention", attention}, {"products", products}, {"teams", teams},
          {"symmetry", symmetry},   {"uploads", uploads},   {"epilogues", epilogues},
          {"head", head},           {"groups", groups},     {"branches", std::to_string(branches)}};
}

}  // namespace memgrid::gpu
