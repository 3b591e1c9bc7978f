#pragma once

// The ops of a mixture of experts. A layer of them is
//
//   const Top chosen = top_k(softmax(router_logits(x, router)), k);
//   const Routing routing(chosen.indices, experts);
//   const Value hidden = relu(routing.linear(routing.dispatch(x), in));
//   return routing.combine(routing.linear(hidden, out), chosen.values);
//
// No token is dropped, however uneven the choices are, so a token's result does not depend on the rest of its batch.

#include "memgrid/ops.hpp"

namespace memgrid {

/// linear(), with its result in f32 whatever the run's precision. In bf16, near scores would often tie.
Value router_logits(Value x, Value weight);

/// Sends each token to its experts and back. In between, a value has a row for each pair of a token and one of its
/// choices, sorted by expert. Any op that treats each row alone may be applied to it.
class Routing {
 public:
  /// `choices` [..., k] are indices under `experts`. Index -1 chooses no expert, and adds nothing to the result.
  Routing(Value choices, int64_t experts);

  /// A copy of each token's row for each of its choices: [..., C] to [tokens · k, C].
  Value dispatch(Value x) const;
  /// Each row times its own expert's Wᵀ, for rows [tokens · k, in] and weights [experts, out, in].
  /// Costs in × out multiply-adds a row.
  Value linear(Value rows, Value weights) const;
  /// Each row plus its own expert's bias, for rows [tokens · k, C] and biases [experts, C].
  Value add_bias(Value rows, Value biases) const;
  /// Each token's rows, weighted by its gates [..., k] and summed: [tokens · k, C] to [..., C], in f32.
  Value combine(Value rows, Value gates) const;

  /// How many times each expert was chosen: [experts], in f32. It has no gradient.
  Value load() const { return load_; }

 private:
  Value sorted_;  // Each row's expert.
  Value pairs_;   // Each row's place among the choices.
  Value tokens_;  // Each row's token.
  Value places_;  // Each choice's row.
  Value starts_;  // Each expert's first row.
  Value load_;
};

}  // namespace memgrid
