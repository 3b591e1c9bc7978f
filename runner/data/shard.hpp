#pragma once

#include <memory>
#include <string>

#include "data/shard_layout.hpp"
#include "memgrid/data.hpp"

namespace memgrid {

/// The tokens of one file. Making one reads them once, on every core.
/// A file of 16-bit tokens stays mapped, and none of it is kept in memory. Any other is converted into memory.
class Shard {
 public:
  /// In llm.c's format.
  explicit Shard(const fs::path& path);
  /// Throws on a value that is not a 16-bit token.
  Shard(fs::path path, std::shared_ptr<const MappedFile> file, const ShardLayout& layout);
  /// Keeps a copy of tokens that were made from the file's.
  Shard(fs::path path, Tokens tokens);

  const fs::path& path() const { return path_; }
  Tokens tokens() const { return tokens_; }
  /// Of the tokens alone.
  const std::string& hash() const { return hash_; }
  Token largest() const { return largest_; }

  /// Up to `count` tokens from `first` on.
  Shard part(int64_t first, int64_t count = INT64_MAX) const;

 private:
  void map_or_convert(const ShardLayout& layout);
  void scan();

  fs::path path_;
  std::shared_ptr<const MappedFile> file_;  ///< One of these two holds the tokens.
  std::shared_ptr<Token> converted_;
  Tokens tokens_;
  std::string hash_;
  Token largest_ = 0;
};

inline std::string_view raw_bytes(Tokens tokens) {
  return {reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()};
}

}  // namespace memgrid
