#include "io/formats/npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/errors.hpp"

namespace sparsetrain {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr Index kLongestHeader = 1 << 16;
constexpr Index kLongestElement = 1 << 20;

/// IEEE binary16, which C++20 has no type for.
struct Half {
  std::uint16_t bits;

  explicit operator float() const {
    const std::uint32_t rest = bits & 0x7FFFU;
    const std::uint32_t exponent = rest >> 10;
    const std::uint32_t rebias = exponent == 31 ? 255 - 31 : 127 - 15;
    const float magnitude = exponent == 0 ? static_cast<float>(rest) * 0x1p-24F
                                          : std::bit_cast<float>((rest << 13) + (rebias << 23));
    return bits >> 15 != 0 ? -magnitude : magnitude;
  }
};

template <class Stored, class T>
bool convert_from(std::span<const std::byte> bytes, std::span<T> values) {
  if (bytes.size() != values.size() * sizeof(Stored)) return false;
  using Number = std::conditional_t<std::is_same_v<Stored, Half>, float, Stored>;
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, bytes.data() + i * sizeof stored, sizeof stored);
    values[i] = static_cast<T>(+static_cast<Number>(stored));
  }
  return true;
}

/// Converts from whichever of the types has the elements' size.
template <class... Stored, class T>
bool convert(std::span<const std::byte> bytes, std::span<T> values) {
  return (convert_from<Stored>(bytes, values) || ...);
}

/// The first index that is not in [0, bound). That there is none is found without branches.
template <class T>
std::optional<Index> first_outside(std::span<const T> indices, Index bound) {
  using Bits = std::make_unsigned_t<T>;
  const auto last = static_cast<Bits>(bound - 1);
  Bits signs = 0;
  for (const T index : indices)
    signs |= static_cast<Bits>(index) | (last - static_cast<Bits>(index));
  if (static_cast<T>(signs) >= 0) return std::nullopt;
  return std::ranges::find_if(indices, [&](T i) { return i < 0 || i >= bound; }) - indices.begin();
}

/// What follows `'key':` in the header, which is a Python dictionary literal.
std::string_view field(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(fmt::format("'{}'", key)));
  if (colon == std::string_view::npos) return {};
  return header.substr(std::min(header.find_first_not_of(' ', colon + 1), header.size()));
}

[[noreturn]] void refuse_header(const std::string& name) {
  refuse_file(name, "its .npy header is damaged. Save the array again with numpy.save.");
}

