#pragma once

// The places in a backbone that others may touch. Every site holds a value [batch, time, width].

#include <compare>
#include <cstdint>

namespace memgrid {

/// Write one of the types in memgrid::sites, such as sites::Stream{2}. Blocks are counted from 0.
struct Site {
  enum class Kind {
    kEmbedding,
    kStream,
    kAttentionValues,
    kAttentionOutput,
    kFeedForwardHidden,
    kFeedForwardOutput,
    kLogits
  };
  Kind kind = Kind::kEmbedding;
  int64_t block = 0;

  auto operator<=>(const Site&) const = default;  // NOLINT(modernize-use-nullptr): clang 14 errs.
};

namespace sites {

template <Site::Kind Which>
struct OfModel : Site {
  constexpr OfModel() : Site{Which} {}
};

template <Site::Kind Which>
struct OfBlock : Site {
  constexpr explicit OfBlock(int64_t number) : Site{Which, number} {}
};

/// The tokens' embeddings, which start the residual stream.
using Embedding = OfModel<Site::Kind::kEmbedding>;
/// The residual stream before a block. The block past the last means the stream after all of them.
using Stream = OfBlock<Site::Kind::kStream>;
/// Attention's values, with their heads side by side.
using AttentionValues = OfBlock<Site::Kind::kAttentionValues>;
/// What attention adds to the stream.
using AttentionOutput = OfBlock<Site::Kind::kAttentionOutput>;
/// The feed-forward layer's hidden units, after their activation function.
using FeedForwardHidden = OfBlock<Site::Kind::kFeedForwardHidden>;
/// What the feed-forward layer adds to the stream.
using FeedForwardOutput = OfBlock<Site::Kind::kFeedForwardOutput>;
/// The logits. memgrid takes their softmax afterwards, so any change to them still gives a distribution.
using Logits = OfModel<Site::Kind::kLogits>;

}  // namespace sites
}  // namespace memgrid
