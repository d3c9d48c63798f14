#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/math/scalar.hpp"

// What metrics need of all of a row's logits, so that the logits themselves can stay on the device.

namespace sparsetrain {

struct RowSums {
  float largest = 0;
  std::int32_t above_zero = 0;

  /// Under a softmax, the log of the sum of exp(logit - largest). Under sigmoids, the sum of
  /// log(1 + exp(logit)), which is their loss if all targets are 0.
  double log_total = 0;
};

/// One logit's term of the sum in RowSums::log_total.
SPARSETRAIN_MATH double total_term(bool is_softmax, double logit, double largest) {
  if (is_softmax) return std::exp(logit - largest);
  return (logit > 0 ? logit : 0) + std::log1p(std::exp(-std::fabs(logit)));
}

SPARSETRAIN_MATH RowSums finish_sums(bool is_softmax, float largest, std::int32_t above_zero,
                                     double total) {
  return {largest, above_zero, is_softmax ? std::log(total) : total};
}

/// A score by which rows compare: under a softmax the log of the probability, and else the logit.
SPARSETRAIN_MATH float comparable_score(bool is_softmax, float logit, const RowSums& row) {
  return is_softmax ? static_cast<float>(double{logit} - row.largest - row.log_total) : logit;
}

/// A NaN cannot be sorted, so it ranks last.
SPARSETRAIN_MATH float sortable(float score) { return std::isnan(score) ? -INFINITY : score; }

/// Against ascending `rivals`: 2 for each that is above the score, and 1 for each that equals it.
SPARSETRAIN_MATH std::uint64_t half_wins_of(const float* rivals, Index count, float score) {
  score = sortable(score);
  std::uint64_t wins = 0;
  Index low = 0;
  for (int beyond_ties = 0; beyond_ties < 2; ++beyond_ties) {
    if (beyond_ties == 1 && (low == count || rivals[low] > score)) return 2 * wins;
    for (Index high = count; low < high;) {
      const Index middle = low + (high - low) / 2;
      if (beyond_ties == 1 ? rivals[middle] <= score : rivals[middle] < score) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    wins += count - low;
  }
  return wins;
}

}  // namespace sparsetrain
