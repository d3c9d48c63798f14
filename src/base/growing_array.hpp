#pragma once

#include <algorithm>
#include <new>
#include <span>
#include <string>
#include <utility>

#include "base/array.hpp"
#include "base/machine.hpp"

namespace sparsetrain {

/// For readers that learn a size only at the end. Large arrays grow without a copy, so the peak is
/// what they hold. Where memory would run out, growing throws an InputError that names the file.
template <class T>
class GrowingArray {
 public:
  explicit GrowingArray(std::string file) : file_(std::move(file)) {}

  Index size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return storage_.data(); }
  const T* data() const { return storage_.data(); }
  T& operator[](Index i) { return storage_[i]; }
  const T& operator[](Index i) const { return storage_[i]; }

  /// Adds `count` elements for the caller to fill. Earlier pointers may dangle.
  std::span<T> extend(Index count) {
    if (count > storage_.size() - size_) grow(size_ + count);
    return {storage_.data() + std::exchange(size_, size_ + count), static_cast<std::size_t>(count)};
  }
  void push_back(T value) { extend(1)[0] = value; }
  void append(std::span<const T> values) {
    std::ranges::copy(values, extend(std::ssize(values)).begin());
  }

  /// Forgets the elements from `size` on, and keeps their room.
  void truncate(Index size) { size_ = std::min(size_, size); }

  /// Hands the elements over, and is empty again.
  Array<T> take() {
    storage_.resize(std::exchange(size_, 0));
    return std::move(storage_);
  }

 private:
  void grow(Index needed) {
    constexpr Index kDoublesUpTo = (Index{16} << 20) / bytes_of<T>(1);
    const Index step = std::max({Index{16}, std::min(size_, kDoublesUpTo), size_ / 16});
    const Index size = std::max(needed, size_ + step);
    if (can_have_memory(static_cast<double>(size - size_) * sizeof(T))) {
      try {
        return storage_.resize(size);
      } catch (const std::bad_alloc&) {
        refuse_to_read_on(file_);
      }
    }
    refuse_to_read_on(file_);
  }

  std::string file_;
  Array<T> storage_;
  Index size_ = 0;
};

}  // namespace sparsetrain
