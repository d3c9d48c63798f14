// What a running kernel thread asks of the double.
#pragma once

#include <vector_types.h>

#include <bit>
#include <cstdint>
#include <type_traits>

namespace cuda_double {

inline constexpr int kWarpSize = 32;

struct Position {
  uint3 thread{};
  uint3 block{};
  dim3 block_size;
  dim3 grid_size;
};

// Of the running thread. Only one runs at a time in the whole process.
inline Position position;

// Whether the running kernel is the planted wrong one, and how many stores it has spoiled.
inline bool spoils_stores = false;
inline std::int64_t stores_spoiled = 0;

// The source line tells one barrier from another.
void sync_block(int line);

enum class WarpCall { kBarrier, kIndex, kXor, kDown };

// Waits for the lanes in the mask, and returns the bits offered by the one that `operand` picks.
std::uint64_t sync_warp(WarpCall call, unsigned mask, std::uint64_t bits, int operand, int width);

template <typename T>
T shuffle(WarpCall call, unsigned mask, T value, int operand, int width) {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  const std::uint64_t received = sync_warp(call, mask, std::bit_cast<Bits>(value), operand, width);
  return std::bit_cast<T>(static_cast<Bits>(received));
}

}  // namespace cuda_double
