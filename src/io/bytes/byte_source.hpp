#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/input_file.hpp"

namespace sparsetrain {

/// Bytes that are read once, in order: a file or a pipe, decompressed if need be, or a member of an
/// archive. Every failure, a wrong checksum included, is an InputError that names the source.
class ByteSource {
 public:
  /// Fills the start of a span that is not empty, and returns how much: 0 only at the end.
  using Pull = std::function<Index(std::span<std::byte>)>;

  struct Facts {
    std::string name;
    std::optional<Index> size{};              ///< of all that can be read
    std::string_view compression{};           ///< such as "gzip", or empty
    std::shared_ptr<const InputFile> file{};  ///< one that holds just these bytes
  };

  ByteSource(Facts facts, Pull pull) : facts_(std::move(facts)), pull_(std::move(pull)) {}
  ByteSource(ByteSource&&) = default;
  ByteSource& operator=(ByteSource&&) = default;

  const std::string& name() const { return facts_.name; }
  std::optional<Index> size() const { return facts_.size; }
  Index position() const { return position_; }

  /// Null unless the bytes can also be read out of order, and by several threads.
  const InputFile* file() const { return facts_.file.get(); }

  /// The format with any compression, such as "LIBSVM text, gzip".
  std::string describe(std::string_view format) const;

  /// The next `count` bytes, or all that are left, which stay unread. Valid until the next call.
  std::string_view peek(Index count);
  bool starts_with(std::string_view magic) { return peek(std::ssize(magic)) == magic; }

  /// Fills `bytes` unless the source ends first. Returns how many it filled.
  Index read_some(std::span<std::byte> bytes);

  /// Fills all of `bytes`.
  void read(std::span<std::byte> bytes);

 private:
  Index pull_all(std::span<std::byte> bytes);

  Facts facts_;
  Pull pull_;
  std::string peeked_;
  std::size_t peeked_read_ = 0;
  Index position_ = 0;
  bool ended_ = false;
};

/// Opens a file or a pipe that is not empty. Its first bytes tell how it is compressed.
ByteSource open_bytes(const std::filesystem::path& path);

/// Calls open_bytes() as often as asked. A pipe is first copied to a scratch file.
std::function<ByteSource()> reopenable(const std::filesystem::path& path);

/// Like open_bytes(), for bytes in memory, which must outlive the source.
ByteSource bytes_in_memory(std::string name, std::string_view bytes);

}  // namespace sparsetrain
