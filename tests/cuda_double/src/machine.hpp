// The pretend machine's state, and the frame around every API call. One lock covers all calls
// and all queued work, so nothing else in the double thinks about host threads.
#pragma once

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <type_traits>
#include <utility>

#include "cuda_double/control.hpp"

namespace cuda_double {

void on_reset(void (*clear)());

// The one T, which `reset` renews. It is never destroyed, as static objects may still call in.
template <typename T>
T& state() {
  static T* const instance = [] {
    on_reset([] { state<T>() = T{}; });
    return new T();
  }();
  return *instance;
}

// Unwinds a call to its frame, which returns the code.
struct Failure {
  int code;
  bool is_runtime_code;
  std::string misuse;  // Empty where the caller is not at fault.
};

template <typename Status>
[[noreturn]] void fail(Status code, std::string misuse = {}) {
  throw Failure{code, std::is_same_v<Status, cudaError_t>, std::move(misuse)};
}

template <typename Status, typename... Args>
void require(bool holds, Status code, fmt::format_string<Args...> misuse, Args&&... args) {
  if (!holds) fail(code, fmt::format(misuse, std::forward<Args>(args)...));
}

void record_refusal(const char* call, const std::string& misuse);

// Runs the body under the lock. The result has code 0 where the body returns.
Failure locked_call(const char* name, const std::function<void()>& body);

cudaError_t runtime_call(const char* name, const std::function<void()>& body);

// The frame of a library, which reports the failures of checks shared with the runtime by
// codes of its own.
template <auto kInvalidValue, auto kRuntimeFailed>
auto library_call(const char* name, const std::function<void()>& body) {
  const Failure failure = locked_call(name, body);
  if (!failure.is_runtime_code) return static_cast<decltype(kInvalidValue)>(failure.code);
  return failure.code == cudaErrorInvalidValue ? kInvalidValue : kRuntimeFailed;
}

// Lets other host threads call for a moment. References into the state may then dangle.
void let_others_run();

// Seeded, and the same with every standard library.
std::uint64_t random_below(std::uint64_t bound);

inline bool coin_flip() { return random_below(2) == 0; }

template <typename Iterator>
void permute(Iterator first, Iterator last) {
  for (auto left = last - first; left > 1; --left) {
    std::swap(first[left - 1], first[random_below(left)]);
  }
}

struct Device {
  std::size_t bytes_in_use = 0;
  cudaError_t sticky_error = cudaSuccess;
  std::int64_t kernels_until_failure = 0;  // 0 or less is never.
  std::int64_t kernels_until_hang = 0;
  bool hangs = false;  // None of its work completes.
};

Device& device_at(int device);

// Fails where there is no usable driver or device.
int current_device();

// Fails with the device's sticky error, if it has one.
void require_healthy(int device);

// Never repeats, even across resets, so a stale handle is always recognised.
std::uintptr_t next_serial();

// The objects behind one kind of opaque handle.
template <typename Handle, typename T, auto kUnknownHandle>
class Handles {
 public:
  static Handle add(T object) {
    const auto handle = std::bit_cast<Handle>(next_serial());
    all().emplace(handle, std::move(object));
    ++state<Counts>().live_handles;
    return handle;
  }

  static T& at(Handle handle) {
    const auto found = all().find(handle);
    require(found != all().end(), kUnknownHandle, "a handle is null, destroyed or of another kind");
    return found->second;
  }

  static void remove(Handle handle) {
    at(handle);
    all().erase(handle);
    --state<Counts>().live_handles;
  }

  static std::map<Handle, T>& all() { return state<std::map<Handle, T>>(); }
};

}  // namespace cuda_double
