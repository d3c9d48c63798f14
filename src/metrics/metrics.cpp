#include "metrics/metrics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>
#include <optional>

#include "base/errors.hpp"
#include "dataset/targets.hpp"
#include "metrics/auc.hpp"
#include "metrics/row_metrics.hpp"
#include "sparsetrain/names.hpp"

namespace sparsetrain {
namespace {

using Metric = Metrics::Metric;
using MetricKind = Metrics::Kind;

constexpr Names<MetricKind, 13> kMetricNames{{{"accuracy", MetricKind::kAccuracy},
                                              {"auc", MetricKind::kAuc},
                                              {"log_loss", MetricKind::kLogLoss},
                                              {"rmse", MetricKind::kRmse},
                                              {"mae", MetricKind::kMae},
                                              {"precision@", MetricKind::kPrecision},
                                              {"recall@", MetricKind::kRecall},
                                              {"ndcg@", MetricKind::kNdcg},
                                              {"acc", MetricKind::kAccuracy},
                                              {"AUC", MetricKind::kAuc},
                                              {"logloss", MetricKind::kLogLoss},
                                              {"root_mean_squared_error", MetricKind::kRmse},
                                              {"mean_absolute_error", MetricKind::kMae}}};

std::optional<Metric> parse_metric(std::string_view name) {
  for (const auto& [spelling, kind] : kMetricNames) {
    if (!name.starts_with(spelling)) continue;
    std::int32_t k = 0;
    const char* end = name.data() + spelling.size();
    if (spelling.ends_with('@')) end = std::from_chars(end, name.data() + name.size(), k).ptr;
    if (end == name.data() + name.size() && (k > 0) == spelling.ends_with('@')) {
      return Metric{std::string(name), kind, k};
    }
  }
  return std::nullopt;
}

std::vector<std::string> default_metrics(Task task) {
  if (task == Task::kRegression) return {"rmse", "mae"};
  if (task == Task::kMultilabel) return {"precision@1", "recall@20", "ndcg@20"};
  return {"accuracy"};
}

void require_suited(const Metric& metric, const Network& network) {
  const bool of_amounts = metric.kind == MetricKind::kRmse || metric.kind == MetricKind::kMae;
  if (of_amounts != (network.task == Task::kRegression) ||
      (metric.k > 0 && network.task == Task::kBinary)) {
    refuse("--metrics {} does not suit a {} task. Choose from {}.", metric.name,
           name_of(network.task, kTaskNames),
           network.task == Task::kRegression ? "rmse and mae"
           : network.task == Task::kBinary   ? "accuracy, auc and log_loss"
                                             : "accuracy, auc, log_loss, precision@K, recall@K and "
                                               "ndcg@K");
  }
  if (metric.kind == MetricKind::kAccuracy && network.task == Task::kMultilabel &&
      network.loss != Loss::kSigmoid) {
    refuse(
        "--metrics {} needs a yes or no for each label, which only --loss sigmoid gives. Use "
        "precision@1.",
        metric.name);
  }
}

/// Works out the metrics that a LossStats lacks. Each row's part is kept and they are added in
/// order, so that no sum depends on which replica scored which row, or when.
class RowMetrics {
 public:
  RowMetrics(std::vector<Metric> metrics, Index longest_list, const Network& network,
             bool excludes_features, const Interrupt& interrupt)
      : metrics_(std::move(metrics)),
        top_k_(std::min(longest_list, network.outputs())),
        network_(network),
        excludes_features_(excludes_features),
        interrupt_(interrupt),
        sums_(metrics_.size()),
        counted_(metrics_.size()) {
    if (std::ranges::find(metrics_, MetricKind::kAuc, &Metric::kind) != metrics_.end()) {
      auc_ = std::make_unique<Auc>(network.outputs(), network.has_classes(), is_softmax());
    }
  }

  /// Adds the metrics to `scores`.
  LossStats run(DataParallelEngine& engine, const Rows& all,
                std::map<std::string, double>& scores) {
    // One logit for each row is little to keep, and saves the AUC's second pass.
    if (auc_ && all.stream == nullptr && network_.outputs() == 1 && !is_softmax()) {
      only_logits_ = Array<float>(all.count());
    }
    LossStats stats;
    all.for_each(Need::kAll, [&](const Rows& rows) { stats += score(engine, rows); });
    if (auc_) look_again(engine, all);
    for (std::size_t m = 0; m < metrics_.size(); ++m) {
      const double mean = counted_[m] == 0 ? NAN : sums_[m] / counted_[m];
      scores[metrics_[m].name] = metrics_[m].kind == MetricKind::kAuc ? auc_->mean() : mean;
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
                      .excluded = excludes_features_ ? examples_.features : rows.seen,
                      .sums = std::ranges::min(metrics_, {}, &Metric::k).k == 0,
                      .visit = [this](const ScoredRows& scored) { look(scored); }};
    const LossStats stats = engine.evaluate(examples_, rows_, query, interrupt_);
    engine.sum_over_processes<double>(parts_);
    if (auc_) {
      engine.sum_over_processes(auc_->positive_scores());
      auc_->collect_positives();
    }
    for (Index m = 0; m < std::ssize(metrics_); ++m) {
      for (Index i = 0; i < std::ssize(rows_); ++i) {
        sums_[m] += parts_[m * std::ssize(rows_) + i];
        counted_[m] += counts(metrics_[m], rows_[i]) ? 1 : 0;
      }
    }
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
      if (!only_logits_.empty()) only_logits_[place] = sums.largest;
    }
  }

