#include "memory.hpp"

#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>

#include "streams.hpp"

namespace cuda_double {
namespace {

constexpr std::size_t kAlignment = 256;

struct Free {
  void operator()(void* block) const { std::free(block); }
};

struct Allocation {
  std::unique_ptr<void, Free> block;
  std::size_t bytes;
  int device;  // For pinned memory, the one that was current.
  bool pinned;
};

std::uintptr_t number(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

auto& allocations() { return state<std::map<std::uintptr_t, Allocation>>(); }

const Allocation* allocation_at(const void* address) {
  auto found = allocations().upper_bound(number(address));
  if (found == allocations().begin()) return nullptr;
  --found;
  return number(address) - found->first < found->second.bytes ? &found->second : nullptr;
}

void require_within_allocation(const Extent& extent, cudaError_t code) {
  if (extent.bytes == 0) return;
  const Allocation* allocation = allocation_at(extent.start);
  if (allocation == nullptr) fail(code, fmt::format("{} is in no live allocation", extent.name));
  const std::size_t room =
      number(allocation->block.get()) + allocation->bytes - number(extent.start);
  require(extent.bytes <= room, code, "{} needs {} bytes, but its allocation ends after {}",
          extent.name, extent.bytes, room);
}

std::size_t free_bytes(int device) {
  return state<Machine>().memory_per_device - device_at(device).bytes_in_use;
}

void* allocate_block(std::size_t bytes, bool pinned) {
  const int device = current_device();
  forbid_capturing_thread();
  require_healthy(device);
  if (bytes == 0) return nullptr;
  if (!pinned && bytes > free_bytes(device)) fail(cudaErrorMemoryAllocation);
  // Not rounded up, so that AddressSanitizer sees the first byte past the end.
  void* block = nullptr;
  if (posix_memalign(&block, kAlignment, bytes) != 0) fail(cudaErrorMemoryAllocation);
  poison(block, bytes);
  allocations()[number(block)] = {std::unique_ptr<void, Free>(block), bytes, device, pinned};
  if (!pinned) device_at(device).bytes_in_use += bytes;
  ++state<Counts>().allocations;
  ++state<Counts>().live_allocations;
  return block;
}

void release(void* block, bool pinned) {
  forbid_capturing_thread();
  if (block == nullptr) return;
  const auto found = allocations().find(number(block));
  require(found != allocations().end() && found->second.pinned == pinned, cudaErrorInvalidValue,
          "the pointer is not the start of a live {} allocation", pinned ? "pinned" : "device");
  const int device = found->second.device;
  const std::size_t bytes = found->second.bytes;
  // Freeing may synchronise the device, so it hangs behind a stuck collective.
  wait_for(device, pending_on(device));
  allocations().erase(number(block));
  if (!pinned) device_at(device).bytes_in_use -= bytes;
  --state<Counts>().live_allocations;
  require_healthy(device);
}

struct Copy {
  void* to;
  std::size_t to_pitch;
  const void* from;
  std::size_t from_pitch;
  std::size_t width;
  std::size_t height;

  Extent destination() const { return {"the destination", to, (height - 1) * to_pitch + width}; }
  Extent source() const { return {"the source", from, (height - 1) * from_pitch + width}; }

  void run() const {
    for (std::size_t row = 0; row < height; ++row) {
      std::memcpy(static_cast<char*>(to) + row * to_pitch,
                  static_cast<const char*>(from) + row * from_pitch, width);
    }
  }
};

cudaMemcpyKind direction(int from, int to) {
  if (is_device(from)) return is_device(to) ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  return is_device(to) ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

// Reads the source now, and points the copy at the returned buffer in its place.
std::shared_ptr<std::vector<char>> stage(Copy& copy) {
  auto staged = std::make_shared<std::vector<char>>(copy.width * copy.height);
  Copy{staged->data(), copy.width, copy.from, copy.from_pitch, copy.width, copy.height}.run();
  copy.from = staged->data();
  copy.from_pitch = copy.width;
  return staged;
}

cudaError_t queue_copy(const char* name, Copy copy, cudaMemcpyKind kind, cudaStream_t handle) {
  return runtime_call(name, [&] {
    Stream& stream = stream_at(handle);
    require(copy.width <= copy.to_pitch && copy.width <= copy.from_pitch,
            cudaErrorInvalidPitchValue, "the width exceeds a pitch");
    if (copy.width == 0 || copy.height == 0) return;
    require(copy.to != nullptr && copy.from != nullptr, cudaErrorInvalidValue, "a pointer is null");

    const int from = owner_of(copy.from);
    const int to = owner_of(copy.to);
    require(kind == cudaMemcpyDefault || kind == direction(from, to), cudaErrorInvalidValue,
            "the pointers do not match the direction of the copy");
    require(from == stream.device || to == stream.device, cudaErrorInvalidValue,
            "neither side is memory of the stream's device {}", stream.device);
    std::vector<Extent> extents;
    if (from != kPageable) extents.push_back(copy.source());
    if (to != kPageable) extents.push_back(copy.destination());
    for (const Extent& extent : extents) require_within_allocation(extent, cudaErrorInvalidValue);
    // The rows of a pitched copy may interleave without overlapping.
    if (copy.height == 1) require_apart(copy.source(), copy.destination());
    if (from == kPageable || to == kPageable) {
      forbid_capture(stream.mark, cudaErrorStreamCaptureUnsupported,
                     "a copy with pageable memory is captured");
    }

    const auto staged = from == kPageable ? stage(copy) : nullptr;
    submit(stream, name, extents, [copy, staged, from, to] {
      copy.run();
      const auto bytes = static_cast<std::int64_t>(copy.width * copy.height);
      if (!is_device(from)) state<Counts>().host_to_device_bytes += bytes;
      if (!is_device(to)) state<Counts>().device_to_host_bytes += bytes;
    });
    if (to == kPageable) {
      wait_for(from, stream.mark.tasks);
      require_healthy(from);
    }
  });
}

}  // namespace

int owner_of(const void* address) {
  const Allocation* allocation = allocation_at(address);
  if (allocation == nullptr) return kPageable;
  return allocation->pinned ? kPinned : allocation->device;
}

void require_on_device(int device, const std::vector<Extent>& extents) {
  for (const Extent& extent : extents) {
    require_within_allocation(extent, cudaErrorInvalidValue);
    require(extent.bytes == 0 || owner_of(extent.start) == device, cudaErrorInvalidValue,
            "{} is not memory of device {}", extent.name, device);
  }
}

void require_still_live(const std::vector<Extent>& extents) {
  for (const Extent& extent : extents) require_within_allocation(extent, cudaErrorIllegalAddress);
}

void require_apart(const Extent& first, const Extent& second) {
  require(first.bytes == 0 || second.bytes == 0 ||
              number(first.start) + first.bytes <= number(second.start) ||
              number(second.start) + second.bytes <= number(first.start),
          cudaErrorInvalidValue, "{} overlaps {}", first.name, second.name);
}

void poison(void* start, std::size_t bytes) { std::memset(start, 0xFF, bytes); }

}  // namespace cuda_double

using namespace cuda_double;

cudaError_t cudaMemGetInfo(std::size_t* available, std::size_t* total) {
  return runtime_call(__func__, [&] {
    require_healthy(current_device());
    *available = free_bytes(current_device());
    *total = state<Machine>().memory_per_device;
  });
}

cudaError_t cudaMalloc(void** block, std::size_t bytes) {
  return runtime_call(__func__, [&] { *block = allocate_block(bytes, false); });
}

cudaError_t cudaMallocHost(void** block, std::size_t bytes) {
  return cudaHostAlloc(block, bytes, cudaHostAllocDefault);
}

// The typed overload of cudaMallocHost calls this.
cudaError_t cudaHostAlloc(void** block, std::size_t bytes, unsigned flags) {
  return runtime_call(__func__, [&] {
    require(flags == cudaHostAllocDefault, cudaErrorNotSupported, "the double has no such flags");
    *block = allocate_block(bytes, true);
  });
}

cudaError_t cudaFree(void* block) {
  return runtime_call(__func__, [&] { release(block, false); });
}

cudaError_t cudaFreeHost(void* block) {
  return runtime_call(__func__, [&] { release(block, true); });
}

cudaError_t cudaMemsetAsync(void* start, int value, std::size_t bytes, cudaStream_t handle) {
  return runtime_call(__func__, [&] {
    Stream& stream = local_stream(handle);
    if (bytes == 0) return;
    const std::vector<Extent> extents = {{"the destination", start, bytes}};
    require_on_device(stream.device, extents);
    submit(stream, "cudaMemsetAsync", extents, [=] { std::memset(start, value, bytes); });
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return queue_copy(__func__, {to, bytes, from, bytes, bytes, 1}, kind, stream);
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                              std::size_t from_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  return queue_copy(__func__, {to, to_pitch, from, from_pitch, width, height}, kind, stream);
}
