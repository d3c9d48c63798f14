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
  Grouping grouping = Grouping::kNone;  ///< of the rows to validate on
};

/// Whether a fit has rows to validate on.
bool validates(const FitOptions& options, Index rows);

/// Splits and weighs a data set as a fit's options say.
class TrainingData {
 public:
  /// Throws an InputError.
  TrainingData(EncodedData given, const FitOptions& options, std::uint64_t seed);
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

  Source split_as(Split split, double fraction, std::uint64_t seed) const;

  EncodedData given_;
  Split split_ = Split::kRandom;
  std::optional<EncodedData> given_for_validation_;
  FitRows rows_;
  Window sample_;
  std::string split_warning_;
};

/// The logits or amounts that suit these rows best if the features are ignored.
std::vector<float> constant_outputs(const InputSpec& model, const RowSource& training);

}  // namespace sparsetrain
