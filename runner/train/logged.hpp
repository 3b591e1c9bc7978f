#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/json.hpp"

namespace memgrid {

/// What plugins have logged, by name.
using Logged = std::map<std::string, std::vector<float>>;

/// In JSON a list of one is a plain number, and what is not finite is null.
Json json_of(const Logged& logged);
Logged logged_from_json(const Json& json);

}  // namespace memgrid
