#pragma once

#include <cstdint>
#include <optional>

#include "dataset/rows.hpp"

namespace sparsetrain {

/// Hides a random part of each row's labels from training, so that validation can ask for it.
class HistorySplit {
 public:
  /// Holds out `fraction` of each row's labels, rounded up or down at random, but never all. With
  /// `normalizes`, what is left of each row's features is scaled to length 1. `first_row` is the
  /// place of these rows in their data set.
  HistorySplit(const Examples& given, double fraction, std::uint64_t seed, bool normalizes,
               Index first_row = 0);

  /// All rows, with the labels that are kept.
  Rows training() const { return {{&features(), &kept_, weights_, scales_}, all_}; }

  /// Those that have labels held out. What training shows of each, as labels or as features, is
  /// seen.
  Rows validation() const {
    return {{&features(), &held_out_, weights_, scales_}, asked_, seen_ ? &*seen_ : &kept_};
  }

 private:
  /// Without the labels that are held out, if features and labels have the same columns.
  const SparseMatrix& features() const;

  const SparseMatrix* given_features_;  ///< null where they are the labels
  SparseMatrix held_out_;
  SparseMatrix kept_;
  std::optional<SparseMatrix> features_;
  std::optional<SparseMatrix> seen_;
  std::span<const float> weights_;
  Array<float> scales_;
  Array<std::int32_t> all_;
  Array<std::int32_t> asked_;
};

}  // namespace sparsetrain
