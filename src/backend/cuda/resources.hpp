#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <type_traits>

#include "backend/cuda/phase.hpp"
#include "base/arithmetic.hpp"

// One move-only owner for each kind of CUDA resource. Makers throw; destructors never do.

namespace sparsetrain::cuda {

/// Throws an Error that names the GPU, by default the current one, and the remedy.
void check(cudaError_t status, int ordinal = -1);

template <auto kDestroy>
struct Destroy {
  template <class T>
  void operator()(T* resource) const noexcept {
    const Phase phase("release");
    kDestroy(resource);
  }
};

template <class Handle, auto kDestroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

using Stream = Owner<cudaStream_t, cudaStreamDestroy>;
using Event = Owner<cudaEvent_t, cudaEventDestroy>;
using Graph = Owner<cudaGraphExec_t, cudaGraphExecDestroy>;

/// A table's kernels fill the GPU, so short work that runs beside them must go first.
enum class Priority { kNormal, kHigh };

Stream make_stream(Priority priority);
Event make_event();

/// What `work` queues on the stream, and on streams that it forks and joins, as a graph that is
/// uploaded, so that its first launch has nothing left to set up.
Graph capture(cudaStream_t stream, const std::function<void()>& work);

/// Makes later work on `follower` wait for the work that is now on `leader`.
void follow(cudaStream_t follower, cudaStream_t leader, const Event& event);

/// Queues a copy between device and pinned memory, either way.
template <class T>
void copy_async(const T* from, Index count, T* to, cudaStream_t stream) {
  if (count > 0) check(cudaMemcpyAsync(to, from, bytes_of<T>(count), cudaMemcpyDefault, stream));
}

Index free_device_bytes();

/// Uninitialised memory that only ever grows.
template <cudaError_t (*kAllocate)(void**, std::size_t), auto kFree>
class Buffer {
 public:
  /// The contents are lost if it has to grow.
  std::byte* reserve(Index bytes) {
    if (bytes > bytes_) {
      const Phase phase("allocate");
      *this = {};
      void* memory = nullptr;
      check(kAllocate(&memory, bytes));
      memory_.reset(static_cast<std::byte*>(memory));
      bytes_ = bytes;
    }
    return data();
  }

  /// What reserve() would add to the memory in use.
  Index growth(Index bytes) const { return std::max<Index>(bytes - bytes_, 0); }

  std::byte* data() const { return memory_.get(); }

 private:
  Owner<std::byte*, kFree> memory_;
  Index bytes_ = 0;
};

using DeviceBuffer = Buffer<cudaMalloc, cudaFree>;
using PinnedBuffer = Buffer<cudaMallocHost, cudaFreeHost>;

/// Cuts one allocation into arrays that start on 256 bytes. With no memory it only measures.
class Arena {
 public:
  explicit Arena(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  void take(T*& array, Index count) {
    array = memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + bytes_);
    bytes_ += round_up(bytes_of<T>(count), 256);
  }

  Index bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  Index bytes_ = 0;
};

/// Calls `layout(Arena&)` to measure, makes room, and calls it again.
template <class AnyBuffer, class Layout>
void lay_out_in(AnyBuffer& buffer, const Layout& layout) {
  Arena measure;
  layout(measure);
  Arena arena(buffer.reserve(measure.bytes()));
  layout(arena);
}

}  // namespace sparsetrain::cuda
