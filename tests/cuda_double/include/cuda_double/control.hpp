// What a test may ask of the CUDA double, beyond the NVIDIA calls that it stands in for.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace cuda_double {

struct Machine {
  int devices = 8;
  std::size_t memory_per_device = std::size_t{1} << 30;
  // Below 7.5, where nvcc 13 starts, a launch finds no kernel image.
  int compute_major = 9;
  int compute_minor = 0;
  // As cudaDriverGetVersion reports it: 0 is no driver, and an older major version is too old.
  int driver_version = 13000;
  // Decides the order of streams, blocks and threads, and which calls say "not yet".
  std::uint64_t seed = 0;
  // Which of the host's GPUs this process sees as device 0, as under CUDA_VISIBLE_DEVICES.
  int first_gpu = 0;
  // If set, NCCL's ranks are processes, which exchange through files in this folder.
  const char* network = nullptr;
  // Another process holds the GPUs in exclusive mode.
  bool is_busy = false;
  // The program has no code that these GPUs can run.
  bool lacks_kernel_image = false;
};

// Starts afresh: memory, handles, queued work, faults, counts and refusals are all dropped.
// No other thread may be inside a call.
void reset(const Machine& machine = {});

struct Counts {
  // Calls by the host. A captured call counts once, however often its graph is replayed.
  std::int64_t kernel_launches = 0;
  std::int64_t library_calls = 0;  // Products, sorts, scans and collectives.
  std::int64_t graph_launches = 0;
  std::int64_t allocations = 0;           // Device and pinned.
  std::int64_t blocking_waits = 0;        // Synchronising, freeing, and copying to pageable memory.
  std::int64_t tensor_core_products = 0;  // In TF32, bf16 or fp16.
  std::int64_t queries = 0;               // cudaStreamQuery and cudaEventQuery.

  // Work that has run, replays included.
  std::int64_t kernels_run = 0;
  std::int64_t host_to_device_bytes = 0;
  std::int64_t device_to_host_bytes = 0;
  std::int64_t sorts = 0;
  std::array<std::int64_t, 8> keys_sorted{};  // Of 32 bits, on each device.
  std::int64_t spoiled_stores = 0;

  // Of any graph so far, the most launches and library calls that wait for one another in turn.
  std::int64_t longest_graph_path = 0;
  std::int64_t distinct_kernels = 0;

  std::int64_t live_allocations = 0;
  std::int64_t live_handles = 0;  // Streams, events, graphs, descriptors and so on.
};

Counts counts();

// Each misuse refused since the last reset, as "call: reason". Failures that are not the
// caller's fault, such as a full device or an injected fault, are not listed.
std::vector<std::string> refusals();

// The nth kernel to run on the device from now on (1 is the next; replays count) fails, and
// cudaErrorLaunchFailure sticks to the device.
void fail_kernel(int device, std::int64_t nth);

// The nth kernel to run on the device from now on never ends.
void hang_kernel(int device, std::int64_t nth);

// The nth call of that name from now on never returns, so the process cannot end normally.
void hang_call(const std::string& name, std::int64_t nth = 1);

// Plants a wrong kernel: the nth different one to be launched since the last reset. Each of its
// 16-byte stores has one float that is a quarter too large.
void spoil_kernel(std::int64_t nth);

enum class LinkFault {
  kHang,         // The collective completes on no rank.
  kWrongValues,  // This rank receives each value plus one.
};

// Spoils the rank's collectives, from the nth that it issues from now on (replays count).
void break_link(int rank, LinkFault fault, std::int64_t nth = 1);

}  // namespace cuda_double
