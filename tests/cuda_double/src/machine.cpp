#include "machine.hpp"

#include <chrono>
#include <cstdio>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

namespace cuda_double {
namespace {

constinit std::mutex the_lock;
std::uint64_t resets = 0;

std::vector<void (*)()>& clearers() {
  static auto* const all = new std::vector<void (*)()>;
  return *all;
}

struct Refusals {
  std::vector<std::string> texts;
};

struct HangingCall {
  std::string name;
  std::int64_t calls_until_hang = 0;
};

struct Draws {
  std::uint64_t count = 0;
};

struct HostThread {
  std::uint64_t resets_seen = 0;
  int device = 0;
  cudaError_t last_error = cudaSuccess;
};

HostThread& host_thread() {
  thread_local HostThread thread;
  if (thread.resets_seen != resets) thread = {.resets_seen = resets};
  return thread;
}

int device_count() {
  const Machine& machine = state<Machine>();
  if (machine.driver_version / 1000 < CUDART_VERSION / 1000) fail(cudaErrorInsufficientDriver);
  if (machine.devices == 0) fail(cudaErrorNoDevice);
  return machine.devices;
}

void require_ordinal(int device) {
  require(device >= 0 && device < device_count(), cudaErrorInvalidDevice, "there is no device {}",
          device);
}

struct ErrorText {
  const char* name;
  const char* text;
};

ErrorText describe(cudaError_t error) {
#define DESCRIBE(code, text)    \
  if (error == (code)) return { \
      #code, text               \
    }
  DESCRIBE(cudaSuccess, "no error");
  DESCRIBE(cudaErrorInvalidValue, "invalid argument");
  DESCRIBE(cudaErrorMemoryAllocation, "out of memory");
  DESCRIBE(cudaErrorInvalidConfiguration, "invalid configuration argument");
  DESCRIBE(cudaErrorInvalidPitchValue, "invalid pitch argument");
  DESCRIBE(cudaErrorInsufficientDriver,
           "CUDA driver version is insufficient for CUDA runtime version");
  DESCRIBE(cudaErrorDevicesUnavailable, "CUDA-capable device(s) is/are busy or unavailable");
  DESCRIBE(cudaErrorNoDevice, "no CUDA-capable device is detected");
  DESCRIBE(cudaErrorInvalidDevice, "invalid device ordinal");
  DESCRIBE(cudaErrorNoKernelImageForDevice,
           "no kernel image is available for execution on the device");
  DESCRIBE(cudaErrorInvalidResourceHandle, "invalid resource handle");
  DESCRIBE(cudaErrorIllegalState, "the operation cannot be performed in the present state");
  DESCRIBE(cudaErrorNotReady, "device not ready");
  DESCRIBE(cudaErrorIllegalAddress, "an illegal memory access was encountered");
  DESCRIBE(cudaErrorLaunchFailure, "unspecified launch failure");
  DESCRIBE(cudaErrorNotSupported, "operation not supported");
  DESCRIBE(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing");
  DESCRIBE(cudaErrorStreamCaptureInvalidated,
           "operation failed due to a previous error during capture");
  DESCRIBE(cudaErrorStreamCaptureMerge,
           "operation would result in a merge of separate capture sequences");
  DESCRIBE(cudaErrorStreamCaptureUnmatched, "capture was not ended in the same stream as it began");
  DESCRIBE(cudaErrorStreamCaptureUnjoined, "capturing stream has unjoined work");
  DESCRIBE(cudaErrorStreamCaptureIsolation,
           "dependency created on uncaptured work in another stream");
  DESCRIBE(cudaErrorCapturedEvent,
           "operation not permitted on an event last recorded in a capturing stream");
  DESCRIBE(cudaErrorStreamCaptureWrongThread,
           "attempt to terminate a thread-local capture sequence from another thread");
#undef DESCRIBE
  return {"unrecognized error code", "unrecognized error code"};
}

}  // namespace

void on_reset(void (*clear)()) { clearers().push_back(clear); }

void reset(const Machine& machine) {
  const std::lock_guard lock(the_lock);
  for (const auto clear : clearers()) clear();
  ++resets;
  state<Machine>() = machine;
}

Counts counts() {
  const std::lock_guard lock(the_lock);
  return state<Counts>();
}

std::vector<std::string> refusals() {
  const std::lock_guard lock(the_lock);
  return state<Refusals>().texts;
}

void fail_kernel(int device, std::int64_t nth) {
  const std::lock_guard lock(the_lock);
  device_at(device).kernels_until_failure = nth;
}

void hang_kernel(int device, std::int64_t nth) {
  const std::lock_guard lock(the_lock);
  device_at(device).kernels_until_hang = nth;
}

void hang_call(const std::string& name, std::int64_t nth) {
  const std::lock_guard lock(the_lock);
  state<HangingCall>() = {name, nth};
}

void record_refusal(const char* call, const std::string& misuse) {
  const auto& text = state<Refusals>().texts.emplace_back(fmt::format("{}: {}", call, misuse));
  // The code under test sees only an error code, which does not say what it did wrong.
  fmt::print(stderr, "cuda_double refused {}\n", text);
}

Failure locked_call(const char* name, const std::function<void()>& body) {
  std::unique_lock lock(the_lock);
  if (auto& hanging = state<HangingCall>();
      hanging.name == name && --hanging.calls_until_hang == 0) {
    lock.unlock();
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
  try {
    body();
    return {};
  } catch (const Failure& failure) {
    if (!failure.misuse.empty()) record_refusal(name, failure.misuse);
    return failure;
  }
}

cudaError_t runtime_call(const char* name, const std::function<void()>& body) {
  const auto error = static_cast<cudaError_t>(locked_call(name, body).code);
  if (error != cudaSuccess) host_thread().last_error = error;
  return error;
}

void let_others_run() {
  the_lock.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(100));
  the_lock.lock();
}

std::uint64_t random_below(std::uint64_t bound) {
  // SplitMix64.
  std::uint64_t bits = state<Machine>().seed + ++state<Draws>().count * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return (bits ^ (bits >> 31)) % bound;
}

Device& device_at(int device) { return state<std::map<int, Device>>()[device]; }

int current_device() {
  require_ordinal(host_thread().device);
  return host_thread().device;
}

void require_healthy(int device) {
  if (const cudaError_t error = device_at(device).sticky_error; error != cudaSuccess) fail(error);
}

std::uintptr_t next_serial() {
  // Clear of the special stream handles, which are 0, 1 and 2.
  static std::uintptr_t serial = 0x100;
  return ++serial;
}

}  // namespace cuda_double

using namespace cuda_double;

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call(__func__, [&] { *count = device_count(); });
}

cudaError_t cudaDriverGetVersion(int* version) {
  return runtime_call(__func__, [&] { *version = state<Machine>().driver_version; });
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call(__func__, [&] {
    require_ordinal(device);
    *properties = {};
    std::string_view("Pretend GPU").copy(properties->name, sizeof(properties->name));
    properties->uuid.bytes[0] = static_cast<char>(state<Machine>().first_gpu + device);
    properties->major = state<Machine>().compute_major;
    properties->minor = state<Machine>().compute_minor;
    properties->multiProcessorCount = 2;
    properties->totalGlobalMem = state<Machine>().memory_per_device;
  });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call(__func__, [&] {
    require_ordinal(device);
    if (state<Machine>().is_busy) fail(cudaErrorDevicesUnavailable);
    host_thread().device = device;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call(__func__, [&] { *device = current_device(); });
}

cudaError_t cudaGetLastError() {
  const std::lock_guard lock(the_lock);
  const cudaError_t last = std::exchange(host_thread().last_error, cudaSuccess);
  return last != cudaSuccess ? last : device_at(host_thread().device).sticky_error;
}

const char* cudaGetErrorName(cudaError_t error) { return describe(error).name; }

const char* cudaGetErrorString(cudaError_t error) { return describe(error).text; }
