#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace sparsetrain {

/// The upper half of a float. A table's cells are of this type or are floats.
struct Bf16 {
  std::uint16_t bits;
};

constexpr float widened(float cell) { return cell; }
constexpr float widened(Bf16 cell) { return std::bit_cast<float>(std::uint32_t{cell.bits} << 16); }

/// Sets a cell to the nearest value that it can hold, and ties to the even one.
constexpr void narrow_into(float& cell, float value) { cell = value; }
constexpr void narrow_into(Bf16& cell, float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  cell.bits =
      static_cast<std::uint16_t>(is_nan ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

template <class Cell>
constexpr void widen_all(std::span<const Cell> from, float* to) {
  for (std::size_t i = 0; i < from.size(); ++i) to[i] = widened(from[i]);
}

template <class Cell>
constexpr void narrow_all(std::span<const float> from, Cell* to) {
  for (std::size_t i = 0; i < from.size(); ++i) narrow_into(to[i], from[i]);
}

/// Calls `body(cell)` with a Bf16 or a float, for its type.
template <class Body>
constexpr decltype(auto) with_cell_type(bool is_bf16, const Body& body) {
  return is_bf16 ? body(Bf16{}) : body(float{});
}

}  // namespace sparsetrain
