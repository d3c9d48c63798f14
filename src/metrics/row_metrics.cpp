#include "metrics/row_metrics.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

namespace sparsetrain {
namespace {

float target_at(RowLabels labels, std::int32_t column) {
  const auto found = std::ranges::lower_bound(labels.columns, column);
  if (found == labels.columns.end() || *found != column) return 0;
  return labels.values[found - labels.columns.begin()];
}

double weighted_by_targets(bool is_softmax, const RowSums& sums, RowLabels labels) {
  double sum = 0;
  for (Index k = 0; k < std::ssize(labels.columns); ++k) {
    sum += double{labels.values[k]} * comparable_score(is_softmax, labels.logits[k], sums);
  }
  return sum;
}

}  // namespace

double discounted(double gain, Index place) { return gain / std::log2(place + 2); }

double softmax_log_loss(const RowSums& sums, RowLabels labels) {
  return -weighted_by_targets(true, sums, labels);
}

double sigmoid_log_loss(const RowSums& sums, RowLabels labels) {
  return sums.log_total - weighted_by_targets(false, sums, labels);
}

std::pair<Index, Index> labels_and_hits(RowLabels labels) {
  Index wanted = 0;
  Index hits = 0;
  for (Index k = 0; k < std::ssize(labels.columns); ++k) {
    wanted += labels.values[k] > 0.5F ? 1 : 0;
    hits += labels.values[k] > 0.5F && labels.logits[k] > 0 ? 1 : 0;
  }
  return {wanted, hits};
}

Index hits_at(Index k, std::span<const Entry> ranking, RowLabels labels) {
  return std::ranges::count_if(ranking.first(std::min(k, std::ssize(ranking))),
                               [&](Entry entry) { return target_at(labels, entry.index) != 0; });
}

double reciprocal_rank_at(Index k, std::span<const Entry> ranking, RowLabels labels) {
  for (Index place = 0; place < std::min(k, std::ssize(ranking)); ++place) {
    if (target_at(labels, ranking[place].index) != 0) return 1 / static_cast<double>(place + 1);
  }
  return 0;
}

double ndcg_at(Index k, std::span<const Entry> ranking, RowLabels labels) {
  double gained = 0;
  for (Index place = 0; place < std::min(k, std::ssize(ranking)); ++place) {
    const float gain = target_at(labels, ranking[place].index);
    if (gain != 0) gained += discounted(gain, place);
  }
  if (gained == 0) return 0;
  std::vector<float> all(labels.values.begin(), labels.values.end());
  all.insert(all.end(), labels.missed.begin(), labels.missed.end());
  std::vector<float> best(std::min(k, labels.count()));
  std::ranges::partial_sort_copy(all, best, std::greater());
  double ideal = 0;
  for (Index place = 0; place < std::ssize(best); ++place) ideal += discounted(best[place], place);
  return gained / ideal;
}

}  // namespace sparsetrain
