#include "metrics/row_tally.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace sparsetrain {
namespace {

using Kind = Metrics::Kind;

RowTally::Part counts(Index first, Index second) {
  return {static_cast<double>(first), static_cast<double>(second)};
}

double only_target(RowLabels labels) { return labels.values.empty() ? 0 : labels.values.front(); }

}  // namespace

RowTally::RowTally(Metrics::Metric metric, const Network& network)
    : metric_(std::move(metric)), network_(network), sums_(is_by_class() ? network.outputs() : 1) {
  if (is_by_group() && network.outputs() > 1) grades_ = grades_of(network.classes);
  if (metric_.kind == Kind::kCoverage) listed_.resize(network.outputs());
}

bool RowTally::is_by_group() const {
  return metric_.kind == Kind::kGauc || metric_.kind == Kind::kGroupNdcg;
}
bool RowTally::is_by_class() const {
  return metric_.kind == Kind::kF1 && network_.task == Task::kMulticlass;
}

Index RowTally::ranked() const {
  return metric_.ranks_outputs() ? metric_.k : Index{is_by_class()};
}

RowTally::Part RowTally::part_of(const ScoredRow& row) {
  if (metric_.ranks_outputs()) return ranking_part(row);
  if (is_by_group()) return group_part(row);
  if (is_by_class())
    return counts(row.ranking.front().index,
                  row.labels.columns.empty() ? kNoOutput : row.label_class);
  if (metric_.kind == Kind::kCalibration)
    return {1 / (1 + std::exp(-double{row.sums.largest})), only_target(row.labels)};
  if (metric_.kind == Kind::kLogLoss) {
    if (network_.loss != Loss::kSigmoid) return {softmax_log_loss(row.sums, row.labels), 1};
    return {sigmoid_log_loss(row.sums, row.labels) / static_cast<double>(network_.outputs()), 1};
  }
  const auto [wanted, hits] = labels_and_hits(row.labels);
  if (metric_.kind == Kind::kF1) return counts(2 * hits, wanted + row.sums.above_zero);
  return counts(Index{hits == wanted && hits == row.sums.above_zero}, 1);
}

RowTally::Part RowTally::ranking_part(const ScoredRow& row) {
  RowLabels labels = row.labels;
  if (labels.count() == 0) return {};
  if (metric_.kind == Kind::kCoverage) {
    for (const Entry entry : row.ranking.first(std::min(metric_.k, std::ssize(row.ranking)))) {
      if (entry.index != kNoOutput)
        std::atomic_ref(listed_[entry.index]).store(1, std::memory_order_relaxed);
    }
    return {0, 1};
  }
  if (network_.has_classes()) {
    const auto own = std::ranges::find(labels.columns, row.label_class);
    labels = {{own, 1}, labels.values.subspan(own - labels.columns.begin(), 1)};
  }
  if (metric_.kind == Kind::kNdcg) return {ndcg_at(metric_.k, row.ranking, labels), 1};
  if (metric_.kind == Kind::kMrr) return {reciprocal_rank_at(metric_.k, row.ranking, labels), 1};
  if (metric_.kind == Kind::kHitRate)
    return counts(Index{hits_at(metric_.k, row.ranking, labels) > 0}, 1);
  const Index out_of = metric_.kind == Kind::kRecall ? labels.count() : metric_.k;
  return {
      static_cast<double>(hits_at(metric_.k, row.ranking, labels)) / static_cast<double>(out_of),
      1};
}

RowTally::Part RowTally::group_part(const ScoredRow& row) const {
  if (grades_.empty()) return {row.sums.largest, only_target(row.labels)};
  double expected = 0;
  for (std::size_t i = 0; i < grades_.size(); ++i)
    expected +=
        grades_[i] * std::exp(double{row.logits[i]} - row.sums.largest - row.sums.log_total);
  return {expected, row.labels.columns.empty() ? 0 : grades_[row.label_class]};
}

void RowTally::add(Part part, std::uint64_t group) {
  if (is_by_group()) {
    grouped_.push_back({group, sortable(static_cast<float>(part[0])), static_cast<float>(part[1])});
  } else if (is_by_class()) {
    for (const double output : part) {
      if (output == kNoOutput) continue;
      Part& sums = sums_[static_cast<Index>(output)];
      sums = {sums[0] + (part[0] == part[1] ? 1 : 0), sums[1] + 1};
    }
  } else {
    sums_[0] = {sums_[0][0] + part[0], sums_[0][1] + part[1]};
  }
}

double RowTally::value() && {
  if (metric_.kind == Kind::kGauc) return group_auc(std::move(grouped_));
  if (metric_.kind == Kind::kGroupNdcg) return group_ndcg(std::move(grouped_), metric_.k);
  if (metric_.kind == Kind::kCoverage && sums_[0][1] > 0) {
    const auto unlisted = static_cast<double>(std::ranges::count(listed_, 0));
    return 1 - unlisted / static_cast<double>(listed_.size());
  }
  double sum = 0;
  double defined = 0;
  for (const auto& [above, below] : sums_) {
    if (below == 0) continue;
    sum += above / below;
    defined += 1;
  }
  return defined == 0 ? NAN : sum / defined;
}

}  // namespace sparsetrain
