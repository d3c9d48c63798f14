#include "metrics/auc.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>

#include "sparse/remap.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain {

void Auc::turn_to(const SparseMatrix& targets, std::span<const std::int32_t> rows) {
  positives_ = {std::ssize(rows), targets.columns, Array<Index>(std::ssize(rows) + 1)};
  std::vector<std::int32_t> columns;
  for (Index i = 0; i < positives_.rows; ++i) {
    if (has_classes_ && targets.columns > 1) {
      if (targets.row(rows[i]).size() > 0) columns.push_back(class_of(targets, rows[i]));
    } else {
      for (Index k = targets.offsets[rows[i]]; k < targets.offsets[rows[i] + 1]; ++k) {
        if (targets.values[k] > 0.5F) columns.push_back(targets.indices[k]);
      }
    }
    positives_.offsets[i + 1] = std::ssize(columns);
  }
  positives_.indices = Array<std::int32_t>(columns);
  positives_.values = Array<float>(std::ssize(columns));
}

void Auc::keep_positives(Index place, const RowSums& sums, RowLabels labels) {
  const Range row = positives_.row(place);
  for (Index k = row.begin; k < row.end; ++k) {
    const auto label = std::ranges::lower_bound(labels.columns, positives_.indices[k]);
    const float logit = labels.logits[label - labels.columns.begin()];
    positives_.values[k] = sortable(comparable_score(is_softmax_, logit, sums));
  }
}

void Auc::collect_positives() {
  rows_ += positives_.rows;
  outputs_.insert(outputs_.end(), positives_.indices.begin(), positives_.indices.end());
  scores_.insert(scores_.end(), positives_.values.begin(), positives_.values.end());
}

const SparseMatrix& Auc::sort_positives() {
  sorted_ = group_by_row(positives_.columns, 1, outputs_, Array<std::int32_t>(std::ssize(outputs_)),
                         scores_);
  float* const scores = sorted_.values.data();
  for (Index output = 0; output < sorted_.rows; ++output) {
    std::sort(scores + sorted_.offsets[output], scores + sorted_.offsets[output + 1]);
  }
  rivals_.resize(sorted_.nonzeros());
  return sorted_;
}

void Auc::count_rivals(const RowSums& sums, std::span<const float> logits) {
  for (Index output = 0; output < sorted_.rows; ++output) {
    const std::span<const float> positives = sorted_.values_of(output);
    const Index passed =
        std::ranges::upper_bound(positives,
                                 sortable(comparable_score(is_softmax_, logits[output], sums))) -
        positives.begin();
    if (passed > 0) ++std::atomic_ref(rivals_[sorted_.offsets[output] + passed - 1]);
  }
}

double Auc::mean_average_precision() const {
  double sum = 0;
  double defined = 0;
  for (Index output = 0; output < sorted_.rows; ++output) {
    const Range positives = sorted_.row(output);
    if (positives.size() == 0) continue;
    double precisions = 0;
    double rows_above = 0;
    for (Index end = positives.end, first = end; end > positives.begin; end = first) {
      for (; first > positives.begin && sorted_.values[first - 1] == sorted_.values[end - 1];
           --first)
        rows_above += static_cast<double>(rivals_[first - 1]);
      precisions += static_cast<double>(end - first) * static_cast<double>(positives.end - first) /
                    rows_above;
    }
    sum += precisions / static_cast<double>(positives.size());
    defined += 1;
  }
  return defined == 0 ? NAN : sum / defined;
}

void Auc::add_half_wins(std::span<const std::uint64_t> counts) {
  const std::scoped_lock lock(mutex_);
  std::ranges::transform(half_wins_, counts, half_wins_.begin(), std::plus());
}

double Auc::mean() const {
  double sum = 0;
  double defined = 0;
  for (Index output = 0; output < sorted_.rows; ++output) {
    const Index positives = sorted_.row(output).size();
    const Index pairs = positives * (rows_ - positives);
    if (pairs == 0) continue;
    // Among themselves, n positives have n * n half wins, whatever their scores.
    sum += static_cast<double>(half_wins_[output] - positives * positives) / 2 /
           static_cast<double>(pairs);
    defined += 1;
  }
  return defined == 0 ? NAN : sum / defined;
}

}  // namespace sparsetrain
