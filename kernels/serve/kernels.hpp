#pragma once

#include <cstdint>
#include <span>

#include "kernels/math/objective.hpp"
#include "kernels/math/row_table.hpp"

// One row's way through a network. Nothing here allocates, or needs aligned or padded memory.

namespace sparsetrain::serve {

struct Layer {
  const void* weights = nullptr;  ///< [inputs, outputs], or transposed; see cells()
  const float* bias = nullptr;

  // [outputs] Null without a norm, and the last two without batch normalisation.
  const float* gamma = nullptr;
  const float* beta = nullptr;
  const float* means = nullptr;
  const float* variances = nullptr;

  Index inputs = 0;
  Index outputs = 0;
  bool is_bf16 = false;  ///< Only the first layer's weights may be.

  template <class Cell>
  const Cell* cells() const {
    return static_cast<const Cell*>(weights);
  }

  float weight(Index i) const { return is_bf16 ? widened(cells<Bf16>()[i]) : cells<float>()[i]; }
};

/// Which of a layer's outputs are wanted, in the order of their sums.
struct Wanted {
  const std::int32_t* outputs = nullptr;  ///< If null, the first `count`.
  Index count = 0;
};

/// A probability is exp(logit - largest) / total.
struct Softmax {
  float largest = 0;
  float total = 1;
};

struct Kernels {
  /// A layer's sums with their bias, from its inputs that are not 0.
  void (*sparse_sums)(const Layer& layer, std::span<const Entry> inputs, Wanted wanted,
                      float* sums);

  /// The same for a transposed layer, from all of its inputs.
  void (*transposed_sums)(const Layer& layer, const float* inputs, Wanted wanted, float* sums);

  /// The cosines of a vector of length 1 and some of the first layer's rows.
  void (*cosines)(const Layer& table, const float* direction, Wanted wanted, float* cosines);

  /// Zeros stay so.
  void (*scale_to_length_one)(std::span<float> values);

  std::int32_t (*byte_product)(const std::int8_t* a, const std::int8_t* b, Index count);

  void (*normalize)(const Layer& layer, float* sums);
  bool (*are_finite)(std::span<const float> values);
  void (*activate_all)(Activation activation, std::span<float> values);

  /// Returns their number. `entries` has room for every value.
  Index (*list_nonzeros)(std::span<const float> values, Entry* entries);

  Softmax (*softmax_of)(std::span<const float> logits);

  /// `softmax` is that of these logits or of more, where the objective has one.
  void (*probabilities)(Objective objective, Softmax softmax, std::span<float> logits);
};

/// For the best instruction set that this processor has.
const Kernels& best_kernels();

}  // namespace sparsetrain::serve
