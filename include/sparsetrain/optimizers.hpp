#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// All that is known of an optimizer outside its mathematics.
struct OptimizerTraits {
  /// Which option is the decay of a moment. With kMomentum there is one only if that is above 0.
  enum Decay { kNoMoment, kNoDecay, kMomentum, kRho, kBetas };

  std::string_view name;
  Decay first_moment = kNoMoment;
  Decay second_moment = kNoMoment;
  double learning_rate = 1e-3;
  double weight_decay = 0;
  double first_accumulator = 0;  ///< what the second moment starts from
  bool rows_can_idle = true;     ///< Its steps with no gradient have a closed form.
};

/// In the order of Optimizer.
inline constexpr std::array kOptimizerTraits{
    OptimizerTraits{"adam", OptimizerTraits::kBetas, OptimizerTraits::kBetas},
    OptimizerTraits{"adamw", OptimizerTraits::kBetas, OptimizerTraits::kBetas, 1e-3, 0.004},
    OptimizerTraits{"nadam", OptimizerTraits::kBetas, OptimizerTraits::kBetas, 1e-3, 0, 0, false},
    OptimizerTraits{"sgd", OptimizerTraits::kMomentum, OptimizerTraits::kNoMoment, 1e-2},
    OptimizerTraits{"adagrad", OptimizerTraits::kNoMoment, OptimizerTraits::kNoDecay, 1e-3, 0, 0.1},
    OptimizerTraits{"rmsprop", OptimizerTraits::kMomentum, OptimizerTraits::kRho},
    OptimizerTraits{"rowwise_adagrad", OptimizerTraits::kNoMoment, OptimizerTraits::kNoDecay,
                    1e-2}};

constexpr const OptimizerTraits& traits_of(Optimizer kind) {
  return kOptimizerTraits.at(static_cast<std::size_t>(kind));
}

}  // namespace sparsetrain
