#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "base/arithmetic.hpp"

namespace sparsetrain {

/// Zeroed memory that starts on a cache line. Large blocks ask for huge pages, and cost nothing
/// until they are touched. Throws std::bad_alloc.
void* allocate_zeroed(Index bytes);
void release_zeroed(void* memory, Index bytes) noexcept;

/// Keeps the contents that fit. Between large sizes it moves pages, and copies nothing.
void* resize_zeroed(void* memory, Index bytes, Index new_bytes);

/// A hint, for memory that is about to be filled: far fewer page faults.
void prefer_huge_pages(void* memory, Index bytes) noexcept;

template <class Container>
void reserve_on_huge_pages(Container& container, std::size_t count) {
  container.reserve(count);
  prefer_huge_pages(container.data(), static_cast<Index>(count * sizeof(*container.data())));
}

/// The one owner of a fixed number of zero-initialised elements.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Array() = default;
  explicit Array(Index size)
      : elements_(static_cast<T*>(allocate_zeroed(bytes_of<T>(size))), Release{bytes_of<T>(size)}),
        size_(size) {}
  explicit Array(std::span<const T> values) : Array(std::ssize(values)) {
    std::copy(values.begin(), values.end(), data());
  }
  Array(Array&& other) noexcept
      : elements_(std::move(other.elements_)), size_(std::exchange(other.size_, 0)) {}
  Array& operator=(Array&& other) noexcept {
    elements_ = std::move(other.elements_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  /// Stands for elements that outlive it. It must be neither written to nor resized.
  static Array borrowed(std::span<const T> values) {
    Array array;
    array.elements_ = {const_cast<T*>(values.data()), Release{kBorrowed}};
    array.size_ = std::ssize(values);
    return array;
  }

  Array copy() const { return Array(std::span<const T>(*this)); }

  Index size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return elements_.get(); }
  const T* data() const { return elements_.get(); }
  T* begin() { return data(); }
  const T* begin() const { return data(); }
  T* end() { return data() + size_; }
  const T* end() const { return data() + size_; }
  T& operator[](Index i) { return data()[i]; }
  const T& operator[](Index i) const { return data()[i]; }

  /// Forgets the elements from `size` on.
  void truncate(Index size) { size_ = std::min(size_, size); }

  /// Keeps the elements that fit. Those that it adds are for the caller to fill.
  void resize(Index size) {
    void* moved =
        resize_zeroed(data(), data() ? elements_.get_deleter().bytes : 0, bytes_of<T>(size));
    std::ignore = elements_.release();
    elements_ = {static_cast<T*>(moved), Release{bytes_of<T>(size)}};
    size_ = size;
  }

  /// Makes room for `size` elements of scratch: the old contents may be lost.
  void reserve(Index size) {
    if (size > size_) *this = Array(size);
  }

 private:
  static constexpr Index kBorrowed = -1;

  struct Release {
    Index bytes;
    void operator()(T* memory) const noexcept {
      if (bytes != kBorrowed) release_zeroed(memory, bytes);
    }
  };

  std::unique_ptr<T, Release> elements_{nullptr, Release{0}};
  Index size_ = 0;
};

}  // namespace sparsetrain
