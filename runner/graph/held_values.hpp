#pragma once

#include "graph/graph.hpp"

namespace memgrid {

/// For finite differences, which must treat as constant what differentiation does. Makes each stop_gradient that the
/// outputs need record its value, and returns a switch [1] that starts at 0. While it is set to 1, each gives what it
/// recorded last.
Value hold_stopped_values(Graph& graph, const Values& outputs);

}  // namespace memgrid
