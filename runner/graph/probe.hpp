#pragma once

#include <string>

#include "memgrid/sites.hpp"
#include "memgrid/value.hpp"

namespace memgrid {

/// An activation that an analysis may read or replace.
struct Probe {
  enum class Kind {
    kSite,      ///< What the backbone has at a site, before any memory changes it.
    kAddition,  ///< By how much the memories change that.
    kLookup,    ///< The rows that are read from a parameter.
    kNamed,     ///< What a plugin has passed to probe().
  };
  Kind kind;
  Value value;
  Site site;         ///< Of the first two kinds.
  std::string name;  ///< Of the other two: the parameter's, or the one given.
  Value indices;     ///< Of a look-up.

  bool is_at(Site other) const { return kind == Kind::kSite && site == other; }
  bool is_lookup() const { return kind == Kind::kLookup; }
  int64_t row_width() const { return value.size() / indices.size(); }
};

/// Shows it to its graph's listener, and returns what takes its place.
Value offer(const Probe& probe);

}  // namespace memgrid
