#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "io/bytes/spill_buffer.hpp"

namespace sparsetrain {

/// A SpillBuffer for what each row has one of, such as its label or its offset. Every rank reads
/// all of these in each epoch, so on disk a block takes a byte or a float for each, where that is
/// exact. With `kAscending` it keeps their differences.
template <class T, bool kAscending = false>
class PackedNumbers {
 public:
  static constexpr Index kBlock = 4096;

  explicit PackedNumbers(const std::string& name) : held_(name), packed_(name) {}

  Index size() const { return is_spilled_ ? blocks_.back().first : held_.size(); }
  Index bytes_on_disk() const { return packed_.size(); }

  void append(std::span<const T> values) {
    if (!is_spilled_) return held_.append(values);
    for (Index i = 0; i < divide_up(std::ssize(values), kBlock); ++i) {
      const Range part = piece(std::ssize(values), kBlock, i);
      Array<T> block(values.subspan(part.begin, part.size()));
      const T last = block[part.size() - 1];
      if (kAscending) {
        std::adjacent_difference(block.begin(), block.end(), block.begin());
        block[0] -= blocks_.back().before;
      }
      if (!pack_as<std::int8_t>(block) && !pack_as<float>(block))
        packed_.append(std::as_bytes(std::span(block)));
      blocks_.push_back({size() + part.size(), packed_.size(), last});
    }
  }

  void spill() {
    if (std::exchange(is_spilled_, true)) return;
    packed_.spill();
    append(held_.take());
  }

  Array<T> read(Range range) const {
    if (!is_spilled_) return held_.read(range);
    Array<T> values(range.size());
    if (range.size() == 0) return values;
    const auto first = std::ranges::upper_bound(blocks_, range.begin, {}, &Block::first) - 1;
    const auto end = std::ranges::lower_bound(blocks_, range.end, {}, &Block::first);
    const Array<std::byte> bytes = packed_.read({first->byte, end->byte});
    for (auto block = first; block != end; ++block) {
      const Index width = (block[1].byte - block->byte) / (block[1].first - block->first);
      const auto unpack = width == 1   ? unpack_as<std::int8_t>
                          : width == 4 ? unpack_as<float>
                                       : unpack_as<T>;
      const Index begin = std::max(block->first, range.begin);
      unpack(bytes.data() + (block->byte - first->byte), block->before,
             {begin - block->first, std::min(block[1].first, range.end) - block->first},
             values.data() + (begin - range.begin));
    }
    return values;
  }

  /// Hands over all, unless it was spilled.
  Array<T> take() { return held_.take(); }

 private:
  struct Block {
    Index first = 0;
    Index byte = 0;
    T before = 0;  ///< the last number of the block before
  };

  template <class Narrow>
  bool pack_as(std::span<const T> values) {
    constexpr T kMost = sizeof(Narrow) == 1 ? 127 : 1 << 24;
    Array<Narrow> narrow(std::ssize(values));
    for (Index i = 0; i < narrow.size(); ++i) {
      if (!(values[i] >= -kMost && values[i] <= kMost)) return false;
      narrow[i] = static_cast<Narrow>(values[i]);
      if (static_cast<T>(narrow[i]) != values[i]) return false;
    }
    packed_.append(std::as_bytes(std::span(narrow)));
    return true;
  }

  template <class Narrow>
  static void unpack_as(const std::byte* bytes, T value, Range wanted, T* to) {
    for (Index i = kAscending ? 0 : wanted.begin; i < wanted.end; ++i) {
      Narrow narrow;
      std::memcpy(&narrow, bytes + bytes_of<Narrow>(i), sizeof(Narrow));
      value = kAscending ? value + static_cast<T>(narrow) : static_cast<T>(narrow);
      if (i >= wanted.begin) *to++ = value;
    }
  }

  SpillBuffer<T> held_;  ///< never spilled
  SpillBuffer<std::byte> packed_;
  std::vector<Block> blocks_{1};  ///< and then the one to come
  bool is_spilled_ = false;
};

using PackedOffsets = PackedNumbers<Index, true>;

}  // namespace sparsetrain
