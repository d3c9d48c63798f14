#include "metrics/metrics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/errors.hpp"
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

void require_suited(const Metric& metric, Task task, Loss loss) {
  const bool of_amounts = metric.kind == MetricKind::kRmse || metric.kind == MetricKind::kMae;
  if (of_amounts != (task == Task::kRegression) || (metric.k > 0 && task == Task::kBinary)) {
    refuse("--metrics {} does not suit a {} task. Choose from {}.", metric.name,
           name_of(task, kTaskNames),
           task == Task::kRegression ? "rmse and mae"
           : task == Task::kBinary   ? "accuracy, auc and log_loss"
                                     : "accuracy, auc, log_loss, precision@K, recall@K and "
                                       "ndcg@K");
  }
  if (metric.kind == MetricKind::kAccuracy && task == Task::kMultilabel && loss != Loss::kSigmoid) {
    refuse(
        "--metrics {} needs a yes or no for each label, which only --loss sigmoid gives. Use "
        "precision@1.",
        metric.name);
  }
}

}  // namespace

Metrics::Metrics(std::vector<std::string> names, Task task, Loss loss, double target_unit)
    : has_classes_(task == Task::kBinary || task == Task::kMulticlass),
      target_unit_(target_unit),
      loss_unit_(loss == Loss::kMae ? target_unit : target_unit * target_unit) {
  if (names.empty()) names = default_metrics(task);
  for (const std::string& name : names) {
    const std::optional<Metric> metric = parse_metric(name);
    if (!metric) {
      refuse(
          "--metrics takes accuracy, auc, log_loss, rmse, mae, precision@K, recall@K and ndcg@K "
          "with K from 1, not {:?}.",
          name);
    }
    require_suited(*metric, task, loss);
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

std::vector<Metric> Metrics::beyond_stats() const {
  std::vector<Metric> others = metrics_;
  std::erase_if(others, [this](const Metric& metric) { return is_in_stats(metric); });
  return others;
}

Index Metrics::longest_list() const { return std::ranges::max(metrics_, {}, &Metric::k).k; }

Scores Metrics::of(const LossStats& stats) const {
  Scores scores{stats.rows, loss_unit_ * stats.mean_loss()};
  const double rows = stats.rows == 0 ? NAN : static_cast<double>(stats.rows);
  for (const Metric& metric : metrics_) {
    if (!is_in_stats(metric)) continue;
    scores.metrics[metric.name] =
        metric.kind == Kind::kRmse  ? target_unit_ * std::sqrt(stats.squared_error / rows)
        : metric.kind == Kind::kMae ? target_unit_ * stats.absolute_error / rows
                                    : static_cast<double>(stats.correct) / rows;
  }
  return scores;
}

}  // namespace sparsetrain
