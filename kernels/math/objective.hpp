#pragma once

#include <cstdint>
#include <limits>

#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// How a row's logits and targets give its loss.
struct Objective {
  Loss loss = Loss::kSoftmax;
  float smoothing = 0;
  float huber_delta = 1;
  float logit_offset = 0;    ///< what down-sampling the negatives adds to a sigmoid's logit
  bool stated_only = false;  ///< A regression sums over the targets that are not 0.

  constexpr bool is_softmax() const { return loss == Loss::kSoftmax || loss == Loss::kMultinomial; }
  constexpr bool is_regression() const { return !is_softmax() && loss != Loss::kSigmoid; }

  /// What the sum over a row's outputs is multiplied by.
  constexpr float output_share(Index outputs) const {
    return is_regression() && !stated_only ? 1 / static_cast<float>(outputs) : 1;
  }

  /// A smoothed target is (1 - smoothing) times the target, plus this.
  constexpr float target_floor(Index outputs) const {
    return smoothing / (is_softmax() ? static_cast<float>(outputs) : 2);
  }
};

struct Penalty {
  float l1 = 0;
  float l2 = 0;
};

/// Sums over real rows. Only the loss is weighted.
struct LossStats {
  static constexpr std::int32_t kNever = std::numeric_limits<std::int32_t>::max();

  Index rows = 0;
  double loss = 0;

  /// Under a softmax, rows whose first largest logit and first largest target coincide. Under one
  /// sigmoid, rows whose logit is above 0 just if their target is above a half.
  Index correct = 0;

  // Of a regression, each row's mean over its outputs or, under Objective::stated_only, the sum
  // over so many cells.
  double squared_error = 0;
  double absolute_error = 0;
  Index stated_cells = 0;

  /// StepCounters::batches_done when a loss was first not finite.
  std::int32_t diverged_at = kNever;

  constexpr double mean_loss() const { return rows == 0 ? 0 : loss / static_cast<double>(rows); }

  constexpr void operator+=(const LossStats& other) {
    rows += other.rows;
    loss += other.loss;
    correct += other.correct;
    squared_error += other.squared_error;
    absolute_error += other.absolute_error;
    stated_cells += other.stated_cells;
    if (other.diverged_at < diverged_at) diverged_at = other.diverged_at;
  }
};

}  // namespace sparsetrain
