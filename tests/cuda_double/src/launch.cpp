#include "cuda_double/launch.hpp"

#include "asan.hpp"
#include "cuda_double/intrinsics.hpp"
#include "grid.hpp"
#include "memory.hpp"
#include "streams.hpp"

namespace cuda_double {
namespace {

// The limits of every compute capability that CUDA 13 supports.
constexpr dim3 kLargestGrid(0x7FFFFFFF, 65535, 65535);
constexpr dim3 kLargestBlock(1024, 1024, 64);
constexpr std::pair kOldestCapability(7, 5);

struct Kernels {
  std::map<const void*, std::int64_t> numbers;  // From 1, in the order of their first launches.
  std::int64_t spoiled = 0;
};

bool is_spoiled(const void* kernel) {
  auto& [numbers, spoiled] = state<Kernels>();
  const std::int64_t number = numbers.try_emplace(kernel, numbers.size() + 1).first->second;
  state<Counts>().distinct_kernels = std::ssize(numbers);
  return number == spoiled;
}

bool fits(dim3 size, dim3 largest) {
  return size.x >= 1 && size.y >= 1 && size.z >= 1 && size.x <= largest.x && size.y <= largest.y &&
         size.z <= largest.z;
}

void require_launchable(const cudaLaunchConfig_t& config) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  require(fits(grid, kLargestGrid), cudaErrorInvalidConfiguration, "a grid cannot be {} x {} x {}",
          grid.x, grid.y, grid.z);
  require(fits(block, kLargestBlock) && block.x * block.y * block.z <= kMostThreadsPerBlock,
          cudaErrorInvalidConfiguration, "a block cannot be {} x {} x {}", block.x, block.y,
          block.z);
  require(config.dynamicSmemBytes == 0 && config.numAttrs == 0, cudaErrorNotSupported,
          "the double has neither dynamic shared memory nor launch attributes");
  const Machine& machine = state<Machine>();
  if (machine.lacks_kernel_image ||
      std::pair(machine.compute_major, machine.compute_minor) < kOldestCapability) {
    fail(cudaErrorNoKernelImageForDevice);
  }
}

// Returns the words that are pointers to device or pinned memory.
std::vector<Extent> checked_pointers(const std::vector<const void*>& words, int device) {
  std::vector<Extent> pointers;
  for (const void* word : words) {
    const int owner = owner_of(word);
    if (owner == kPageable) {
      require(__sanitizer_get_ownership == nullptr || __sanitizer_get_ownership(word) == 0,
              cudaErrorInvalidValue, "an argument points to pageable host memory");
      continue;
    }
    require(owner == device || owner == kPinned, cudaErrorInvalidValue,
            "an argument points into device {}, but the launch is on device {}", owner, device);
    pointers.push_back({"an argument", word, 1});
  }
  return pointers;
}

}  // namespace

void spoil_kernel(std::int64_t nth) {
  locked_call(__func__, [&] { state<Kernels>().spoiled = nth; });
}

cudaError_t launch_threads(const cudaLaunchConfig_t& config, const void* kernel,
                           const std::vector<const void*>& argument_words,
                           const std::function<void()>& thread) {
  return runtime_call("cudaLaunchKernelEx", [&] {
    Stream& stream = local_stream(config.stream);
    require_launchable(config);
    const int device = stream.device;
    const bool spoiled = is_spoiled(kernel);
    submit(stream, "a kernel", checked_pointers(argument_words, device), [=] {
      if (--device_at(device).kernels_until_failure == 0) fail(cudaErrorLaunchFailure);
      if (--device_at(device).kernels_until_hang == 0) device_at(device).hangs = true;
      spoils_stores = spoiled;
      run_grid(config.gridDim, config.blockDim, thread);
      state<Counts>().spoiled_stores += std::exchange(stores_spoiled, 0);
      ++state<Counts>().kernels_run;
    });
    ++state<Counts>().kernel_launches;
  });
}

cudaError_t launch_algorithm(void* storage, std::size_t& storage_bytes, cudaStream_t handle,
                             const Algorithm& algorithm) {
  return runtime_call(algorithm.name, [&] {
    require(algorithm.arguments_in_range, cudaErrorInvalidValue,
            "the count or the bit range is out of range");
    // Grows with the input, so that storage sized for a smaller one is refused.
    const std::size_t needed = 255 + algorithm.ranges.front().bytes;
    if (storage == nullptr) {
      storage_bytes = needed;
      return;
    }
    require(storage_bytes >= needed, cudaErrorInvalidValue,
            "the temporary storage has {} bytes, and needs {}", storage_bytes, needed);
    Stream& stream = local_stream(handle);
    std::vector<Extent> extents = algorithm.ranges;
    extents.push_back({"the temporary storage", storage, storage_bytes});
    require_on_device(stream.device, extents);
    for (std::size_t i = 0; i < extents.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) require_apart(extents[j], extents[i]);
    }
    submit(stream, algorithm.name, extents, [storage, needed, run = algorithm.run] {
      poison(storage, needed);
      run();
    });
    if (std::string_view(algorithm.name).ends_with("SortPairs")) {
      Counts& all = state<Counts>();
      ++all.sorts;
      all.keys_sorted.at(stream.device) +=
          static_cast<std::int64_t>(algorithm.ranges.front().bytes / 4);
    }
    ++state<Counts>().library_calls;
  });
}

}  // namespace cuda_double
