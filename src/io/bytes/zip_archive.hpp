#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/array.hpp"
#include "io/bytes/byte_source.hpp"

struct zip;

namespace sparsetrain {

/// With the next two bytes, since text may start with "PK" too.
inline constexpr std::string_view kZipMagic = "PK\x03\x04";

/// Reads a zip file. Damage, a wrong checksum included, is an InputError.
class ZipArchive {
 public:
  /// A source that is not a plain file is read into memory.
  explicit ZipArchive(ByteSource source);

  const std::string& name() const { return name_; }
  bool has(const std::string& member) const;
  std::vector<std::string> members() const;

  /// The archive must outlive the source. Each source may be read by another thread.
  ByteSource open(const std::string& member) const;

 private:
  std::shared_ptr<zip> open_directory() const;

  std::string name_;
  bool in_memory_;
  Array<std::byte> bytes_;
  Index size_ = 0;
  std::shared_ptr<zip> directory_;
};

}  // namespace sparsetrain
