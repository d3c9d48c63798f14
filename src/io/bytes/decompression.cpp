#include "io/bytes/decompression.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/array.hpp"
#include "base/errors.hpp"

namespace sparsetrain {
namespace {

std::string_view compression_name(Compression compression) {
  constexpr std::array kNames{"deflate", "gzip", "bzip2", "zstd", "xz"};
  return kNames[static_cast<std::size_t>(compression)];
}

class Decompressor {
 public:
  Decompressor(ByteSource packed, Compression compression)
      : packed_(std::move(packed)),
        compression_(compression),
        buffer_(std::min(packed_.size().value_or(kBufferBytes), kBufferBytes)) {}

  Index pull(std::span<std::byte> bytes) {
    bytes = bytes.first(std::min(bytes.size(), kLongestPull));
    std::span<std::byte> room = bytes;
    while (room.size() == bytes.size() && (codec_ || start_stream())) {
      if (input_.empty()) refill();
      const bool starved = input_.empty();
      const Codec::State state = codec_->advance(input_, room);
      if (state == Codec::State::kDamaged) refuse_stream("damaged");
      if (state == Codec::State::kWindowTooLarge) {
        refuse_file(packed_.name(),
                    "it was compressed with a window beyond the limit of 128 MB. Decompress it "
                    "first, as with zstd -d --long=31 or xz -d.");
      }
      if (state == Codec::State::kEnded) codec_.reset();
      if (codec_ && starved && room.size() == bytes.size()) refuse_stream("cut short");
    }
    const Index count = std::ssize(bytes) - std::ssize(room);
    produced_ += count;
    require_plausible_expansion();
    return count;
  }

 private:
  static constexpr Index kBufferBytes = Index{1} << 18;
  static constexpr std::size_t kLongestPull = std::size_t{1} << 22;

  Index consumed() const { return packed_.position() - std::ssize(input_); }

  void refill() {
    if (!input_.empty()) std::memmove(buffer_.data(), input_.data(), input_.size());
    const Index added = packed_.read_some(std::span<std::byte>(buffer_).subspan(input_.size()));
    input_ = {buffer_.data(), input_.size() + added};
  }

  bool start_stream() {
    if (consumed() > 0) {
      if (compression_ == Compression::kDeflate) return false;
      // Tapes and some archivers pad with zeros.
      do {
        if (input_.empty()) refill();
        if (input_.empty()) return false;
        input_ = {std::ranges::find_if(input_, [](std::byte b) { return b != std::byte{0}; }),
                  input_.end()};
      } while (input_.empty());
    }
    // ISA-L 2.30 misreads a gzip header that comes in two pieces.
    if (std::ssize(input_) < kBufferBytes / 2) refill();
    codec_ = make_decompressor(compression_);
    if (!codec_) {
      refuse_file(packed_.name(),
                  "this build of sparsetrain lacks {0}. Unpack it with {0} -d, or install {1} and "
                  "build again.",
                  compression_name(compression_),
                  compression_ == Compression::kXz ? "liblzma-dev" : "libzstd-dev");
    }
    return true;
  }

  /// Only endless repeats of a byte or two pack this well, and readers that keep nothing of those,
  /// such as zeros or blank lines, would go on for hours. A member of an archive states its size.
  void require_plausible_expansion() const {
    constexpr Index kAlwaysAllowed = Index{64} << 20;
    const Index most = compression_ == Compression::kGzip    ? 1000
                       : compression_ == Compression::kBzip2 ? 100'000
                                                             : 5000;
    if (compression_ == Compression::kDeflate || produced_ <= kAlwaysAllowed) return;
    if (produced_ / most > consumed()) {
      refuse_file(packed_.name(),
                  "it expands more than {}-fold, like a decompression bomb. If it is real data, "
                  "decompress it first.",
                  most);
    }
  }

  [[noreturn]] void refuse_stream(std::string_view fault) const {
    refuse_file(packed_.name(), "its {} data is {} at byte {}. Save or copy it again.",
                compression_name(compression_), fault, consumed());
  }

  ByteSource packed_;
  Compression compression_;
  Array<std::byte> buffer_;
  std::span<const std::byte> input_;
  std::unique_ptr<Codec> codec_;  ///< null between streams
  Index produced_ = 0;
};

}  // namespace

ByteSource decompress(ByteSource packed, Compression compression) {
  ByteSource::Facts facts{.name = packed.name(), .compression = compression_name(compression)};
  const auto decompressor = std::make_shared<Decompressor>(std::move(packed), compression);
  return {std::move(facts), std::bind_front(&Decompressor::pull, decompressor)};
}

}  // namespace sparsetrain
