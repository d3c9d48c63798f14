#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/math/objective.hpp"
#include "model/network.hpp"
#include "sparsetrain/scores.hpp"

namespace sparsetrain {

/// The metrics of docs/reference/metrics.md, for one network. One that is undefined is NaN.
class Metrics {
 public:
  enum class Kind {
    kAccuracy,
    kAuc,
    kPrAuc,
    kF1,
    kLogLoss,
    kCalibration,
    kGauc,
    kRmse,
    kMae,
    kR2,
    kPrecision,
    kRecall,
    kHitRate,
    kMrr,
    kCoverage,
    kNdcg,       ///< ranks a row's outputs
    kGroupNdcg,  ///< ranks a group's rows
  };

  struct Metric {
    std::string name;
    Kind kind;
    Index k = 0;  ///< above 0 for a ranking metric, whose name has an @

    bool ranks_outputs() const { return k > 0 && kind != Kind::kGroupNdcg; }
  };

  /// With no names, the task's defaults. Repeats count once. Throws an InputError for a name that
  /// is unknown or does not suit the network and the rows.
  Metrics(std::vector<std::string> names, const Network& network,
          Grouping grouping = Grouping::kNone);

  /// What turns a loss in Encoding::target_units into one in the user's units.
  double loss_unit() const { return loss_unit_; }

  const std::vector<std::string>& names() const { return names_; }

  bool ranks_outputs() const;

  /// For --exclude-seen: throws an InputError unless one of them ranks.
  void require_ranking() const;

  /// Of "loss" or a metric. Lower is better.
  static double badness(std::string_view name, double value);

  /// Whether it is one of these metrics, and known in training too.
  bool is_in_stats(std::string_view name) const;

  /// The loss and the tallied metrics.
  Scores of(const LossStats& stats) const;

  /// The metrics that need a look at each row's logits.
  std::vector<Metric> beyond_stats() const;

 private:
  bool is_in_stats(const Metric& metric) const;

  std::vector<std::string> names_;
  std::vector<Metric> metrics_;
  bool has_classes_;
  bool stated_only_;
  bool has_one_unit_;
  double target_unit_;
  double loss_unit_;
};

/// Each class as a grade of relevance, or nothing unless all are numbers.
std::vector<double> grades_of(const std::vector<std::string>& classes);

}  // namespace sparsetrain