std::string shape_as_tuple(const std::vector<Index>& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

/// Returns false for what is not a character.
bool append_code_point(std::string& text, std::uint32_t code) {
  if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return false;
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<std::uint32_t, 4> kLeads{0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads[more] | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
  return true;
}

}  // namespace

NpyReader::NpyReader(ByteSource source) : source_(std::move(source)) {
  std::array<char, 8> start{};
  if (!source_.starts_with(kNpyMagic)) {
    refuse_file(name(), "this is not a .npy array. Save it with numpy.save.");
  }
  source_.read(std::as_writable_bytes(std::span(start)));
  const char version = start[kNpyMagic.size()];
  if (version < 1 || version > 3) refuse_header(name());
  std::uint32_t header_bytes = 0;
  const Index length_bytes = version == 1 ? 2 : 4;
  source_.read(std::as_writable_bytes(std::span(&header_bytes, 1)).first(length_bytes));
  if (header_bytes > kLongestHeader) refuse_header(name());
  std::string header(header_bytes, ' ');
  source_.read(std::as_writable_bytes(std::span(header)));
  parse_header(header);

  bool overflowed = false;
  for (const Index extent : shape_) overflowed |= __builtin_mul_overflow(count_, extent, &count_);
  overflowed |= __builtin_mul_overflow(count_, element_bytes_, &unread_bytes_);
  if (const std::optional<Index> size = source_.size()) {
    const Index held = *size - source_.position();
    if (overflowed || unread_bytes_ != held)
      refuse_size(fmt::format("the {} bytes that follow", held));
  }
  if (overflowed) refuse_size("any file");
  read_stored({});
}

void NpyReader::refuse_size(std::string_view what_follows) const {
  refuse_file(name(),
              "its header describes an array of shape {} and type {:?}, which does not fit {}. It "
              "is cut short or damaged: save or copy it again.",
              shape_text(), type_, what_follows);
}

void NpyReader::read_stored(std::span<std::byte> bytes) {
  if (source_.read_some(bytes) != std::ssize(bytes)) refuse_size("the fewer bytes that follow");
  unread_bytes_ -= std::ssize(bytes);
  // Checksums are compared only when a read reaches past the end.
  if (unread_bytes_ == 0 && !source_.peek(1).empty()) refuse_size("the further bytes that follow");
}

void NpyReader::parse_header(std::string_view header) {
  const std::string_view type = field(header, "descr");
  if (type.starts_with('[')) {
    refuse_file(name(), "it holds records, not numbers. Save one field: numpy.save(path, a[name])");
  }
  if (!type.starts_with('\'')) refuse_header(name());
  type_ = type.substr(1, type.find('\'', 1) - 1);
  kind_ = type_.size() > 1 ? type_[1] : '?';
  if (kind_ == 'O') {
    refuse_file(name(),
                "it holds pickled Python objects, which are unsafe to open. Save numbers with "
                "numpy.save(path, numpy.asarray(y, dtype=float)), class names with "
                "numpy.save(path, numpy.array(list(y))), or a sparse matrix with "
                "scipy.sparse.save_npz(path, x).");
  }
  std::int32_t size = 0;
  if (type_.size() > 2) std::from_chars(type_.data() + 2, type_.data() + type_.size(), size);
  if (size <= 0) refuse_header(name());
  element_bytes_ = kind_ == 'U' ? Index{4} * size : size;
  if (element_bytes_ > kLongestElement) {
    refuse_file(name(), "its type {:?} takes over {} bytes an element. Save shorter ones.", type_,
                kLongestElement);
  }

  const std::string_view order = field(header, "fortran_order");
  fortran_order_ = order.starts_with("True");
  if (!fortran_order_ && !order.starts_with("False")) refuse_header(name());

  std::string_view shape = field(header, "shape");
  if (!shape.starts_with('(') || shape.find(')') == std::string_view::npos) refuse_header(name());
  shape.remove_prefix(1);
  for (;;) {
    shape.remove_prefix(shape.find_first_not_of(", L"));  // Python 2 wrote 3L for 3.
    if (shape.starts_with(')')) break;
    Index extent = 0;
    const auto [end, error] = std::from_chars(shape.data(), shape.data() + shape.size(), extent);
    if (error != std::errc() || extent < 0) refuse_header(name());
    shape_.push_back(extent);
    shape.remove_prefix(end - shape.data());
  }
}

std::string NpyReader::shape_text() const { return shape_as_tuple(shape_); }

std::span<const std::byte> NpyReader::next_elements(Index count) {
  buffer_.resize(count * element_bytes_);
  read_stored(buffer_);
  const Index unit = kind_ == 'U' ? 4 : element_bytes_;
  if (type_.starts_with('>') && kind_ != 'S') {
    for (auto first = buffer_.begin(); first != buffer_.end(); first += unit) {
      std::reverse(first, first + unit);
    }
  }
  return buffer_;
}

template <class T>
void NpyReader::read(std::span<T> values) {
  const auto convert_next = [&](std::span<T> chunk) {
    if (element_bytes_ > bytes_of<long double>(1)) return false;
    if (std::is_same_v<T, float> && type_ == "<f4") {
      read_stored(std::as_writable_bytes(chunk));
      return true;
    }
    const std::span<const std::byte> bytes = next_elements(std::ssize(chunk));
    if (kind_ == 'i') {
      return convert<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(bytes, chunk);
    }
    if (kind_ == 'u' || kind_ == 'b') {
      return convert<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(bytes, chunk);
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (kind_ == 'f') return convert<Half, float, double, long double>(bytes, chunk);
    }
    return false;
  };
  for (Index first = 0; first < std::ssize(values); first += kChunk) {
    if (convert_next(values.subspan(first, std::min(kChunk, std::ssize(values) - first)))) continue;
    const char* held = kind_ == 'c' ? "complex numbers" : holds_text() ? "text" : "values";
    refuse_file(name(), "it holds {} of type {:?}. Convert them to {} and save again.", held, type_,
                std::is_floating_point_v<T> ? "real numbers" : "integers");
  }
}

template void NpyReader::read(std::span<float>);
template void NpyReader::read(std::span<long double>);
template void NpyReader::read(std::span<Index>);

std::optional<std::pair<Index, Index>> NpyReader::read_indices(std::span<std::int32_t> indices,
                                                               Index bound) {
  std::vector<Index> wide;
  for (Index first = 0; first < std::ssize(indices); first += kChunk) {
    const std::span chunk = indices.subspan(first, std::min(kChunk, std::ssize(indices) - first));
    if (type_ == "<i4") {
      read_stored(std::as_writable_bytes(chunk));
      if (const auto outside = first_outside<std::int32_t>(chunk, bound)) {
        return std::pair{first + *outside, chunk[*outside]};
      }
      continue;
    }
    wide.resize(chunk.size());
    read(std::span(wide));
    if (const auto outside = first_outside<Index>(wide, bound)) {
      return std::pair{first + *outside, wide[*outside]};
    }
    std::ranges::transform(wide, chunk.begin(),
                           [](Index i) { return static_cast<std::int32_t>(i); });
  }
  return std::nullopt;
}

std::string NpyReader::read_text() {
  const std::span<const std::byte> element = next_elements(1);
  std::string text;
  if (kind_ == 'S') text.assign(reinterpret_cast<const char*>(element.data()), element.size());
  for (std::size_t i = 0; kind_ == 'U' && i < element.size(); i += 4) {
    std::uint32_t code = 0;
    std::memcpy(&code, &element[i], sizeof code);
    if (!append_code_point(text, code)) {
      refuse_file(name(), "its text holds U+{:X}, which is no character. Save the array again.",
                  code);
    }
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

std::string npy_header(std::string_view type, const std::vector<Index>& shape) {
  constexpr Index kDataOffset = 128;
  constexpr Index kHeaderBytes = kDataOffset - 10;
  const std::string fields = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}, }}",
                                         type, shape_as_tuple(shape));
  return fmt::format("{}{:c}{:c}{:c}{:c}{:<{}}\n", kNpyMagic, 1, 0, kHeaderBytes, 0, fields,
                     kHeaderBytes - 1);
}

}  // namespace sparsetrain
