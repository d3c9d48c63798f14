#include "fit/evaluation.hpp"

#include <algorithm>
#include <cmath>

#include "metrics/auc.hpp"
#include "metrics/row_metrics.hpp"

namespace sparsetrain {
namespace {

/// Works out the metrics that a LossStats lacks. Each row's part is kept and they are added in
/// order, so that no sum depends on which replica scored which row, or when.
class RowMetrics {
 public:
  RowMetrics(std::vector<Metrics::Metric> metrics, Index longest_list, const Network& network,
             bool excludes_seen, const Interrupt& interrupt)
      : metrics_(std::move(metrics)),
        top_k_(std::min(longest_list, network.outputs())),
        network_(network),
        excludes_seen_(excludes_seen),
        interrupt_(interrupt),
        sums_(metrics_.size()),
        counted_(metrics_.size()) {
    if (std::ranges::find(metrics_, Metrics::Kind::kAuc, &Metrics::Metric::kind) !=
        metrics_.end()) {
      auc_ = std::make_unique<Auc>(network.outputs(), network.has_classes(), is_softmax());
    }
  }

  /// Adds the metrics to `scores`.
  LossStats run(DataParallelEngine& engine, const RowSource& all,
                std::map<std::string, double>& scores) {
    // One logit for each row is little to keep, and saves the AUC's second pass.
    if (auc_ && network_.outputs() == 1 && !is_softmax() &&
        bytes_of<float>(all.rows()) <= all.spare_bytes()) {
      only_logits_ = Array<float>(all.rows());
    }
    LossStats stats;
    all.for_each_window([&](const Rows& rows) { stats += score(engine, rows); });
    if (auc_) look_again(engine, all);
    for (std::size_t m = 0; m < metrics_.size(); ++m) {
      const double mean = counted_[m] == 0 ? NAN : sums_[m] / counted_[m];
      scores[metrics_[m].name] = metrics_[m].kind == Metrics::Kind::kAuc ? auc_->mean() : mean;
    }
    return stats;
  }

 private:
  bool is_softmax() const { return network_.loss != Loss::kSigmoid; }

  LossStats score(DataParallelEngine& engine, const Rows& rows) {
    examples_ = rows.examples;
    rows_ = rows.order;
    parts_ = Array<double>(std::ssize(rows_) * std::ssize(metrics_));
    if (auc_) auc_->turn_to(*examples_.targets, rows_);
    const Query query{.top_k = top_k_,
                      .excluded = excludes_seen_ ? rows.seen_items() : nullptr,
                      .sums = std::ranges::min(metrics_, {}, &Metrics::Metric::k).k == 0,
                      .visit = [this](const ScoredRows& scored) { look(scored); }};
    const LossStats stats = engine.evaluate(examples_, rows_, query, interrupt_);
    engine.all_reduce<double>(parts_);
    if (auc_) {
      engine.all_reduce(auc_->positive_scores());
      auc_->collect_positives();
    }
    for (Index m = 0; m < std::ssize(metrics_); ++m) {
      for (Index i = 0; i < std::ssize(rows_); ++i) {
        sums_[m] += parts_[m * std::ssize(rows_) + i];
        counted_[m] += counts(metrics_[m], rows_[i]) ? 1 : 0;
      }
    }
    rows_before_ += rows.count();
    return stats;
  }

  void look(const ScoredRows& scored) {
    const SparseMatrix& targets = *examples_.targets;
    std::span<const float> logits = scored.target_logits;
    for (Index i = 0; i < scored.count; ++i) {
      const Index place = scored.first + i;
      const std::int32_t row = rows_[place];
      RowLabels labels{targets.columns_of(row), targets.values_of(row)};
      RowSums sums;
      if (scored.sums != nullptr) {
        sums = scored.sums[i];
        labels.logits = logits.first(labels.columns.size());
        logits = logits.subspan(labels.columns.size());
      }
      for (Index m = 0; m < std::ssize(metrics_); ++m) {
        parts_[m * std::ssize(rows_) + place] =
            part(metrics_[m], row, labels, sums, scored.best.subspan(i * top_k_, top_k_));
      }
      if (auc_) auc_->keep_positives(place, sums, labels);
      if (!only_logits_.empty()) only_logits_[rows_before_ + place] = sums.largest;
    }
  }

  void look_again(DataParallelEngine& engine, const RowSource& all) {
    const SparseMatrix& positives = auc_->sort_positives();
    if (!only_logits_.empty()) {
      engine.all_reduce<float>(only_logits_);
      for (const float logit : only_logits_) {
        auc_->half_wins()[0] += half_wins_of(positives.values.data(), positives.nonzeros(), logit);
      }
      return;
    }
    const Query query{.rivals = &positives,
                      .add_half_wins = [this](auto counts) { auc_->add_half_wins(counts); }};
    all.for_each_window(
        [&](const Rows& rows) { engine.evaluate(rows.examples, rows.order, query, interrupt_); });
    engine.all_reduce(auc_->half_wins());
  }

  bool counts(const Metrics::Metric& metric, std::int32_t row) const {
    return metric.k == 0 || examples_.targets->row(row).size() > 0;
  }

  double part(const Metrics::Metric& metric, std::int32_t row, RowLabels labels,
              const RowSums& sums, std::span<const Entry> ranking) const {
    if (metric.kind == Metrics::Kind::kAuc || !counts(metric, row)) return 0;
    if (metric.kind == Metrics::Kind::kAccuracy) return has_all_labels_right(sums, labels) ? 1 : 0;
    if (metric.kind == Metrics::Kind::kLogLoss) {
      return is_softmax()
                 ? softmax_log_loss(sums, labels)
                 : sigmoid_log_loss(sums, labels) / static_cast<double>(network_.outputs());
    }
    if (network_.has_classes()) {
      const auto own = std::ranges::find(labels.columns, class_of(*examples_.targets, row));
      labels = {{own, 1}, labels.values.subspan(own - labels.columns.begin(), 1)};
    }
    if (metric.kind == Metrics::Kind::kNdcg) return ndcg_at(metric.k, ranking, labels);
    const Index out_of =
        metric.kind == Metrics::Kind::kRecall ? std::ssize(labels.columns) : metric.k;
    return static_cast<double>(hits_at(metric.k, ranking, labels)) / static_cast<double>(out_of);
  }

  std::vector<Metrics::Metric> metrics_;
  Index top_k_;
  const Network& network_;
  bool excludes_seen_;
  const Interrupt& interrupt_;
  std::vector<double> sums_;  ///< for each metric, of the rows that count
  std::vector<double> counted_;

  // Of the rows that are being scored.
  Index rows_before_ = 0;
  Examples examples_;
  std::span<const std::int32_t> rows_;
  Array<double> parts_;  ///< [metrics, rows]

  std::unique_ptr<Auc> auc_;
  Array<float> only_logits_;  ///< [rows] of a network with one output
};

}  // namespace

Scores evaluate_rows(DataParallelEngine& engine, const RowSource& rows, const Metrics& metrics,
                     bool excludes_seen, const Interrupt& interrupt) {
  if (metrics.beyond_stats().empty()) {
    LossStats stats;
    rows.for_each_window([&](const Rows& some) {
      stats += engine.evaluate(some.examples, some.order, {}, interrupt);
    });
    return metrics.of(stats);
  }
  std::map<std::string, double> found;
  RowMetrics scorer(metrics.beyond_stats(), metrics.longest_list(), engine.network(), excludes_seen,
                    interrupt);
  Scores scores = metrics.of(scorer.run(engine, rows, found));
  scores.metrics.merge(found);
  return scores;
}

}  // namespace sparsetrain
