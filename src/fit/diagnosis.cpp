#include "fit/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "sparsetrain/text.hpp"

namespace sparsetrain {
namespace {

constexpr Index kFewSteps = 30;

/// The loss, unless it is no measure of the predictions. Empty if no score is.
Monitor score_to_judge_by(const FitTask& task, const Scores& scores, bool loss_has_penalty) {
  const bool is_validated = task.rows.validation != nullptr;
  if (task.monitor.of_validation && task.monitor.score.find('@') != std::string::npos)
    return task.monitor;
  if (!loss_has_penalty) return {"loss", is_validated};
  if (scores.metrics.contains("log_loss") && task.options.class_weights.empty() &&
      !task.options.balance_classes)
    return {"log_loss", is_validated};
  const std::string& first = task.metrics.names().front();
  return {scores.metrics.contains(first) ? first : "", is_validated};
}

std::string likely_cause(const History& history, const FitSetup& setup) {
  const TrainerOptions& options = setup.options().trainer;
  const FitPlan& plan = history.plan;
  const double training = history.epochs.back().loss / plan.baseline.loss;
  if (history.steps < kFewSteps && !history.stopped_early) {
    return fmt::format("It made only {}: raise --epochs, or lower --batch-size.",
                       with_count(history.steps, "step"));
  }
  if (setup.network().tied) {
    return "Its users may have too few items in common to tell tastes apart. Give longer histories"
           " or, where tastes change, a --half-life.";
  }
  if (training > 1.1 && options.network.scale == Scale::kNone) {
    return "Its training loss is high too. Features or targets far from unit scale do that: leave "
           "--scale none out.";
  }
  if (training > 1.1)
    return "Its training loss is high too, so the learning rate or a penalty may be too high. "
           "Lower --lr, or use --tune.";
  if (training < 0.9 && (plan.split == Split::kTime || plan.split == Split::kGroup ||
                         plan.split == Split::kTail || setup.options().fit.validation_data)) {
    return "It fits the training rows, so the validation rows may be unlike them, or it has learnt "
           "them by heart. Check that both have the same features, and give more rows.";
  }
  return fmt::format(
      "{} Check that the labels are in the order of the rows, and that the features can tell them.",
      training < 0.9 ? "It only learns the training rows by heart."
                     : "It learns little even from the training rows.");
}

std::string no_better_warning(const History& history, const FitSetup& setup, const Scores& best,
                              bool loss_has_penalty) {
  const Monitor judge = score_to_judge_by(setup.task(), best, loss_has_penalty);
  // A training score is a mean over its epoch, which after few steps says little of the last
  // weights.
  const bool tells_little = history.steps < kFewSteps || setup.network().tied ||
                            setup.options().trainer.objective.sampled_softmax > 0;
  if (judge.score.empty() || (!judge.of_validation && tells_little)) return "";
  // The best of many looks at few rows beats a constant a little by chance.
  const double margin = std::clamp(3 / static_cast<double>(best.rows), 0.001, 0.03);
  const double constant = judge.badness(history.plan.baseline);
  if (!(judge.badness(best) >= constant - margin * std::abs(constant))) return "";
  return fmt::format("The model does {} better than {}: its {} is {}, against {}. {}",
                     judge.badness(best) < constant ? "hardly any" : "no",
                     history.plan.holds_out_history && history.plan.task != Task::kRegression
                         ? "popularity"
                         : "a constant",
                     judge.name(), significant(judge.value(best)),
                     significant(judge.value(history.plan.baseline)), likely_cause(history, setup));
}

std::string still_improving_warning(const History& history, const FitTask& task) {
  const Monitor& monitor = task.monitor;
  if (!monitor.of_validation || history.stopped_early || history.best_step < history.steps)
    return "";
  std::vector<double> looks;
  looks.reserve(history.validations.size() + history.epochs.size());
  for (const Validation& validation : history.validations)
    looks.push_back(monitor.badness(validation));
  for (const Epoch& epoch : history.epochs) {
    if (history.validations.empty() && epoch.validation)
      looks.push_back(monitor.badness(*epoch.validation));
  }
  if (looks.size() < 2) return "";
  const double gain = *std::min_element(looks.begin(), looks.end() - 1) - looks.back();
  if (!(gain >
        0.001 * std::max(std::abs(monitor.badness(history.plan.baseline)), std::abs(looks.back()))))
    return "";
  return fmt::format("The fit was still improving at its last epoch, number {}. Raise --epochs.",
                     history.epochs.size());
}

}  // namespace

std::vector<std::string> doubts_about(const History& history, const FitSetup& setup,
                                      bool loss_has_penalty) {
  const std::optional<Scores> best = history.best_scores();
  if (!best || history.epochs.empty()) return {};
  std::vector<std::string> doubts{
      no_better_warning(history, setup, *best, loss_has_penalty),
      setup.choices().contains("--epochs") ? "" : still_improving_warning(history, setup.task())};
  std::erase(doubts, "");
  return doubts;
}

}  // namespace sparsetrain
