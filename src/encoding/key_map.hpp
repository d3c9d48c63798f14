#pragma once

#include <cstdint>
#include <span>

#include "base/array.hpp"

namespace sparsetrain {

/// A number for each of some 64-bit hashes. Unlike an IdList it compares no text, so a look-up
/// reads one cache line. Two of a hundred million values share a hash once in 3,000 tables, and are
/// then taken for one.
class KeyMap {
 public:
  struct Slot {
    std::uint64_t key;
    Index number;  ///< 0 in a slot that is free
  };

  Index size() const { return size_; }
  std::span<const Slot> slots() const { return slots_; }

  /// 0 if it has none.
  Index find(std::uint64_t key) const { return slots_[place_of(key)].number; }
  void prefetch(std::uint64_t key) const { __builtin_prefetch(&slots_[first_place(key)]); }

  /// Adds more than 0 to its number, and returns the sum. Throws an InputError if memory is short.
  Index add(std::uint64_t key, Index more) {
    if (2 * size_ >= slots_.size()) grow();
    Slot& slot = slots_[place_of(key)];
    size_ += slot.number == 0 ? 1 : 0;
    slot.key = key;
    return slot.number += more;
  }

 private:
  // By the high bits, so that growing walks both tables in order.
  Index first_place(std::uint64_t key) const { return static_cast<Index>(key >> shift_); }

  Index place_of(std::uint64_t key) const {
    Index place = first_place(key);
    // One test for both endings is mispredicted less often than two.
    while (std::min(slots_[place].key ^ key, static_cast<std::uint64_t>(slots_[place].number)) != 0)
      place = (place + 1) & (slots_.size() - 1);
    return place;
  }

  void grow();

  Array<Slot> slots_{Index{2}};
  int shift_ = 63;
  Index size_ = 0;
};

}  // namespace sparsetrain
