#include "metrics/metrics.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/errors.hpp"
#include "encoding/cells.hpp"
#include "sparsetrain/names.hpp"

namespace sparsetrain {
namespace {

using Metric = Metrics::Metric;
using MetricKind = Metrics::Kind;

constexpr Names<MetricKind, 21> kMetricNames{{{"accuracy", MetricKind::kAccuracy},
                                              {"auc", MetricKind::kAuc},
                                              {"pr_auc", MetricKind::kPrAuc},
                                              {"f1", MetricKind::kF1},
                                              {"calibration", MetricKind::kCalibration},
                                              {"gauc", MetricKind::kGauc},
                                              {"r2", MetricKind::kR2},
                                              {"log_loss", MetricKind::kLogLoss},
                                              {"rmse", MetricKind::kRmse},
                                              {"mae", MetricKind::kMae},
                                              {"precision@", MetricKind::kPrecision},
                                              {"recall@", MetricKind::kRecall},
                                              {"ndcg@", MetricKind::kNdcg},
                                              {"hit_rate@", MetricKind::kHitRate},
                                              {"mrr@", MetricKind::kMrr},
                                              {"coverage@", MetricKind::kCoverage},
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

/// Whether a row has one score, by which the rows of its group rank.
bool ranks_rows(const Network& network, Grouping grouping) {
  if (network.outputs() == 1 && network.task != Task::kMultilabel) return true;
  return grouping == Grouping::kQueries && !grades_of(network.classes).empty();
}

std::vector<std::string> default_metrics(const Network& network, Grouping grouping) {
  if (network.task == Task::kMultilabel) return {"precision@1", "recall@20", "ndcg@20"};
  std::vector<std::string> names{"accuracy"};
  if (network.task == Task::kBinary) names = {"auc", "log_loss", "accuracy"};
  if (network.task == Task::kRegression) names = {"rmse", "mae"};
  if (network.task == Task::kRegression && network.outputs() == 1) names.emplace_back("r2");
  if (network.task == Task::kBinary && grouping != Grouping::kNone) names.emplace_back("gauc");
  if (grouping == Grouping::kQueries && ranks_rows(network, grouping))
    names.emplace_back("ndcg@10");
  return names;
}

std::vector<std::string_view> suited_names(const Network& network) {
  if (network.task == Task::kBinary)
    return {"accuracy", "auc", "pr_auc", "f1", "log_loss", "calibration", "gauc", "ndcg@"};
  if (network.task != Task::kRegression)
    return {"accuracy", "auc",   "pr_auc",    "f1",   "log_loss", "precision@",
            "recall@",  "ndcg@", "hit_rate@", "mrr@", "coverage@"};
  if (network.outputs() == 1) return {"rmse", "mae", "r2", "ndcg@"};
  return {"rmse", "mae", "r2"};
}

Metric suited_metric(const std::string& name, const Network& network, Grouping grouping) {
  std::optional<Metric> metric = parse_metric(name);
  std::vector<std::string> choices;
  bool is_suited = false;
  for (const std::string_view each : suited_names(network)) {
    choices.push_back(fmt::format("{}{}", each, each.ends_with('@') ? "K" : ""));
    is_suited = is_suited || (metric && each == name_of(metric->kind, kMetricNames));
  }
  if (!metric)
    refuse("--metrics takes {} for this task, with K from 1, not {:?}.", fmt::join(choices, ", "),
           name);
  if (!is_suited) {
    refuse("--metrics {} does not suit a {} task. Choose from {}.", name,
           name_of(network.task, kTaskNames), fmt::join(choices, ", "));
  }
  if (metric->kind == MetricKind::kNdcg && ranks_rows(network, grouping))
    metric->kind = MetricKind::kGroupNdcg;
  if ((metric->kind == MetricKind::kGauc || metric->kind == MetricKind::kGroupNdcg) &&
      grouping == Grouping::kNone) {
    refuse(
        "--metrics {} ranks the rows of each group, and these rows have none. Name a table's "
        "column with --group, or give LIBSVM text a qid.",
        name);
  }
  if ((metric->kind == MetricKind::kAccuracy || metric->kind == MetricKind::kF1) &&
      network.task == Task::kMultilabel && network.loss != Loss::kSigmoid) {
    refuse(
        "--metrics {} needs a yes or no for each label, which only --loss sigmoid gives. Use "
        "precision@1.",
        name);
  }
  return *metric;
}

}  // namespace

std::vector<double> grades_of(const std::vector<std::string>& classes) {
  std::vector<double> grades;
  for (const std::string& name : classes) {
    const std::optional<double> grade = number_in(name);
    if (!grade) return {};
    grades.push_back(*grade);
  }
  return grades;
}

Metrics::Metrics(std::vector<std::string> names, const Network& network, Grouping grouping)
    : has_classes_(network.has_classes()),
      stated_only_(network.stated_only),
      has_one_unit_(network.encoding.target_units.columns.empty()),
      target_unit_(network.encoding.target_units.common_unit()),
      loss_unit_(network.loss == Loss::kMae ? target_unit_ : target_unit_ * target_unit_) {
  if (names.empty()) names = default_metrics(network, grouping);
  for (const std::string& name : names) {
    if (std::ranges::find(names_, name) != names_.end()) continue;
    names_.push_back(name);
    metrics_.push_back(suited_metric(name, network, grouping));
  }
}

bool Metrics::ranks_outputs() const {
  return std::ranges::any_of(metrics_, &Metric::ranks_outputs);
}

void Metrics::require_ranking() const {
  if (ranks_outputs()) return;
  refuse("--exclude-seen changes only rankings. Give --metrics one, such as recall@20.");
}

double Metrics::badness(std::string_view name, double value) {
  const std::optional<Metric> metric = parse_metric(name);
  const Kind kind = metric ? metric->kind : Kind::kLogLoss;
  if (kind == Kind::kCalibration) return std::abs(std::log(value));
  return kind == Kind::kLogLoss || kind == Kind::kRmse || kind == Kind::kMae ? value : -value;
}

bool Metrics::is_in_stats(std::string_view name) const {
  const auto found = std::ranges::find(metrics_, name, &Metric::name);
  return found != metrics_.end() && is_in_stats(*found);
}

bool Metrics::is_in_stats(const Metric& metric) const {
  return ((metric.kind == Kind::kRmse || metric.kind == Kind::kMae) && has_one_unit_) ||
         (metric.kind == Kind::kAccuracy && has_classes_);
}

std::vector<Metric> Metrics::beyond_stats() const {
  std::vector<Metric> others = metrics_;
  std::erase_if(others, [this](const Metric& metric) { return is_in_stats(metric); });
  return others;
}

Scores Metrics::of(const LossStats& stats) const {
  Scores scores{stats.rows, loss_unit_ * stats.mean_loss()};
  const Index count = stated_only_ ? stats.stated_cells : stats.rows;
  const double rows = count == 0 ? NAN : static_cast<double>(count);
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
