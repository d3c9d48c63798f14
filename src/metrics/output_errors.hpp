#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "encoding/units.hpp"
#include "metrics/row_metrics.hpp"

namespace sparsetrain {

/// The errors of each of a regression's outputs or, with `stated_only`, of all stated cells as if
/// they were one output's.
class OutputErrors {
 public:
  OutputErrors(Index outputs, Units units, bool stated_only)
      : units_(std::move(units)),
        stated_only_(stated_only),
        targets_(stated_only ? 1 : outputs),
        errors_(2 * targets_.size()) {}

  /// Each process is shown all rows' targets.
  void add_targets(RowLabels labels);

  /// Threads may show different rows at the same time.
  void add_errors(std::span<const float> outputs, RowLabels labels);

  /// To be summed over the processes, where each has scored some of the rows.
  std::span<double> errors() { return errors_; }

  double rmse() const;
  double mae() const;

  /// The mean over the outputs whose targets vary. NaN if none does.
  double r2() const;

 private:
  struct Moments {
    long double sum = 0;
    long double squares = 0;
  };

  double mean_error(int power) const;
  double error_sum(Index output, int power) const;

  Units units_;
  bool stated_only_;
  Index rows_ = 0;
  std::vector<Moments> targets_;
  std::mutex mutex_;
  std::vector<double> errors_;  ///< [outputs, 2] absolute and squared
};

}  // namespace sparsetrain
