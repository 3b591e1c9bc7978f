// A pre-norm Transformer with RoPE. Its options give the backbones of Llama, Qwen and nanochat.

#include <memgrid/plugin.hpp>

#include "experts.hpp"

namespace memgrid::transformer {
namespace {

Heads heads_of(const ModelContext& model) {
  constexpr int64_t kUsualHeadWidth = 64;
  const Settings& settings = model.settings();
  Heads heads{settings.count("heads"), settings.count("kv_heads"), settings.count("head_dim")};
  if (heads.queries == 0 || heads.width == 0) {
    const int64_t divisor = heads.queries != 0 ? heads.queries : heads.width != 0 ? heads.width : kUsualHeadWidth;
    const std::string rule =
        std::to_string(divisor) + (heads.queries != 0 ? ", the number of heads" : ", the width of a head");
    if (model.width() % divisor != 0)
      throw SettingError("width", "must be a multiple of " + rule + ", not " + std::to_string(model.width()));
    if (heads.queries == 0) heads.queries = model.width() / divisor;
    if (heads.width == 0) heads.width = model.width() / heads.queries;
  }
  if (heads.width != 32 && heads.width != 64 && heads.width != 128) {
    throw SettingError(settings.count("head_dim") != 0 ? "head_dim" : "heads",
                       "a head must be 32, 64 or 128 wide, not " + std::to_string(heads.width));
  }
  if (heads.key_values == 0) heads.key_values = heads.queries;
  if (heads.queries % heads.key_values != 0)
    throw SettingError("kv_heads", "must divide the " + std::to_string(heads.queries) + " heads of queries");
  return heads;
}

/// RMSNorm over each head apart.
Value normalise_heads(const Sublayer& layer, Value x, int64_t head_width, const char* gain) {
  return reshape(rms_norm(reshape(x, {-1, head_width}), layer.gain(gain, head_width)), x.shape());
}

/// Queries, keys and values side by side. They take one product where their matrices have one shape.
Value project(const Sublayer& layer, Value h, const Heads& heads) {
  const int64_t queries = heads.queries * heads.width;
  if (heads.key_values == heads.queries) return layer.read(h, 3, queries);
  const Value x = layer.normalise(h);
  return concatenate({linear(x, layer.matrices("query", 1, queries)),
                      linear(x, layer.matrices("key_value", 2, heads.key_values * heads.width))});
}

Value attend(ModelContext& model, int64_t block, Value h) {
  const Sublayer layer{model, block, "attention", Component::kAttention};
  const Heads heads = heads_of(model);
  const int64_t query_width = heads.queries * heads.width;
  const int64_t key_width = heads.key_values * heads.width;
  Value qkv = project(layer, h, heads);

  const Value own_values = columns(qkv, query_width + key_width, key_width);
  const Value values = model.site(sites::AttentionValues{block}, own_values);
  if (model.settings().flag("qk_norm")) {
    qkv = concatenate({normalise_heads(layer, columns(qkv, 0, query_width), heads.width, "query_gain"),
                       normalise_heads(layer, columns(qkv, query_width, key_width), heads.width, "key_gain"), values});
  } else if (values != own_values) {
    qkv = concatenate({columns(qkv, 0, query_width + key_width), values});
  }
  const Value mixed = attention(rope(qkv, heads, model.settings().number("rope_base")), heads);
  return layer.write(sites::AttentionOutput{block}, mixed);
}

Value build(ModelContext& model) {
  check_expert_keys(model.settings());
  const auto per_token = [&](const char* name) {
    return model.parameter(name, {model.vocab(), model.width()}, Role::kEmbedding, Init::normal(kWeightDeviation),
                           {Component::kEmbedding});
  };
  const Value embedding = per_token("embedding");
  Value h = model.site(sites::Embedding{}, model.embed(embedding), {embedding});
  for (int64_t block = 0; block < model.blocks(); ++block) {
    h = model.site(sites::Stream{block}, h);
    h = h + attend(model, block, h);
    const Sublayer ffn{model, block, "ffn", Component::kFeedForward};
    h = h + (model.settings().text("ffn") == "moe" ? mixture_of_experts(ffn, h) : dense_feed_forward(ffn, h));
  }
  h = model.site(sites::Stream{model.blocks()}, h);

  const Value gain = model.parameter("final.gain", {model.width()}, Role::kVector, Init::constant(1));
  const Value head = model.settings().flag("tied") ? embedding : per_token("head");
  Value logits = linear(rms_norm(h, gain), head);
  if (const double cap = model.settings().number("softcap"); cap > 0) logits = tanh(logits / cap) * cap;
  return model.site(sites::Logits{}, logits, {head, gain});
}

Plugin describe() {
  const Schema options{
      Option::choice("ffn", {"swiglu", "relu", "relu2", "moe"},
                     "the kind of feed-forward layer; moe is a mixture of experts"),
      Option::count("hidden", 0, {0, 131072},
                    "the feed-forward width; 0 means 8/3 of the width for swiglu, and else 4 times it"),
      Option::count("heads", 0, {0, 1024}, "the heads of queries; 0 means width / head_dim"),
      Option::count("kv_heads", 0, {0, 1024}, "the heads of keys and values; 0 means as many as of queries"),
      Option::count("head_dim", 0, {0, 128}, "a head's width: 32, 64 or 128; 0 means width / heads, or 64"),
      Option::flag("qk_norm", false, "apply RMSNorm to each head's query and key, before RoPE"),
      Option::number("rope_base", 1e4, {1, 1e12}, "the base of RoPE's wavelengths"),
      Option::flag("tied", true, "use the embedding as the output head too"),
      Option::number("softcap", 0, {0, 1e6}, "c, where the logits z become c tanh(z / c); 0 means no cap"),
  };
  return {"transformer", 1, "A pre-norm Transformer with RoPE", with_expert_options(options), Backbone{build}};
}

}  // namespace
}  // namespace memgrid::transformer

MEMGRID_PLUGIN(memgrid::transformer::describe);
