#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace sparsetrain {

enum class Compression { kDeflate, kGzip, kBzip2, kZstd, kXz };

/// Compresses or decompresses one stream, a piece at a time.
class Codec {
 public:
  enum class State { kGoing, kEnded, kDamaged, kWindowTooLarge };

  Codec() = default;
  virtual ~Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;

  /// Drops from `input` what it used and from `output` what it filled. Neither may exceed
  /// 4 GB. An empty input tells a compressor to finish.
  virtual State advance(std::span<const std::byte>& input, std::span<std::byte>& output) = 0;
};

/// Null if the library for it was not built in.
std::unique_ptr<Codec> make_decompressor(Compression compression);
std::unique_ptr<Codec> make_compressor(Compression compression);

/// Continues the CRC-32 of zip and gzip, which starts from 0.
std::uint32_t extend_crc(std::uint32_t crc, std::span<const std::byte> bytes);

}  // namespace sparsetrain
