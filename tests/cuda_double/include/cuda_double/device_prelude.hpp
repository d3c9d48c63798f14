// Gives a host compiler what nvcc gives every .cu file. The build force-includes it.
#pragma once

// Blocks run one at a time, so all of them can use one copy.
#define __shared__ static
#define __launch_bounds__(...)

#include <cuda_runtime.h>
#include <math.h>

#include "cuda_double/intrinsics.hpp"
#include "cuda_double/launch.hpp"

#define cudaLaunchKernelEx cuda_double::launch

inline const uint3& threadIdx = cuda_double::position.thread;
inline const uint3& blockIdx = cuda_double::position.block;
inline const dim3& blockDim = cuda_double::position.block_size;
inline const dim3& gridDim = cuda_double::position.grid_size;
inline const int warpSize = cuda_double::kWarpSize;

inline void __syncthreads(int line = __builtin_LINE()) { cuda_double::sync_block(line); }

inline void __syncwarp(unsigned mask = ~0U) {
  cuda_double::sync_warp(cuda_double::WarpCall::kBarrier, mask, 0, 0, warpSize);
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  return cuda_double::shuffle(cuda_double::WarpCall::kIndex, mask, value, lane, width);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
  return cuda_double::shuffle(cuda_double::WarpCall::kXor, mask, value, lane_mask, width);
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return cuda_double::shuffle(cuda_double::WarpCall::kDown, mask, value, static_cast<int>(delta),
                              width);
}

// By way of a reference, whose alignment UBSan checks.
inline void __stwb(float4* address, float4 value) {
  if (cuda_double::spoils_stores) {
    value.y *= 1.25F;
    ++cuda_double::stores_spoiled;
  }
  float4& destination = *address;
  destination = value;
}

inline void __stwb(uint2* address, uint2 value) {
  uint2& destination = *address;
  destination = value;
}

// One thread runs at a time.
inline unsigned long long atomicAdd(unsigned long long* address, unsigned long long value) {
  return std::exchange(*address, *address + value);
}

template <typename T>
T __ldg(const T* address) {
  return *address;
}
