#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/growing_array.hpp"
#include "io/bytes/scratch_file.hpp"

namespace sparsetrain {

/// An array that only grows: in memory until it is spilled, and from then on in a scratch file.
template <class T>
class SpillBuffer {
 public:
  explicit SpillBuffer(const std::string& name) : held_(name) {}

  Index size() const { return size_; }

  void append(std::span<const T> values) {
    file_ ? file_->append(std::as_bytes(values)) : held_.append(values);
    size_ += std::ssize(values);
  }

  void spill() {
    if (file_) return;
    file_ = std::make_unique<ScratchFile>();
    const Array<T> held = held_.take();
    file_->append(std::as_bytes(std::span(held)));
  }

  Array<T> read(Range range) const {
    if (!file_) return Array<T>(std::span(held_.data() + range.begin, range.size()));
    Array<T> values(range.size());
    file_->read(bytes_of<T>(range.begin), std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// Hands over all, unless it was spilled.
  Array<T> take() { return held_.take(); }

 private:
  GrowingArray<T> held_;
  std::unique_ptr<ScratchFile> file_;
  Index size_ = 0;
};

}  // namespace sparsetrain
