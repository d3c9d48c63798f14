#pragma once

#include <algorithm>
#include <type_traits>

// Before any header of the mathematics.
#define SPARSETRAIN_MATH __host__ __device__ __forceinline__

#include "kernels/cuda/kernels.hpp"
#include "kernels/math/scalar.hpp"

// How kernels are launched, and how their threads find their work.

namespace sparsetrain::cuda {

inline constexpr int kBlockThreads = 256;
inline constexpr int kWarp = 32;

/// Threads along x share a line, so that a warp reads contiguous memory; y counts lines.
struct Grid {
  dim3 blocks;
  dim3 threads;

  Index block_count() const { return Index{blocks.x} * blocks.y; }
};

/// For `lines` of `units` each. `splits` threads along y work on the same line.
inline Grid grid_for(Launch launch, Index lines, Index units, int splits = 1) {
  int lanes = 1;
  while (lanes < kWarp && lanes < units) lanes *= 2;
  const auto blocks = [](Index count, Index a_block, Index most) {
    return static_cast<unsigned>(std::clamp<Index>((count + a_block - 1) / a_block, 1, most));
  };
  const unsigned across = blocks(units, lanes, launch.most_blocks);
  const unsigned down = blocks(lines, kBlockThreads / lanes / splits, launch.most_blocks / across);
  return {dim3(down, across), dim3(lanes, kBlockThreads / lanes)};
}

inline Grid grid_for(Launch launch, Index count) { return grid_for(launch, count, 1); }

template <class... Parameters, class... Arguments>
cudaError_t run(Launch launch, Grid grid, void (*kernel)(Parameters...), Arguments... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid.blocks;
  config.blockDim = grid.threads;
  config.stream = launch.stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

template <class Body>
__device__ __forceinline__ void for_each_line(Index count, const Body& body) {
  const Index step = Index{gridDim.x} * blockDim.y;
  for (Index line = Index{blockIdx.x} * blockDim.y + threadIdx.y; line < count; line += step) {
    body(line);
  }
}

/// Calls `body(line, column)` at every kN-th column.
template <int kN, class Body>
__device__ __forceinline__ void for_each_element(Index lines, Index width, const Body& body) {
  const Index first = (Index{blockIdx.y} * blockDim.x + threadIdx.x) * kN;
  const Index step = Index{gridDim.y} * blockDim.x * kN;
  for_each_line(lines, [&](Index line) {
    for (Index column = first; column < width; column += step) body(line, column);
  });
}

/// How many of the ascending values lie below `limit`.
template <class T>
__device__ __forceinline__ std::int32_t count_below(const T* values, std::int32_t count,
                                                    Index limit) {
  std::int32_t low = 0;
  while (low < count) {
    const std::int32_t middle = low + (count - low) / 2;
    if (values[middle] < limit) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

/// Floats that move in one access: four where the width allows it, which keeps them aligned.
template <int kN>
struct alignas(4 * kN) Pack {
  float at[kN];

  // On the test double, Clang's UBSan checks the alignment of a reference but not of a bare copy.
  static __device__ __forceinline__ Pack load(const float* from) {
    const Pack& pack = *reinterpret_cast<const Pack*>(from);
    return pack;
  }

  static __device__ __forceinline__ Pack load(const Bf16* from) {
    if constexpr (kN == 4) {
      const uint2& pairs = *reinterpret_cast<const uint2*>(from);
      const uint2 words = pairs;
      return {{scalar::float_of(words.x << 16), scalar::float_of(words.x & 0xFFFF0000),
               scalar::float_of(words.y << 16), scalar::float_of(words.y & 0xFFFF0000)}};
    } else {
      return {{widened(*from)}};
    }
  }

  /// The cells must be able to hold the values.
  __device__ __forceinline__ void store(Bf16* to) const {
    const auto pair = [&](int i) {
      return scalar::bits_of(at[i]) >> 16 | scalar::bits_of(at[i + 1]);
    };
    if constexpr (kN == 4) {
      __stwb(reinterpret_cast<uint2*>(to), uint2{pair(0), pair(2)});
    } else {
      to->bits = static_cast<std::uint16_t>(scalar::bits_of(at[0]) >> 16);
    }
  }

  /// To global memory. Before sm_100, nvcc splits a plain assignment into four stores.
  __device__ __forceinline__ void store(float* to) const {
    if constexpr (kN == 4) {
      __stwb(reinterpret_cast<float4*>(to), float4{at[0], at[1], at[2], at[3]});
    } else {
      *to = at[0];
    }
  }

  __device__ __forceinline__ void add(float factor, const Pack& other) {
    for (int i = 0; i < kN; ++i) at[i] += factor * other.at[i];
  }
};

/// Calls `body(n)`, where decltype(n)::value is the size of pack that suits the width.
template <class Body>
cudaError_t with_pack_size(Index width, const Body& body) {
  return width % 4 == 0 ? body(std::integral_constant<int, 4>())
                        : body(std::integral_constant<int, 1>());
}

/// Calls `body(n, cell)`, for a table's size of pack and type of cell.
template <class Body>
cudaError_t with_pack_of(const RowTable& table, const Body& body) {
  return with_pack_size(table.width | table.stride, [&](auto n) {
    return with_cell_type(table.is_bf16, [&](auto cell) { return body(n, cell); });
  });
}

}  // namespace sparsetrain::cuda
