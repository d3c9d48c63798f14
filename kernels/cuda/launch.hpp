#pragma once

#include <cuda_runtime_api.h>

// A function that takes a Launch queues kernels and returns the launch's status. A graph freezes
// arguments, so whatever differs between batches is read from device memory. Only whole numbers
// are added atomically, so every sum of floats has one order.

/// Returns the call's status unless it succeeded.
#define SPARSETRAIN_TRY(call) \
  if (const cudaError_t status = (call); status != cudaSuccess) return status

namespace sparsetrain::cuda {

struct Launch {
  cudaStream_t stream;
  int most_blocks;  ///< enough to fill the device; kernels loop over the rest
};

}  // namespace sparsetrain::cuda
