#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dataset/division.hpp"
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
  bool holds_out_history = false;  ///< Validation asks for items that it does not show.
  bool are_own_labels = false;
  Grouping grouping = Grouping::kNone;  ///< of the rows to validate on
  const DatasetInfo* data = nullptr;    ///< that the training rows are from

  ProcessGroup* sharers() const { return data != nullptr ? sharers_of(*data) : nullptr; }
};

/// Whether a fit has rows to validate on.
bool validates(const FitOptions& options, Index rows);

/// Whether validation will ask for items of the users that training shows too.
bool splits_histories(const FitOptions& options, const EncodedData& given);

/// About how many of them it asks.
Index users_to_validate(const FitOptions& options, Index users);

/// What a split needs to know beside a fit's options.
struct SplitTerms {
  std::uint64_t seed = 0;
  bool draws_histories = false;  ///< as the checkpoints of version 1 did
  double most_users = 1;  ///< the share of them whose held-out items the model has not learnt
  bool hides_own_labels = false;  ///< Rows that are held out whole show only a part of their items.
};

/// Splits and weighs a data set as a fit's options say.
class TrainingData {
 public:
  /// Throws an InputError.
  TrainingData(EncodedData given, const FitOptions& options, const SplitTerms& terms);
  TrainingData(const TrainingData&) = delete;
  TrainingData& operator=(const TrainingData&) = delete;

  const FitRows& rows() const { return rows_; }        ///< valid while this lives
  const EncodedData& given() const { return given_; }  ///< before any split

  /// The share of the users whose held-out items it leaves out of training. 0 under other splits.
  double validated_users() const { return validated_users_; }

  /// Throws an InputError if the model knows too little of any separate validation data.
  void require_known_validation() const;

  /// Adds the numbers of rows, what was ignored, and the notes and warnings on the data.
  void describe(FitPlan& plan) const;

 private:
  void hold_out_rows(const FitOptions& options, std::uint64_t seed);
  void hold_out_history(const FitOptions& options, const SplitTerms& terms);
  void hide_own_labels(const FitOptions& options);

  Source split_as(Split split, double fraction, std::uint64_t seed) const;

  EncodedData given_;
  Split split_ = Split::kRandom;
  double validated_users_ = 0;
  std::optional<EncodedData> given_for_validation_;
  FitRows rows_;
  Window sample_;
  std::string split_warning_;
};

/// The logits or amounts that suit these rows best if the features are ignored.
std::vector<float> constant_outputs(const InputSpec& model, const RowSource& training);

}  // namespace sparsetrain
