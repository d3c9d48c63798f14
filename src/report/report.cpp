// What the page of --report says.

#include <fmt/format.h>

#include "base/errors.hpp"
#include "fit/fit_task.hpp"
#include "report/charts.hpp"
#include "report/html.hpp"
#include "sparsetrain/names.hpp"
#include "sparsetrain/text.hpp"

namespace sparsetrain {
namespace {

using Cells = std::vector<std::vector<std::string>>;

std::string baseline_name(const FitPlan& plan) {
  return plan.holds_out_history ? "popularity" : "constant";
}

std::string scores_section(const History& history) {
  const FitPlan& plan = history.plan;
  const std::optional<Scores> best = history.best_scores();
  if (!best) return "";
  Cells cells{{"score", "model", baseline_name(plan)},
              {"loss", significant(best->loss), significant(plan.baseline.loss)}};
  for (const auto& [name, value] : best->metrics) {
    if (plan.baseline.metrics.contains(name))
      cells.push_back({name, significant(value), significant(plan.baseline.metrics.at(name))});
  }
  const std::string caption = fmt::format(
      "On {}, after epoch {}{}. The baseline ignores the features.",
      with_count(best->rows, plan.validation_rows > 0 ? "validation row" : "training row"),
      history.best_epoch, history.refit_epochs > 0 ? ", and before the refit on all rows" : "");
  return html::section("scores", "Scores", caption, html::table(cells, "numbers"));
}

std::string learning_curve(const History& history, const std::string& score) {
  const auto value_in = [&](const Scores& scores) {
    return score == "loss" || scores.metrics.contains(score) ? Monitor{score}.value(scores) : NAN;
  };
  const bool by_step = !history.validations.empty();
  std::vector<html::Curve> curves{
      {"validation", "first"}, {"training", "second"}, {baseline_name(history.plan), "reference"}};
  for (const Validation& validation : history.validations)
    curves[0].points.push_back({static_cast<double>(validation.step), value_in(validation)});
  for (const Epoch& epoch : history.epochs) {
    const auto x = static_cast<double>(by_step ? epoch.step : epoch.number);
    if (!by_step && epoch.validation) curves[0].points.push_back({x, value_in(*epoch.validation)});
    curves[1].points.push_back({x, value_in(epoch)});
  }
  const double baseline = value_in(history.plan.baseline);
  curves[2].points = {
      {0, baseline},
      {static_cast<double>(by_step ? history.steps : std::ssize(history.epochs)), baseline}};
  return html::line_chart(by_step ? "step" : "epoch", score, curves);
}

std::string curves_section(const History& history) {
  std::string charts = learning_curve(history, "loss");
  for (const std::string& score :
       {Monitor::named(history.plan.monitor).score, std::string("auc"), std::string("rmse"),
        std::string("accuracy"), std::string("ndcg@20")}) {
    if (!history.plan.baseline.metrics.contains(score)) continue;
    charts += learning_curve(history, score);
    break;
  }
  return html::section("curves", "Learning curves",
                       "Training scores are taken during each epoch, with dropout on.", charts);
}

std::string review_sections(const Review& review, Task task) {
  std::vector<html::Curve> curves{{"model", "first"}, {"perfect", "reference"}};
  for (const Review::Bin& bin : review.calibration) {
    curves[0].points.push_back({bin.predicted, bin.observed});
    curves[1].points.push_back({bin.predicted, bin.predicted});
  }
  const std::string rows = with_count(review.rows, "row");
  const char* what = task == Task::kRegression ? "amount"
                     : task == Task::kBinary   ? "probability"
                                               : "probability of the likeliest output";
  return html::section("calibration", "Calibration",
                       fmt::format("Of {}, in equal bins by the predicted {}.", rows, what),
                       html::line_chart("predicted", "observed", curves)) +
         html::section(
             "confusion", "Confusion",
             fmt::format("Of {}. Each line is a true class, and each column a predicted one.",
                         rows),
             html::confusion_table(review)) +
         html::section("importance", "Importance",
                       fmt::format("How far each input typically moves the {}, over {}.",
                                   task == Task::kRegression ? "predicted amount" : "logit", rows),
                       html::bar_chart(review.importance));
}

std::string trials_section(const History& history) {
  if (history.trials.empty()) return "";
  Cells cells{{history.trials.front().monitor, "seconds", "flags"}};
  for (const Trial& trial : history.trials)
    cells.push_back({significant(trial.score), fmt::format("{:.1f}", trial.seconds), trial.flags});
  return html::section("trials", "Search", "The trials of --tune, in order.", html::table(cells));
}

std::string data_section(const Dataset& data) {
  Cells cells{{"column", "role", "features", "why"}};
  for (const ColumnSummary& field : data.fields())
    cells.push_back({field.name, field.role,
                     field.features > 0 ? fmt::to_string(fmt::group_digits(field.features)) : "",
                     field.reason});
  std::vector<std::string> notes = data.notes();
  if (std::string reason = data.task_reason(); !reason.empty()) notes.push_back(std::move(reason));
  return html::section(
      "data", "How the data was read",
      fmt::format("{} ({}): {}, {}, {}.", data.contents().file, data.format(),
                  with_count(data.rows(), "row"), with_count(data.columns(), "feature"),
                  with_count(data.nonzeros(), "non-zero")),
      html::list(notes) + html::table(cells) + "\n");
}

std::string run_section(const History& history) {
  const FitPlan& plan = history.plan;
  std::vector<std::string> facts{
      fmt::format("{}, with the {} loss and {}", name_of(plan.task, kTaskNames),
                  name_of(plan.loss, kLossNames), with_count(plan.parameters, "parameter")),
      fmt::format("{} over {}, on {}", with_count(std::ssize(history.epochs), "epoch"),
                  with_count(plan.training_rows, "row"), plan.hardware)};
  if (!plan.chosen.empty()) facts.push_back("Chosen from the data: " + plan.chosen);
  std::ranges::copy(plan.treatment, std::back_inserter(facts));
  return html::section("run", "The run", "", html::list(facts));
}

}  // namespace

void write_report(const ByteWriter& to, const History& history, const Dataset& data,
                  const std::string& model) {
  to(html::page(fmt::format("Training report{}{}", model.empty() ? "" : ": ", model),
                html::section("warnings", "Warnings", "", html::list(history.plan.warnings)) +
                    scores_section(history) + curves_section(history) +
                    (history.review ? review_sections(*history.review, history.plan.task) : "") +
                    data_section(data) + run_section(history) + trials_section(history)));
}

}  // namespace sparsetrain