  void look_again(DataParallelEngine& engine, const Rows& all) {
    const SparseMatrix& positives = auc_->sort_positives();
    if (!only_logits_.empty()) {
      engine.sum_over_processes<float>(only_logits_);
      for (const float logit : only_logits_) {
        auc_->half_wins()[0] += half_wins_of(positives.values.data(), positives.nonzeros(), logit);
      }
      return;
    }
    const Query query{.rivals = &positives,
                      .add_half_wins = [this](auto counts) { auc_->add_half_wins(counts); }};
    all.for_each(Need::kAll, [&](const Rows& rows) {
      engine.evaluate(rows.examples, rows.order, query, interrupt_);
    });
    engine.sum_over_processes(auc_->half_wins());
  }

  bool counts(const Metric& metric, std::int32_t row) const {
    return metric.k == 0 || examples_.targets->row(row).size() > 0;
  }

  double part(const Metric& metric, std::int32_t row, RowLabels labels, const RowSums& sums,
              std::span<const Entry> ranking) const {
    if (metric.kind == MetricKind::kAuc || !counts(metric, row)) return 0;
    if (metric.kind == MetricKind::kAccuracy) return has_all_labels_right(sums, labels) ? 1 : 0;
    if (metric.kind == MetricKind::kLogLoss) {
      return is_softmax()
                 ? softmax_log_loss(sums, labels)
                 : sigmoid_log_loss(sums, labels) / static_cast<double>(network_.outputs());
    }
    if (network_.has_classes()) {
      const auto own = std::ranges::find(labels.columns, class_of(*examples_.targets, row));
      labels = {{own, 1}, labels.values.subspan(own - labels.columns.begin(), 1)};
    }
    if (metric.kind == MetricKind::kNdcg) return ndcg_at(metric.k, ranking, labels);
    const Index out_of = metric.kind == MetricKind::kRecall ? std::ssize(labels.columns) : metric.k;
    return static_cast<double>(hits_at(metric.k, ranking, labels)) / static_cast<double>(out_of);
  }

  std::vector<Metric> metrics_;
  Index top_k_;
  const Network& network_;
  bool excludes_features_;
  const Interrupt& interrupt_;
  std::vector<double> sums_;  ///< for each metric, of the rows that count
  std::vector<double> counted_;

  // Of the rows that are being scored.
  Examples examples_;
  std::span<const std::int32_t> rows_;
  Array<double> parts_;  ///< [metrics, rows]

  std::unique_ptr<Auc> auc_;
  Array<float> only_logits_;  ///< [rows] of a network with one output
};

}  // namespace

Metrics::Metrics(std::vector<std::string> names, const Network& network)
    : has_classes_(network.has_classes()) {
  if (names.empty()) names = default_metrics(network.task);
  for (const std::string& name : names) {
    const std::optional<Metric> metric = parse_metric(name);
    if (!metric) {
      refuse(
          "--metrics takes accuracy, auc, log_loss, rmse, mae, precision@K, recall@K and ndcg@K "
          "with K from 1, not {:?}.",
          name);
    }
    require_suited(*metric, network);
    if (std::ranges::find(names_, name) != names_.end()) continue;
    names_.push_back(name);
    metrics_.push_back(*metric);
  }
}

void Metrics::require_ranking() const {
  if (longest_list() > 0) return;
  refuse("--exclude-seen changes only rankings. Give --metrics one, such as recall@20.");
}

bool Metrics::higher_is_better(std::string_view name) {
  const std::optional<Metric> metric = parse_metric(name);
  return metric && metric->kind != Kind::kLogLoss && metric->kind != Kind::kRmse &&
         metric->kind != Kind::kMae;
}

bool Metrics::is_in_stats(std::string_view name) const {
  const auto found = std::ranges::find(metrics_, name, &Metric::name);
  return found != metrics_.end() && is_in_stats(*found);
}

bool Metrics::is_in_stats(const Metric& metric) const {
  return metric.kind == Kind::kRmse || metric.kind == Kind::kMae ||
         (metric.kind == Kind::kAccuracy && has_classes_);
}

Index Metrics::longest_list() const { return std::ranges::max(metrics_, {}, &Metric::k).k; }

Scores Metrics::of(const LossStats& stats) const {
  Scores scores{stats.rows, stats.mean_loss()};
  const double rows = stats.rows == 0 ? NAN : static_cast<double>(stats.rows);
  for (const Metric& metric : metrics_) {
    if (!is_in_stats(metric)) continue;
    scores.metrics[metric.name] = metric.kind == Kind::kRmse ? std::sqrt(stats.squared_error / rows)
                                  : metric.kind == Kind::kMae
                                      ? stats.absolute_error / rows
                                      : static_cast<double>(stats.correct) / rows;
  }
  return scores;
}

Scores Metrics::evaluate(DataParallelEngine& engine, const Rows& rows, bool excludes_features,
                         const Interrupt& interrupt) const {
  std::vector<Metric> from_logits = metrics_;
  std::erase_if(from_logits, [this](const Metric& metric) { return is_in_stats(metric); });
  if (from_logits.empty()) {
    LossStats stats;
    rows.for_each(Need::kAll, [&](const Rows& some) {
      stats += engine.evaluate(some.examples, some.order, {}, interrupt);
    });
    return of(stats);
  }

  std::map<std::string, double> found;
  RowMetrics scorer(std::move(from_logits), longest_list(), engine.network(), excludes_features,
                    interrupt);
  Scores scores = of(scorer.run(engine, rows, found));
  scores.metrics.merge(found);
  return scores;
}

}  // namespace sparsetrain
