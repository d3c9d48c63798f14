#pragma once

#include "sparsetrain/options.hpp"

#include <span>

namespace sparsetrain {

/// The learning rates of one fit.
struct RateSchedule {
  OptimizerOptions optimizer;
  Index steps_an_epoch = 1;
  int epochs = 1;
  int plateaus = 0;                    ///< so far
  std::span<const double> ceilings{};  ///< for each epoch, if any

  /// The rate of the step that follows `steps_done` of the fit's.
  double rate(Index steps_done) const;
};

}  // namespace sparsetrain
