#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/arithmetic.hpp"
#include "io/bytes/byte_source.hpp"

namespace sparsetrain {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads one array in NumPy's .npy format, versions 1 to 3, in either byte order. The constructor
/// checks that the source holds what the header claims. Where only reading can tell, as for a
/// compressed file, read() does: check that memory suffices before you allocate count() elements.
class NpyReader {
 public:
  explicit NpyReader(ByteSource source);

  const std::string& name() const { return source_.name(); }
  const ByteSource& source() const { return source_; }
  const std::vector<Index>& shape() const { return shape_; }
  std::string shape_text() const;
  Index count() const { return count_; }
  bool fortran_order() const { return fortran_order_; }
  bool holds_bools() const { return kind_ == 'b'; }
  bool holds_text() const { return kind_ == 'S' || kind_ == 'U'; }

  /// Converts the next elements. T is float, long double or, for integer arrays alone, Index.
  template <class T>
  void read(std::span<T> values);

  /// Calls `visit(position, value)` for all elements, in the order in which they are stored.
  template <class T, class Visit>
  void for_each(const Visit& visit) {
    std::vector<T> chunk(std::min(count_, kChunk));
    for (Index first = 0; first < count_; first += kChunk) {
      const Index length = std::min(kChunk, count_ - first);
      read(std::span(chunk).first(length));
      for (Index i = 0; i < length; ++i) visit(first + i, chunk[i]);
    }
  }

  /// Reads the next indices of an integer array, up to one that is not in [0, bound). Returns that
  /// one's place in `indices`, and its value.
  std::optional<std::pair<Index, Index>> read_indices(std::span<std::int32_t> indices, Index bound);

  /// The next element of an array that holds_text(), as UTF-8.
  std::string read_text();

 private:
  static constexpr Index kChunk = 1 << 16;

  void parse_header(std::string_view header);
  void read_stored(std::span<std::byte> bytes);
  std::span<const std::byte> next_elements(Index count);
  [[noreturn]] void refuse_size(std::string_view what_follows) const;

  ByteSource source_;
  std::string type_;
  char kind_ = 0;
  Index element_bytes_ = 0;
  bool fortran_order_ = false;
  std::vector<Index> shape_;
  Index count_ = 1;
  Index unread_bytes_ = 0;
  std::vector<std::byte> buffer_;
};

/// All that precedes the elements of a C-ordered array whose type is such as "<f4".
std::string npy_header(std::string_view type, const std::vector<Index>& shape);

}  // namespace sparsetrain
