#pragma once

#include <algorithm>
#include <cmath>

// What a user's events weigh, for files and for the predictor alike.

namespace sparsetrain {

/// --log-counts. It leaves 1 as it is.
inline float log_count(float count) {
  return std::copysign(static_cast<float>(std::log1p(double{std::abs(count)}) / std::log(2.0)),
                       count);
}

/// What is left of an event's weight. It never reaches 0, so that the item stays seen.
inline float decay_after(double age, double half_life) {
  constexpr double kMostHalvings = 40;
  return static_cast<float>(std::exp2(-std::min(age / half_life, kMostHalvings)));
}

}  // namespace sparsetrain
