#include "train/logged.hpp"

#include <cmath>

namespace memgrid {

Json json_of(const Logged& logged) {
  Json json = Json::object();
  for (const auto& [name, numbers] : logged) json[name] = numbers.size() == 1 ? Json(numbers[0]) : Json(numbers);
  return json;
}

Logged logged_from_json(const Json& json) {
  Logged logged;
  for (const auto& [name, member] : json.items()) {
    for (const Json& number : member.is_array() ? member : Json::array({member}))
      logged[name].push_back(number.is_null() ? NAN : number.get<float>());
  }
  return logged;
}

}  // namespace memgrid
