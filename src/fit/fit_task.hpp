#pragma once

#include <string>

#include "dataset/training_data.hpp"
#include "distributed/agreement.hpp"
#include "metrics/metrics.hpp"
#include "model/network.hpp"
#include "sparsetrain/option_table.hpp"

namespace sparsetrain {

/// The score that early stopping and the plateau schedule watch.
struct Monitor {
  std::string score{};  ///< "loss" or a metric; empty for none
  bool of_validation = false;

  bool of_training() const { return !of_validation && !score.empty(); }
  static Monitor named(const std::string& name);
  std::string name() const { return of_validation ? "val_" + score : score; }

  double value(const Scores& scores) const {
    return score == "loss" ? scores.loss : scores.metrics.at(score);
  }

  /// Lower is better. NaN where the score is undefined.
  double badness(const Scores& scores) const { return Metrics::badness(score, value(scores)); }
};

/// The course of an earlier fit, for one that has no validation to go by.
struct Replay {
  Index steps = 0;
  std::vector<double> rates{};  ///< Of each epoch, where they followed validation.
};

/// What one fit is to do. It views its rows and options.
struct FitTask {
  /// Throws an InputError where the options do not go with each other or with the rows.
  FitTask(FitRows given_rows, const FitOptions& given_options, const Network& network,
          const OptimizerOptions& optimizer);

  Index steps_an_epoch() const { return steps_an_epoch_; }
  Index most_steps() const { return replay ? replay->steps : steps_an_epoch() * options.epochs; }

  /// Whether the best weights may be other than the last.
  bool keeps_best() const {
    return !monitor.score.empty() && (options.epochs > 1 || options.validate_every > 0);
  }

  /// Whether validation, and not the number of epochs, is likely to end the fit.
  bool runs_to_convergence() const { return monitor.of_validation && options.epochs >= 50; }

  /// All that decides the fit's course, but for the hardware and when it ends. `given` has its
  /// first layer's path settled. It reads all the data that is in memory.
  Settings settings(const Network& network, const TrainerOptions& given) const;

  FitRows rows;
  const FitOptions& options;
  Metrics metrics;
  Monitor monitor;
  bool excludes_seen;  ///< Validation does not rank Rows::seen_items().
  std::optional<Replay> replay;

 private:
  Index steps_an_epoch_;
};

/// Throws an InputError for options that are out of range.
void validate(const FitOptions& options);

/// Fingerprints of the rows, which --resume and ranks compare, added to `others`.
Settings settings_of_rows(const RowSource& rows, Settings others = {});

/// Such as "--seed 1 (now 2), other labels". Empty if there are none.
std::string differences(const Settings& earlier, const Settings& now);

}  // namespace sparsetrain
