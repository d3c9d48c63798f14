#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dataset/encoded_data.hpp"
#include "sparsetrain/fit.hpp"

namespace sparsetrain {

inline constexpr Index kFewestRowsToSplit = 10;  ///< unless the user asks for a split

/// What a fit trains and validates on.
struct FitRows {
  Source training;
  Source validation{};  ///< null for none

  /// In the files' order: all training rows or, where they do not fit memory, a batch or more.
  Batches sample{};
  bool holds_out_history = false;
};

/// Encodes, splits and weighs a data set as a fit's options say.
class TrainingData {
 public:
  /// Throws an InputError.
  TrainingData(const Dataset& data, const FitOptions& options, const InputSpec& model,
               std::uint64_t seed);
  TrainingData(const TrainingData&) = delete;
  TrainingData& operator=(const TrainingData&) = delete;

  const FitRows& rows() const { return rows_; }        ///< valid while this lives
  const EncodedData& given() const { return given_; }  ///< before any split

  /// Throws an InputError if the model knows too little of any separate validation data.
  void require_known_validation() const;

  /// Adds the numbers of rows, what was ignored, and the notes and warnings on the data.
  void describe(FitPlan& plan) const;

 private:
  void hold_out_rows(const FitOptions& options, std::uint64_t seed);
  void hold_out_history(const FitOptions& options, std::uint64_t seed);

  EncodedData given_;
  std::optional<EncodedData> given_for_validation_;
  FitRows rows_;
  Window sample_;
  std::string split_warning_;
};

/// The last layer's bias that suits these rows if the weights add nothing. Empty for classes.
std::vector<float> starting_output_bias(const InputSpec& model, const RowSource& training);

}  // namespace sparsetrain
