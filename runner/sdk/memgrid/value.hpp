#pragma once

#include <cstdint>
#include <vector>

namespace memgrid_math {

/// An empty base of Value, through which argument-dependent lookup finds the functions of this namespace.
struct FoundByLookup {};

}  // namespace memgrid_math

namespace memgrid {

class Graph;

/// Row-major sizes. The last axis holds the features; all the axes before it count as rows.
using Shape = std::vector<int64_t>;

/// A tensor in the graph being described. It holds no numbers: ops on it add to the description.
class Value : memgrid_math::FoundByLookup {
 public:
  Value() = default;
  Value(Graph* graph, int id) : graph_(graph), id_(id) {}

  Shape shape() const;
  int64_t size() const;
  int64_t width() const;
  int64_t rows() const;

  explicit operator bool() const { return graph_ != nullptr; }
  bool operator==(const Value& other) const { return graph_ == other.graph_ && id_ == other.id_; }
  Graph& graph() const;
  int id() const { return id_; }

 private:
  Graph* graph_ = nullptr;
  int id_ = -1;
};

/// What a parameter is for. It picks the optimiser: `matrices`, `tables`, or `others` for the rest.
/// Weight decay applies to matrices, embeddings and tables, at their group's rate, and never to vectors.
enum class Role { kMatrix, kEmbedding, kVector, kTable };

/// A normal distribution. Its stream depends on the run's seed and the parameter's name alone.
struct Init {
  double mean = 0;
  double deviation = 0;

  static constexpr Init normal(double deviation) { return {0, deviation}; }
  static constexpr Init constant(double value) { return {value, 0}; }
};

}  // namespace memgrid
