#pragma once

#include "dataset/dataset_info.hpp"

namespace sparsetrain {

/// For messages.
std::string feature_name(const Encoding& encoding, Index column);

/// A data set's rows as one model takes them: with its features, its targets and any scales.
class EncodedData {
 public:
  /// Throws an InputError where the rows or their labels do not suit the model. Divided data
  /// stays so only if it `keeps_shares`.
  EncodedData(const Dataset& data, InputSpec model, bool labelled, bool keeps_shares = false);

  const Source& rows() const { return rows_; }
  const DatasetInfo& info() const { return data_.contents(); }
  const InputSpec& model() const { return model_; }
  bool targets_are_features() const { return targets_are_features_; }
  const Ignored& ignored() const { return ignored_; }

  /// For rows to score. Throws an InputError if the model knows too little of them for the scores
  /// to mean anything, unless the data set allows that.
  void require_mostly_known() const;

 private:
  Dataset data_;
  InputSpec model_;
  Source rows_;
  bool targets_are_features_ = true;
  Ignored ignored_;
  Index kept_labels_ = 0;

  // One of each that the model lacks, for messages.
  std::int32_t unknown_column_ = kLargestDimension;
  std::string unknown_label_;
};

}  // namespace sparsetrain
