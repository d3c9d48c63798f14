#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/rows.hpp"
#include "engine/data_parallel_engine.hpp"
#include "sparsetrain/scores.hpp"

namespace sparsetrain {

/// The metrics of docs/metrics.md, for one network. One that is undefined is NaN.
class Metrics {
 public:
  enum class Kind { kAccuracy, kAuc, kLogLoss, kRmse, kMae, kPrecision, kRecall, kNdcg };

  struct Metric {
    std::string name;
    Kind kind;
    Index k = 0;  ///< above 0 for a ranking metric, whose name has an @
  };

  /// With no names, the task's defaults. Repeats count once. Throws an InputError for a name that
  /// is unknown or does not suit the network.
  Metrics(std::vector<std::string> names, const Network& network);

  const std::vector<std::string>& names() const { return names_; }

  /// For --exclude-seen: throws an InputError unless one of them ranks.
  void require_ranking() const;

  /// False for "loss" too.
  static bool higher_is_better(std::string_view name);

  /// Whether it is one of these metrics, and known in training too.
  bool is_in_stats(std::string_view name) const;

  /// The loss and the tallied metrics.
  Scores of(const LossStats& stats) const;

  /// The loss and all metrics. Rankings leave out what a row has seen or, with `excludes_features`,
  /// its features. Throws Interrupted.
  Scores evaluate(DataParallelEngine& engine, const Rows& rows, bool excludes_features,
                  const Interrupt& interrupt = nullptr) const;

 private:
  bool is_in_stats(const Metric& metric) const;
  Index longest_list() const;

  std::vector<std::string> names_;
  std::vector<Metric> metrics_;
  bool has_classes_;
};

}  // namespace sparsetrain
