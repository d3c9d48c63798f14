#include "io/bytes/codec.hpp"

#include <bzlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include <new>
#include <type_traits>

#if SPARSETRAIN_BUILT_WITH_ISAL
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#endif
#if SPARSETRAIN_BUILT_WITH_LZMA
#include <lzma.h>
#endif
#if SPARSETRAIN_BUILT_WITH_ZSTD
#include <zstd.h>
#include <zstd_errors.h>
#endif

namespace sparsetrain {
namespace {

constexpr int kGzipWindow = MAX_WBITS + 16;

/// Returns what `call` does. All the libraries but zstd name these fields alike.
template <class Stream, class Call>
int call_codec(Stream& stream, std::span<const std::byte>& input, std::span<std::byte>& output,
               const Call& call) {
  using Byte = std::remove_pointer_t<decltype(stream.next_out)>;
  stream.next_in = reinterpret_cast<Byte*>(const_cast<std::byte*>(input.data()));
  stream.avail_in = static_cast<unsigned>(input.size());
  stream.next_out = reinterpret_cast<Byte*>(output.data());
  stream.avail_out = static_cast<unsigned>(output.size());
  const int status = call(&stream);
  input = input.last(stream.avail_in);
  output = output.last(stream.avail_out);
  return status;
}

class ZlibCodec final : public Codec {
 public:
  ZlibCodec(bool compresses, Compression compression) : compresses_(compresses) {
    const int window = compression == Compression::kGzip ? kGzipWindow : -MAX_WBITS;
    const int status = compresses ? deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, window,
                                                 MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY)
                                  : inflateInit2(&stream_, window);
    if (status != Z_OK) throw std::bad_alloc();
  }
  ~ZlibCodec() override { (compresses_ ? deflateEnd : inflateEnd)(&stream_); }

  State advance(std::span<const std::byte>& input, std::span<std::byte>& output) override {
    const int status = call_codec(stream_, input, output, [&](z_stream* stream) {
      return compresses_ ? deflate(stream, input.empty() ? Z_FINISH : Z_NO_FLUSH)
                         : inflate(stream, Z_NO_FLUSH);
    });
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_STREAM_END) return State::kEnded;
    return status == Z_OK || status == Z_BUF_ERROR ? State::kGoing : State::kDamaged;
  }

 private:
  bool compresses_;
  z_stream stream_{};
};

class Bzip2Codec final : public Codec {
 public:
  explicit Bzip2Codec(bool compresses) : compresses_(compresses) {
    constexpr int kLargestBlocks = 9;
    const int status = compresses ? BZ2_bzCompressInit(&stream_, kLargestBlocks, 0, 0)
                                  : BZ2_bzDecompressInit(&stream_, 0, 0);
    if (status != BZ_OK) throw std::bad_alloc();
  }
  ~Bzip2Codec() override { (compresses_ ? BZ2_bzCompressEnd : BZ2_bzDecompressEnd)(&stream_); }

  State advance(std::span<const std::byte>& input, std::span<std::byte>& output) override {
    const int status = call_codec(stream_, input, output, [&](bz_stream* stream) {
      return compresses_ ? BZ2_bzCompress(stream, input.empty() ? BZ_FINISH : BZ_RUN)
                         : BZ2_bzDecompress(stream);
    });
    if (status == BZ_MEM_ERROR) throw std::bad_alloc();
    if (status == BZ_STREAM_END) return State::kEnded;
    return status >= BZ_OK ? State::kGoing : State::kDamaged;
  }

 private:
  bool compresses_;
  bz_stream stream_{};
};

#if SPARSETRAIN_BUILT_WITH_ISAL
class IsalInflater final : public Codec {
 public:
  explicit IsalInflater(Compression compression) {
    isal_inflate_init(&stream_);
    stream_.crc_flag = compression == Compression::kGzip ? ISAL_GZIP : ISAL_DEFLATE;
  }

