#pragma once

#include <optional>
#include <vector>

#include "dataset/scaling.hpp"
#include "fit/checkpoint.hpp"
#include "fit/defaults.hpp"
#include "fit/starting_point.hpp"

namespace sparsetrain {

/// What is settled from a fit's data before its first step: the units of the features and the
/// targets, the options that were left open, and the rows to train and validate on.
class FitSetup {
 public:
  /// What a fit takes over from an earlier one.
  struct Inherited {
    Settings choices{};
    bool chooses_more = true;
    const Network* network = nullptr;  ///< for its units
  };

  /// Throws an InputError.
  FitSetup(const Dataset& data, AllOptions given, const StartingPoint& start,
           const Inherited& inherited);
  FitSetup(const FitSetup&) = delete;
  FitSetup& operator=(const FitSetup&) = delete;

  const AllOptions& options() const { return options_; }  ///< with the choices
  const Settings& choices() const { return choices_; }
  const Network& network() const { return network_; }
  const TrainingData& data() const { return data_; }
  FitTask& task() { return task_; }
  const FitTask& task() const { return task_; }

  /// Whether it is what a fit that resumes the record would settle on.
  bool follows(const FitRecord& record) const;

  /// Adds what it did to the rows.
  void describe(FitPlan& plan) const;

  // These read the training rows, once for both.
  std::vector<bool> trained_features();
  std::vector<float> penalty_scales();  ///< for each feature, 1 over the chance that a batch has it

 private:
  EncodedData settle(const Dataset& data, const StartingPoint& start, const Inherited& inherited);
  void add_choices(Settings more);
  void apply_choices(const StartingPoint& start);  ///< to the options and the network
  void require_suited(const EncodedData& rows) const;
  TrainingData split(EncodedData rows, const StartingPoint& start) const;
  const FitRows& rows_to_fit();
  void choose(const EncodedData& rows, const StartingPoint& start,
              const std::function<DataShape()>& shape);
  const ColumnSums& training_sums();

  AllOptions options_;
  Settings choices_;
  Network network_;
  std::vector<Index> with_outliers_;
  TrainingData data_;
  FitTask task_;
  std::optional<ColumnSums> training_sums_;
};

}  // namespace sparsetrain
