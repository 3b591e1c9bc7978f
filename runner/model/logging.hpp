#pragma once

// What backbones and memories alike may add to a forward pass. `name` is the full one, with its section.

#include "model/model.hpp"

namespace memgrid {

void add_logged(Forward& forward, const std::string& name, Value numbers);
void add_loss_term(Forward& forward, const std::string& name, Value term);

}  // namespace memgrid