  State advance(std::span<const std::byte>& input, std::span<std::byte>& output) override {
    if (call_codec(stream_, input, output, isal_inflate) != ISAL_DECOMP_OK) return State::kDamaged;
    return stream_.block_state == ISAL_BLOCK_FINISH ? State::kEnded : State::kGoing;
  }

 private:
  inflate_state stream_{};
};
#endif

#if SPARSETRAIN_BUILT_WITH_LZMA
class XzDecoder final : public Codec {
 public:
  XzDecoder() {
    constexpr std::uint64_t kMostMemory = std::uint64_t{1} << 27;  // xz -9 needs half of it.
    if (lzma_stream_decoder(&stream_, kMostMemory, 0) != LZMA_OK) throw std::bad_alloc();
  }
  ~XzDecoder() override { lzma_end(&stream_); }

  State advance(std::span<const std::byte>& input, std::span<std::byte>& output) override {
    const int status = call_codec(stream_, input, output,
                                  [](lzma_stream* stream) { return lzma_code(stream, LZMA_RUN); });
    if (status == LZMA_MEM_ERROR) throw std::bad_alloc();
    if (status == LZMA_MEMLIMIT_ERROR) return State::kWindowTooLarge;
    if (status == LZMA_STREAM_END) return State::kEnded;
    return status == LZMA_OK || status == LZMA_BUF_ERROR ? State::kGoing : State::kDamaged;
  }

 private:
  lzma_stream stream_{};
};
#endif

#if SPARSETRAIN_BUILT_WITH_ZSTD
class ZstdDecoder final : public Codec {
 public:
  ZstdDecoder() {
    if (stream_ == nullptr) throw std::bad_alloc();
  }
  ~ZstdDecoder() override { ZSTD_freeDStream(stream_); }

  State advance(std::span<const std::byte>& input, std::span<std::byte>& output) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const std::size_t wanted = ZSTD_decompressStream(stream_, &to, &from);
    input = input.subspan(from.pos);
    output = output.subspan(to.pos);
    if (ZSTD_getErrorCode(wanted) == ZSTD_error_frameParameter_windowTooLarge)
      return State::kWindowTooLarge;
    return ZSTD_isError(wanted) != 0 ? State::kDamaged
           : wanted == 0             ? State::kEnded
                                     : State::kGoing;
  }

 private:
  ZSTD_DStream* stream_ = ZSTD_createDStream();
};
#endif

}  // namespace

std::unique_ptr<Codec> make_decompressor(Compression compression) {
  if (compression == Compression::kBzip2) return std::make_unique<Bzip2Codec>(false);
#if SPARSETRAIN_BUILT_WITH_LZMA
  if (compression == Compression::kXz) return std::make_unique<XzDecoder>();
#endif
#if SPARSETRAIN_BUILT_WITH_ZSTD
  if (compression == Compression::kZstd) return std::make_unique<ZstdDecoder>();
#endif
  if (compression != Compression::kGzip && compression != Compression::kDeflate) return nullptr;
#if SPARSETRAIN_BUILT_WITH_ISAL
  return std::make_unique<IsalInflater>(compression);
#else
  return std::make_unique<ZlibCodec>(false, compression);
#endif
}

std::unique_ptr<Codec> make_compressor(Compression compression) {
  if (compression == Compression::kBzip2) return std::make_unique<Bzip2Codec>(true);
  return std::make_unique<ZlibCodec>(true, compression);
}

std::uint32_t extend_crc(std::uint32_t crc, std::span<const std::byte> bytes) {
  const auto* start = reinterpret_cast<const unsigned char*>(bytes.data());
#if SPARSETRAIN_BUILT_WITH_ISAL
  return crc32_gzip_refl(crc, start, bytes.size());
#else
  return static_cast<std::uint32_t>(crc32_z(crc, start, bytes.size()));
#endif
}

}  // namespace sparsetrain
