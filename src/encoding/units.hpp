#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <vector>

#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// What the columns of the features, or of a regression's targets, are divided by inside a model.
/// Each is a power of 2, so that weights go to the user's units and back without rounding.
struct Units {
  static constexpr int kLargestExponent = 100;

  int common = 0;                       ///< the exponent of all columns but these:
  std::vector<std::int32_t> columns{};  ///< ascending
  std::vector<int> exponents{};

  bool are_ones() const { return common == 0 && columns.empty(); }
  float common_unit() const { return std::ldexp(1.0F, common); }

  int exponent_of(Index column) const {
    const auto found = std::ranges::lower_bound(columns, column);
    return found == columns.end() || *found != column ? common : exponents[found - columns.begin()];
  }
  float of(Index column) const { return std::ldexp(1.0F, exponent_of(column)); }

  bool are_possible(Index column_count) const {
    const auto is_modest = [](int exponent) {
      return exponent >= -kLargestExponent && exponent <= kLargestExponent;
    };
    return is_modest(common) && std::ranges::all_of(exponents, is_modest) &&
           columns.size() == exponents.size() &&
           std::ranges::adjacent_find(columns, std::greater_equal()) == columns.end() &&
           (columns.empty() || (columns.front() >= 0 && columns.back() < column_count));
  }

  bool operator==(const Units&) const = default;
};

}  // namespace sparsetrain
