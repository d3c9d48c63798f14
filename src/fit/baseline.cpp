#include "fit/baseline.hpp"

#include <algorithm>
#include <cmath>

#include "fit/evaluation.hpp"
#include "kernels/math/row_sums.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

/// Answers as a back end would for a network whose weights are 0.
class ConstantModel {
 public:
  ConstantModel(Objective objective, std::vector<float> logits)
      : objective_(objective), logits_(std::move(logits)), by_logit_(all_rows(outputs())) {
    std::ranges::sort(by_logit_, {},
                      [&](Index output) { return std::pair(-sortable(logits_[output]), output); });
    const float largest = logits_[by_logit_[0]];
    double total = 0;
    for (const float logit : logits_) total += total_term(objective_.is_softmax(), logit, largest);
    const auto above_zero = std::ranges::count_if(logits_, [](float logit) { return logit > 0; });
    sums_ =
        finish_sums(objective_.is_softmax(), largest, static_cast<std::int32_t>(above_zero), total);
    for (Index output = 0; !objective_.stated_only && output < outputs(); ++output)
      add_output(unlabelled_, output, 0, 1);
  }

  LossStats evaluate(const Rows& rows, const std::optional<Query>& query) const {
    LossStats stats;
    std::vector<Entry> best;
    std::vector<float> target_logits;
    for (Index place = 0; place < rows.count(); ++place) {
      const std::int32_t row = rows.order[place];
      stats += stats_of(rows.examples, row);
      if (!query || !query->visit) continue;
      rank(*query, row, best);
      target_logits.clear();
      for (const std::int32_t output : rows.examples.targets->columns_of(row))
        target_logits.push_back(logits_[output]);
      query->visit({place, 1, logits_, best, &sums_, target_logits});
    }
    if (query && query->rivals != nullptr)
      query->add_half_wins(half_wins(*query->rivals, rows.count()));
    return stats;
  }

 private:
  Index outputs() const { return std::ssize(logits_); }

  double loss_of(float logit, double target) const {
    const double smoothed =
        (1 - objective_.smoothing) * target + objective_.target_floor(outputs());
    if (objective_.is_softmax()) return smoothed * (sums_.log_total + sums_.largest - logit);
    if (objective_.loss == Loss::kSigmoid) return total_term(false, logit, 0) - smoothed * logit;
    const double error = std::abs(logit - target);
    const double within = std::min<double>(error, objective_.huber_delta);
    return objective_.loss == Loss::kMse   ? error * error
           : objective_.loss == Loss::kMae ? error
                                           : within * (error - within / 2);
  }

  void add_output(LossStats& stats, Index output, double target, double sign) const {
    const double share = sign * objective_.output_share(outputs());
    const double error = logits_[output] - target;
    stats.loss += share * loss_of(logits_[output], target);
    stats.squared_error += share * error * error;
    stats.absolute_error += share * std::abs(error);
  }

  LossStats stats_of(const Examples& examples, std::int32_t row) const {
    const SparseMatrix& targets = *examples.targets;
    LossStats stats = unlabelled_;
    for (Index k = targets.offsets[row]; k < targets.offsets[row + 1]; ++k) {
      if (objective_.stated_only) {
        ++stats.stated_cells;
      } else {
        add_output(stats, targets.indices[k], 0, -1);
      }
      add_output(stats, targets.indices[k], targets.values[k], 1);
    }
    stats.squared_error = std::max(stats.squared_error, 0.0);
    if (!examples.weights.empty()) stats.loss *= examples.weights[row];
    if (outputs() == 1 || targets.row(row).size() > 0) {
      stats.correct =
          Index{class_of(targets, row) == (outputs() == 1 ? sums_.above_zero : by_logit_[0])};
    }
    return stats;
  }

  void rank(const Query& query, std::int32_t row, std::vector<Entry>& best) const {
    best.clear();
    for (Index i = 0; i < outputs() && std::ssize(best) < query.top_k; ++i) {
      const std::int32_t output = by_logit_[i];
      if (query.excluded == nullptr ||
          !std::ranges::binary_search(query.excluded->columns_of(row), output))
        best.push_back({output, logits_[output]});
    }
    best.resize(query.top_k, {kNoOutput, NAN});
  }

  std::vector<std::uint64_t> half_wins(const SparseMatrix& rivals, Index rows) const {
    std::vector<std::uint64_t> wins(outputs());
    for (Index output = 0; output < outputs(); ++output)
      wins[output] = rows * rivals.row(output).size();  // All are ties.
    return wins;
  }

  Objective objective_;
  std::vector<float> logits_;
  Array<std::int32_t> by_logit_;
  RowSums sums_;
  LossStats unlabelled_{.rows = 1};  ///< of a row whose targets are all 0
};

}  // namespace

Scores baseline_scores(const FitTask& task, const Network& network, float smoothing,
                       std::vector<float> constant) {
  Objective objective = network.objective();
  objective.smoothing = smoothing;
  const ConstantModel model(objective, std::move(constant));
  if (task.rows.validation) {
    return evaluate_rows({network, std::bind_front(&ConstantModel::evaluate, &model)},
                         *task.rows.validation, task.metrics, task.excludes_seen);
  }
  LossStats stats;
  task.rows.training->for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
    stats += model.evaluate(chunk.rows(), std::nullopt);
  });
  return task.metrics.of(stats);
}

}  // namespace sparsetrain
