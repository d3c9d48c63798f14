#include "io/bytes/byte_sink.hpp"

#include <algorithm>
#include <cctype>

#include "base/bytes.hpp"
#include "base/errors.hpp"

namespace sparsetrain {
namespace {

constexpr std::size_t kCompressedAtOnce = std::size_t{1} << 20;

std::string lower_case_ending(const std::filesystem::path& path) {
  std::string ending = path.extension().string();
  for (char& c : ending) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return ending;
}

}  // namespace

ByteSink::ByteSink(const std::filesystem::path& path) : file_(path) {
  const std::string ending = lower_case_ending(path);
  if (ending == ".gz") compressor_ = make_compressor(Compression::kGzip);
  if (ending == ".bz2") compressor_ = make_compressor(Compression::kBzip2);
  if (compressor_) compressed_.resize(kCompressedAtOnce);
}

Codec::State ByteSink::compress(std::span<const std::byte>& bytes) {
  std::span<std::byte> room = compressed_;
  const Codec::State state = compressor_->advance(bytes, room);
  if (state == Codec::State::kDamaged) fail("The compression library failed.");
  file_.append(bytes_in(std::span(compressed_).first(compressed_.size() - room.size())));
  return state;
}

void ByteSink::append(std::span<const std::byte> bytes) {
  if (!compressor_) return file_.append(bytes_in(bytes));
  while (!bytes.empty()) {
    std::span<const std::byte> part = bytes.first(std::min(bytes.size(), kCompressedAtOnce));
    bytes = bytes.subspan(part.size());
    while (!part.empty()) compress(part);
  }
}

void ByteSink::commit() {
  std::span<const std::byte> nothing;
  while (compressor_ && compress(nothing) != Codec::State::kEnded) {
  }
  file_.commit();
}

std::string format_ending(const std::filesystem::path& path) {
  const std::string ending = lower_case_ending(path);
  return ending == ".gz" || ending == ".bz2" ? lower_case_ending(path.stem()) : ending;
}

}  // namespace sparsetrain
