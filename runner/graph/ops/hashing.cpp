#include "graph/indices.hpp"
#include "graph/model_ops.hpp"

namespace memgrid {
namespace {

/// The inputs are the tokens, the tables' descriptions, the multipliers and, optionally, the map of tokens.
class HashNgramsOp : public IndexingOp {
 public:
  HashNgramsOp(int64_t total_rows, int64_t end_token)
      : IndexingOp("hash n-grams"), total_rows_(total_rows), end_token_(end_token) {}
  std::vector<TensorType> infer(const Values& in) const override { return {type_of(in[0]).with_width(in[1].rows())}; }
  void lower(Lowering& to) const override {
    const Buffer& tokens = to.in[0];
    to.emit(kernels::HashNgrams{tokens.indices(), to.in[1].indices(), to.in[2].indices(),
                                to.in.size() > 3 ? to.in[3].indices() : nullptr, to.out[0].indices(), tokens.size(),
                                tokens.shape[1], to.out[0].width(), end_token_});
  }
  int64_t limit(const Node& /*node*/) const override { return total_rows_; }

 private:
  int64_t total_rows_, end_token_;
};

}  // namespace

Counts describe_tables(const NgramHash& hash) {
  using Kernel = kernels::HashNgrams;
  Counts numbers;
  for (const NgramHash::Table& table : hash.tables()) {
    int64_t* fields = &*numbers.insert(numbers.end(), Kernel::kFields, 0);
    fields[Kernel::kOrder] = table.order;
    fields[Kernel::kSize] = table.size;
    fields[Kernel::kFirstRow] = table.first_row;
    fields[Kernel::kFirstMultiplier] = table.first_multiplier;
  }
  return numbers;
}

Value hash_ngrams(Value tokens, const HashInputs& hash, int64_t total_rows, int64_t end_token) {
  Values inputs{tokens, reshape(hash.tables, {-1, kernels::HashNgrams::kFields}), hash.multipliers};
  if (hash.token_map) inputs.push_back(hash.token_map);
  return apply_op<HashNgramsOp>(inputs, total_rows, end_token)[0];
}

}  // namespace memgrid
