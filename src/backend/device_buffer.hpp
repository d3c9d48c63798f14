#pragma once

#include "backend/backend.hpp"

namespace sparsetrain {

/// Memory of a back end that only ever grows, and is zeroed when it does.
class DeviceBuffer {
 public:
  template <class T>
  T* reserve(Backend& backend, Index count) {
    if (bytes_of<T>(count) > bytes_) {
      *this = {};
      memory_ = backend.allocate(bytes_of<T>(count));
      bytes_ = bytes_of<T>(count);
    }
    return static_cast<T*>(memory_.get());
  }

  Index bytes() const { return bytes_; }

 private:
  DeviceMemory memory_;
  Index bytes_ = 0;
};

}  // namespace sparsetrain
