#pragma once

#include <cmath>
#include <cstdint>

#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// What a softmax needs of some of a row's logits.
struct SoftmaxPart {
  float largest = -INFINITY;
  float total = 0;          ///< of exp(logit - largest)
  std::int32_t column = 0;  ///< the first that has the largest

  /// Takes in logits that come after these.
  constexpr void extend(const SoftmaxPart& later) {
    if (later.largest > largest) {
      *this = {later.largest, total * std::exp(largest - later.largest) + later.total,
               later.column};
    } else {
      total += later.total * std::exp(later.largest - largest);
    }
  }
};

/// Of `count` parts of one row, which lie `stride` apart in the order of their columns.
constexpr SoftmaxPart merged(const SoftmaxPart* parts, Index count, Index stride) {
  SoftmaxPart whole = parts[0];
  for (Index i = 1; i < count; ++i) whole.extend(parts[i * stride]);
  return whole;
}

}  // namespace sparsetrain
