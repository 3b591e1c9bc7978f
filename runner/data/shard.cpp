#include "data/shard.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "data/parallel.hpp"
#include "data/tokenizer_model.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace memgrid {
namespace {

/// Part of the stored hash's definition.
constexpr int64_t kBlockTokens = 1 << 20;

/// Calls `work(first, count)` on several threads.
void for_each_block(int64_t tokens, const std::function<void(int64_t, int64_t)>& work) {
  for_each_index((tokens + kBlockTokens - 1) / kBlockTokens, std::min<int64_t>(usable_cores(), 16), [&](int64_t block) {
    work(block * kBlockTokens, std::min(kBlockTokens, tokens - block * kBlockTokens));
  });
}

/// Exact for every value that could be a token.
double number_at(const char* at, const Dtype& dtype) {
  uint64_t bits = 0;
  for (int64_t i = 0; i < dtype.bytes; ++i) {
    bits = bits << 8 | static_cast<uint8_t>(at[dtype.is_big_endian ? i : dtype.bytes - 1 - i]);
  }
  if (dtype.kind == Dtype::Kind::kFloat) {
    return dtype.bytes == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
  }
  if (dtype.kind == Dtype::Kind::kUnsigned) return static_cast<double>(bits);
  const int64_t spare = 64 - 8 * dtype.bytes;
  return static_cast<double>(static_cast<int64_t>(bits << spare) >> spare);
}

/// Where an array that is stored column by column keeps the element that comes `index`th row by row.
int64_t fortran_place(const std::vector<int64_t>& shape, int64_t index) {
  int64_t place = 0;
  for (auto side = shape.rbegin(); side != shape.rend(); index /= *side++) place = place * *side + index % *side;
  return place;
}

/// The usual case, at the speed of memory. Returns false if a token needs more than 16 bits.
bool narrow_32_bits(const char* from, std::span<Token> to) {
  uint32_t all = 0;
  for (size_t i = 0; i < to.size(); ++i) {
    uint32_t token = 0;
    std::memcpy(&token, from + sizeof token * i, sizeof token);
    all |= token;
    to[i] = token;
  }
  return all < kLargestVocab;
}

[[noreturn]] void refuse_value(const fs::path& path, double value, int64_t position, const Dtype& dtype) {
  const std::string why = value >= kLargestVocab ? fmt::format("and memgrid supports vocabularies of up to {} tokens",
                                                               with_commas(kLargestVocab))
                                                 : "which is no token";
  throw Error(fmt::format("{}, read as {}, has the value {} at position {}, {}", path.string(), dtype.name(), value,
                          with_commas(position), why));
}

/// Shared, so that its pages keep their tokens when a reader gives them back, as those of a mapped file do.
std::shared_ptr<Token> allocate_tokens(const fs::path& path, size_t count) {
  const size_t bytes = std::max<size_t>(1, count * sizeof(Token));
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    throw Error(fmt::format("cannot get {} of memory for the tokens of {}", short_bytes(bytes), path.string()));
  return {static_cast<Token*>(start), [bytes](Token* tokens) { munmap(tokens, bytes); }};
}

void convert(const fs::path& path, const MappedFile& file, const ShardLayout& layout, std::span<Token> tokens) {
  const Dtype dtype = layout.dtype;
  const std::string_view body = file.bytes().substr(layout.offset);
  const bool is_in_order = layout.fortran_shape.empty();
  const bool is_usual = is_in_order && dtype.bytes == 4 && dtype.kind != Dtype::Kind::kFloat && !dtype.is_big_endian;
  for_each_block(layout.tokens, [&](int64_t first, int64_t count) {
    const std::string_view block = body.substr(first * dtype.bytes, count * dtype.bytes);
    const bool is_done = is_usual && narrow_32_bits(block.data(), tokens.subspan(first, count));
    for (int64_t i = first; !is_done && i < first + count; ++i) {
      const double value =
          number_at(&body[(is_in_order ? i : fortran_place(layout.fortran_shape, i)) * dtype.bytes], dtype);
      if (!(value >= 0 && value < kLargestVocab) || value != static_cast<Token>(value))
        refuse_value(path, value, i, dtype);
      tokens[i] = static_cast<Token>(value);
    }
    if (is_in_order) file.forget(block);
  });
}

}  // namespace

Shard::Shard(const fs::path& path) : path_(path), file_(std::make_shared<MappedFile>(path)) {
  map_or_convert(llmc_layout(path, file_->bytes()));
}

Shard::Shard(fs::path path, std::shared_ptr<const MappedFile> file, const ShardLayout& layout)
    : path_(std::move(path)), file_(std::move(file)) {
  map_or_convert(layout);
}

Shard::Shard(fs::path path, Tokens tokens)
    : path_(std::move(path)),
      converted_(allocate_tokens(path_, tokens.size())),
      tokens_(converted_.get(), tokens.size()) {
  std::ranges::copy(tokens, converted_.get());
  scan();
}

void Shard::map_or_convert(const ShardLayout& layout) {
  const Dtype dtype = layout.dtype;
  if (dtype.bytes == sizeof(Token) && !dtype.is_big_endian && layout.fortran_shape.empty() &&
      layout.offset % dtype.bytes == 0) {
    tokens_ = {reinterpret_cast<const Token*>(file_->bytes().data() + layout.offset),
               static_cast<size_t>(layout.tokens)};
    scan();
    // Converting names the first negative value.
    if (dtype.kind == Dtype::Kind::kUnsigned || largest_ <= INT16_MAX) return;
  }
  converted_ = allocate_tokens(path_, layout.tokens);
  const std::span<Token> tokens(converted_.get(), layout.tokens);
  convert(path_, *std::exchange(file_, nullptr), layout, tokens);
  tokens_ = tokens;
  scan();
}

Shard Shard::part(int64_t first, int64_t count) const {
  Shard part = *this;
  part.tokens_ = tokens_.subspan(first, std::min(count, std::ssize(tokens_) - first));
  part.scan();
  return part;
}

void Shard::scan() {
  std::vector<uint64_t> hashes((tokens_.size() + kBlockTokens - 1) / kBlockTokens);
  std::vector<Token> largest(hashes.size());
  for_each_block(std::ssize(tokens_), [&](int64_t first, int64_t count) {
    const Tokens block = tokens_.subspan(first, count);
    hashes[first / kBlockTokens] = hash_bytes(raw_bytes(block));
    Token most = 0;
    for (const Token token : block) most = std::max(most, token);
    largest[first / kBlockTokens] = most;
    if (file_) file_->forget(raw_bytes(block));
  });
  largest_ = 0;
  for (const Token most : largest) largest_ = std::max(largest_, most);
  hash_ = to_hex(hash_bytes({reinterpret_cast<const char*>(hashes.data()), hashes.size() * sizeof(uint64_t)}));
}

}  // namespace memgrid
