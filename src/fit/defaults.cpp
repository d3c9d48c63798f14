#include "fit/defaults.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "dataset/training_data.hpp"
#include "options/option_builder.hpp"

namespace sparsetrain {
namespace {

/// How many validations tell a trend from noise: those of an epoch, but of no fewer than 150 steps
/// or 10 epochs, and of no more than 2,000 steps.
Index validations_for_a_trend(const FitOptions& options, Index rows) {
  const Index epoch = divide_up(rows, options.batch_size);
  const Index steps = std::clamp<Index>(epoch, std::min<Index>(150, 10 * epoch), 2000);
  return divide_up(steps, options.validate_every > 0 ? options.validate_every : epoch);
}

/// Many labels are there to be ranked, and their ranking goes on improving after their loss.
bool ranks_labels(const Network& network) {
  return network.task == Task::kMultilabel && network.outputs() > 20;
}

/// Rows of very unequal lengths are bags of words or items, and not a fixed set of fields. Their
/// evidence repeats itself, which dropout suits better than a penalty.
bool are_bags(const DataShape& shape) {
  return shape.length_variance > 0.1 * shape.row_length * shape.row_length;
}

// A step moves a long row's sums further. Larger batches have less noise, and short epochs have few
// steps in which to get anywhere.
double learning_rate_for(const Network& network, const DataShape& shape, Index batch_size) {
  const auto rows = static_cast<double>(shape.rows);
  const auto batch = std::min(static_cast<double>(batch_size), rows);
  const double usual = network.hidden.empty()
                           ? 0.02 / std::sqrt(std::max(shape.row_length * shape.mean_square, 1.0))
                           : 0.002 * std::clamp(std::pow(20 / shape.row_length, 1.5),
                                                are_bags(shape) ? 0.5 : 0.15, 1.0);
  return usual *
         std::min(std::sqrt(std::max(batch / 128, 1.0) * std::max(20 * batch / rows, 1.0)), 5.0);
}

Settings choose_schedule(const FitOptions& given, const Network& network, Index rows) {
  const Index trend = validations_for_a_trend(given, rows);
  // It does not depend on --epochs, so that a run can be made longer with --resume.
  if (!validates(given, rows)) {
    return {{"--schedule", "step"},
            {"--decay-factor", "0.5"},
            {"--decay-every", std::to_string((network.hidden.empty() ? 12 : 4) * trend)}};
  }
  Settings chosen{{"--schedule", "plateau"},
                  {"--decay-factor", "0.3"},
                  {"--decay-patience", std::to_string(trend)}};
  if (given.min_gain == 0) chosen["--min-gain"] = "0.0002";
  if (!given.patience) chosen["--patience"] = std::to_string(std::max<Index>(3 * trend, 4));
  if (given.monitor.empty() && ranks_labels(network) && given.metrics.empty())
    chosen["--monitor"] = "val_ndcg@20";
  return chosen;
}

}  // namespace

bool leaves_optimizer_open(const AllOptions& given) {
  const ObjectiveOptions& objective = given.trainer.objective;
  if (objective.l1 > 0 || objective.l2) return false;
  return std::ranges::none_of(option_table(), [&](const Option& option) {
    return option.group == "Optimizer" && option.flag != "--first-layer" &&
           option.text(given) != option.text({});
  });
}

Settings choose_optimizer(const AllOptions& given, const Network& network, const DataShape& shape) {
  const OptimizerOptions& optimizer = given.trainer.optimizer;
  Settings chosen = choose_penalty(given, network, shape);
  if (!optimizer.lr && optimizer.kind == Optimizer::kAdam)
    chosen["--lr"] = rounded_text(learning_rate_for(network, shape, given.fit.batch_size));
  if (optimizer.schedule == Schedule::kAuto)
    chosen.merge(choose_schedule(given.fit, network, shape.rows));
  const NetworkOptions& layers = given.trainer.network;
  const bool is_wide = network.hidden.size() == 1 && network.hidden.front() >= 128;
  if (!layers.dropout && layers.layer_dropout.empty() && is_wide &&
      network.task != Task::kRegression)
    chosen["--dropout"] = are_bags(shape) ? "0.6" : "0.5";
  return chosen;
}

// As a prior does, the penalty counts for less as the rows grow, and rare features need the most.
// Small values need large weights, and the more outputs share a row's loss, the less of it pulls on
// each one's weights.
Settings choose_penalty(const AllOptions& given, const Network& network, const DataShape& shape) {
  const ObjectiveOptions& objective = given.trainer.objective;
  if (objective.l1 > 0 || objective.l2 ||
      (objective.penalize != Penalize::kAuto && objective.penalize != Penalize::kScaled))
    return {};
  const double of_network =
      (network.task == Task::kRegression ? 1.5 : 1) * std::min(3 + 120 * shape.rare_share, 40.0);
  double l2 =
      std::min((network.hidden.empty() ? 3 : of_network) / static_cast<double>(shape.rows), 0.003) *
      std::min(shape.mean_square, 1.0);
  if (are_bags(shape)) l2 /= network.hidden.empty() ? 3 : 100;
  if (network.task != Task::kMultilabel) l2 /= static_cast<double>(network.outputs());
  return {{"--l2", rounded_text(std::max(l2, 1e-12))}, {"--penalize", "scaled"}};
}

Settings choose_patience(const AllOptions& given, Index rows) {
  if (given.fit.patience || given.fit.validate_every == 0) return {};
  return {
      {"--patience", std::to_string(kLeastPatience * validations_for_a_trend(given.fit, rows))}};
}

std::string as_flags(const Settings& options) {
  std::vector<std::string> words;
  for (const Option& option : option_table()) {
    const auto found = options.find(option.flag);
    if (found == options.end()) continue;
    if (!option.value_name.empty()) {
      words.push_back(option.flag + " " + found->second);
    } else if (found->second == "true") {
      words.push_back(option.flag);
    }
  }
  return fmt::format("{}", fmt::join(words, " "));
}

double number_of(const std::string& text) { return parse_number<double>("a chosen flag", text); }

std::string rounded_text(double number) {
  return fmt::to_string(number_of(fmt::format("{:.2g}", number)));
}

}  // namespace sparsetrain
