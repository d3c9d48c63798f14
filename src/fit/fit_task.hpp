#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "metrics/metrics.hpp"
#include "sparsetrain/fit.hpp"

namespace sparsetrain {

struct FitRows {
  /// In the order of the file. If they are streamed, a sample of a batch or more.
  Batches training;
  const RowStream* training_stream = nullptr;

  Rows validation;
  bool excludes_seen = false;  ///< Validation does not rank a row's features.
  bool holds_out_history = false;

  Rows all_training() const {
    return {training.examples, training.order, nullptr, training_stream};
  }
  bool validates() const { return validation.count() > 0; }
};

/// The score that early stopping and the plateau schedule watch.
struct Monitor {
  std::string score{};  ///< "loss" or a metric; empty for none
  bool of_validation = false;

  bool of_training() const { return !of_validation && !score.empty(); }
  std::string name() const { return of_validation ? "val_" + score : score; }

  /// Lower is better. NaN where the score is undefined.
  double badness(const Scores& scores) const;
};

/// In words, all that decides a fit's course but the hardware and when it ends: flags with their
/// values, and parts of the data with their checksums.
using FitSettings = std::map<std::string, std::string>;

/// What one fit is to do. It views its rows and options.
struct FitTask {
  /// Throws an InputError where the options do not go with each other or with the rows.
  FitTask(const FitRows& given_rows, const FitOptions& given_options, const Network& network,
          const OptimizerOptions& optimizer);

  Index steps_an_epoch() const { return steps_an_epoch_; }
  Index most_steps() const { return steps_an_epoch() * options.epochs; }

  /// Whether the best weights may be other than the last.
  bool keeps_best() const {
    return !monitor.score.empty() && (options.epochs > 1 || options.validate_every > 0);
  }

  /// Reads all the data that is in memory.
  FitSettings settings(const Network& network, const TrainConfig& training,
                       Precision precision) const;

  FitRows rows;
  const FitOptions& options;
  Metrics metrics;
  Monitor monitor;

 private:
  Index steps_an_epoch_;
};

/// Throws an InputError for options that are out of range.
void validate(const FitOptions& options);

/// Those that tell these rows from any others.
FitSettings settings_of_rows(const Rows& rows);  ///< which may be null

/// Such as "--seed 1 (now 2), other labels". Empty if there are none.
std::string differences(const FitSettings& earlier, const FitSettings& now);

}  // namespace sparsetrain
