#pragma once

#include <bit>
#include <limits>

#include "kernels/cuda/grid.cuh"

// For work that needs sums along a row. The threads along x are the row's row group: part of a warp
// for a narrow row, and a whole block for a wide one. All of a row group must take the same
// branches.

namespace sparsetrain::cuda {

inline constexpr int kLargestRowGroup = 512;

/// Allows 64 registers. With no count of blocks, ptxas spills some to fit a third.
#define SPARSETRAIN_ROW_GROUP_KERNEL __global__ void __launch_bounds__(kLargestRowGroup, 2)

/// for_each_line() then gives each row group its rows.
inline Grid grid_of_row_groups(Launch launch, Index rows, Index units) {
  constexpr Index kTripsOfAWarp = 8;
  if (units <= kTripsOfAWarp * kWarp) return grid_for(launch, rows, std::min<Index>(units, kWarp));
  const auto threads = static_cast<unsigned>(std::min<Index>(units / 4, kLargestRowGroup));
  return {dim3(std::clamp<Index>(rows, 1, launch.most_blocks)), dim3(std::bit_ceil(threads))};
}

/// Calls `body(column)` for this thread's share of a row, in ascending order.
template <int kN, class Body>
__device__ __forceinline__ void for_each_column(Index width, const Body& body) {
  for (Index column = Index{threadIdx.x} * kN; column < width; column += Index{blockDim.x} * kN) {
    body(column);
  }
}

inline constexpr std::int32_t kNoColumn = std::numeric_limits<std::int32_t>::max();

/// The first of a row's largest values.
struct Largest {
  float value;
  std::int32_t column;

  /// False if either is NaN.
  __device__ __forceinline__ bool beats(Largest other) const {
    return value > other.value || (value == other.value && column < other.column);
  }

  __device__ __forceinline__ void take(Largest other) {
    if (other.beats(*this)) *this = other;
  }
};

template <class T>
__device__ __forceinline__ T swapped(unsigned lanes, T value, int distance) {
  return __shfl_xor_sync(lanes, value, distance);
}

__device__ __forceinline__ Largest swapped(unsigned lanes, Largest own, int distance) {
  return {__shfl_xor_sync(lanes, own.value, distance),
          __shfl_xor_sync(lanes, own.column, distance)};
}

__device__ __forceinline__ int row_group_lanes() {
  return blockDim.x < kWarp ? static_cast<int>(blockDim.x) : kWarp;
}

__device__ __forceinline__ unsigned row_group_mask() {
  return ~0U >> (kWarp - row_group_lanes()) << (threadIdx.y * row_group_lanes() % kWarp);
}

/// Lets the row group read what its threads have written.
__device__ __forceinline__ void sync_row_group() {
  if (blockDim.x > kWarp) {
    __syncthreads();
  } else {
    __syncwarp(row_group_mask());
  }
}

/// Gives the whole row group the same result of `merge(into, other)`, which must be commutative.
template <class T, class Merge>
__device__ __forceinline__ T merge_row_group(T value, const Merge& merge) {
  const unsigned lanes = row_group_mask();
  for (int distance = row_group_lanes() / 2; distance > 0; distance /= 2) {
    merge(value, swapped(lanes, value, distance));
  }
  if (blockDim.x <= kWarp) return value;

  __shared__ T warps[kLargestRowGroup / kWarp];
  if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = warps[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) merge(value, warps[warp]);
  __syncthreads();
  return value;
}

template <class T>
__device__ __forceinline__ T row_group_sum(T value) {
  return merge_row_group(value, [](T& into, T other) { into += other; });
}

__device__ __forceinline__ Largest row_group_largest(Largest value) {
  return merge_row_group(value, [](Largest& into, Largest other) { into.take(other); });
}

/// The sum of `term(row)` over the rows, which the threads along y share out. Those at the top get
/// it.
template <int kN, class Term>
__device__ __forceinline__ Pack<kN> sum_down(Index rows, const Term& term, Pack<kN>* threads) {
  Pack<kN> sum{};
#pragma unroll 4
  for (Index row = threadIdx.y; row < rows; row += blockDim.y) sum.add(1, term(row));
  threads[threadIdx.y * blockDim.x + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0) return sum;
  for (unsigned y = 1; y < blockDim.y; ++y) sum.add(1, threads[y * blockDim.x + threadIdx.x]);
  return sum;
}

}  // namespace sparsetrain::cuda
