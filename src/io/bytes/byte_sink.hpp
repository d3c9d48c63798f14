#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/bytes/atomic_file.hpp"
#include "io/bytes/codec.hpp"

namespace sparsetrain {

/// An AtomicFile that is written in order, and compressed if its name ends in .gz or .bz2. It has
/// no buffer of its own, so append large pieces.
class ByteSink {
 public:
  explicit ByteSink(const std::filesystem::path& path);

  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  void commit();

 private:
  Codec::State compress(std::span<const std::byte>& bytes);

  AtomicFile file_;
  std::unique_ptr<Codec> compressor_;
  std::vector<std::byte> compressed_;
};

/// The ending that names the format, in lower case: ".svm" for both "x.svm" and "x.SVM.gz".
std::string format_ending(const std::filesystem::path& path);

}  // namespace sparsetrain
