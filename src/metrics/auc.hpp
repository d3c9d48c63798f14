#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "metrics/row_metrics.hpp"
#include "sparse/sparse_matrix.hpp"

namespace sparsetrain {

/// The areas under each output's ROC and precision-recall curves, from two looks at all rows'
/// scores. The first keeps those of the positives, and the second ranks all rows among them, as
/// Query::rivals. Threads may show different rows at the same time, and counts are whole, so their
/// order changes nothing.
class Auc {
 public:
  /// A row's positives are its class or, with no classes, its targets above a half.
  Auc(Index outputs, bool has_classes, bool is_softmax)
      : has_classes_(has_classes), is_softmax_(is_softmax), half_wins_(outputs) {}

  /// The first look may show the rows some at a time. These are the next.
  void turn_to(const SparseMatrix& targets, std::span<const std::int32_t> rows);

  /// Of the row at this place among those.
  void keep_positives(Index place, const RowSums& sums, RowLabels labels);

  // Where each process is shown some of the rows, these are to be summed over all: the first before
  // collect_positives(), and the second after the second look.
  std::span<float> positive_scores() { return positives_.values; }
  std::span<std::uint64_t> half_wins() { return half_wins_; }

  /// In the first look, when these rows have all been shown.
  void collect_positives();

  /// Between the two looks. Returns, for each output, a row of its positives' scores, ascending.
  const SparseMatrix& sort_positives();

  void add_half_wins(std::span<const std::uint64_t> counts);

  /// For the average precision, the second look shows each row's logits.
  void count_rivals(const RowSums& sums, std::span<const float> logits);
  std::span<std::uint64_t> rival_counts() { return rivals_; }  ///< to be summed as half_wins() are

  /// Over the outputs that have positives. NaN if none has.
  double mean_average_precision() const;

  /// Over the outputs that have both positives and negatives. NaN if none has.
  double mean() const;

 private:
  bool has_classes_;
  bool is_softmax_;
  SparseMatrix positives_;  ///< [these rows, outputs] their scores

  // Of all rows so far.
  Index rows_ = 0;
  std::vector<std::int32_t> outputs_;
  std::vector<float> scores_;

  SparseMatrix sorted_;
  std::mutex mutex_;
  /// For each of `sorted_`, the rows that score as much, but less than the next positive.
  std::vector<std::uint64_t> rivals_;
  std::vector<std::uint64_t> half_wins_;  ///< for each output, of its positives over all rows
};

}  // namespace sparsetrain
