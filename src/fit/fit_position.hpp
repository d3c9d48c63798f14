#pragma once

#include <vector>

#include "kernels/math/objective.hpp"
#include "sparsetrain/fit.hpp"

namespace sparsetrain {

/// The best that a score has been, and how many looks at it have not bettered that since.
struct BestScore {
  bool has_looked = false;
  double least_badness = 0;
  int waited = 0;

  /// Returns whether this look betters the best by more than `margin`.
  bool look(double badness, double margin) {
    if (has_looked && !(badness < least_badness - margin)) {
      ++waited;
      return false;
    }
    *this = {true, badness, 0};
    return true;
  }

  bool has_waited(int patience) const { return waited > 0 && waited >= patience; }
};

/// All that the fit loop remembers. With the engine's state, a fit goes on from it bit for bit.
struct FitPosition {
  // What earlier fits of the same model had done: epochs, and the optimizer's StepCounters.
  Index earlier_epochs = 0;
  Index earlier_steps = 0;
  Index earlier_batches = 0;

  Index steps = 0;
  bool finished = false;

  /// The step at which the last pass was to end. Until it is reached, weights may hold the drift of
  /// steps to come: they must not be scored or kept, and the rates must not change.
  Index planned_end = 0;
  int planned_epochs = 0;      ///< FitOptions::epochs when that pass was planned
  bool awaits_review = false;  ///< It has ended, but its validation was interrupted.

  // Of the epoch under way.
  LossStats tally{};
  double seconds = 0;

  std::vector<Epoch> epochs{};
  std::vector<Validation> validations{};

  BestScore best{};
  Index best_step = 0;
  BestScore plateau{};
  int plateaus = 0;

  bool is_between_passes() const { return steps == planned_end && !awaits_review; }

  /// Whether the weights to keep are earlier ones than the engine's.
  bool is_past_best() const { return best.has_looked && best_step < steps; }

  Index all_epochs_begun() const {
    return earlier_epochs + std::ssize(epochs) + (tally.rows > 0 ? 1 : 0);
  }
};

}  // namespace sparsetrain
