#include "fit/defaults.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "dataset/training_data.hpp"

namespace sparsetrain {
namespace {

/// The validations in so many epochs, but in no fewer steps than tell a trend from noise, and in no
/// more than a large data set needs for that.
Index validations_in(int epochs, const FitOptions& options, Index rows) {
  const Index epoch = divide_up(rows, options.batch_size);
  const Index steps = epochs * std::clamp<Index>(epoch, 10, 2000);
  return std::max<Index>(
      epochs, divide_up(steps, options.validate_every > 0 ? options.validate_every : epoch));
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
    chosen["--lr"] = rounded_text(network.hidden.empty() ? 0.01 : 0.002);
  if (optimizer.schedule != Schedule::kAuto) return chosen;
  if (!validates(given.fit, shape.rows)) {
    chosen["--schedule"] = "cosine";
    return chosen;
  }
  chosen.insert({{"--schedule", "plateau"},
                 {"--decay-factor", "0.3"},
                 {"--decay-patience", std::to_string(validations_in(2, given.fit, shape.rows))}});
  if (!given.fit.patience)
    chosen["--patience"] = std::to_string(validations_in(5, given.fit, shape.rows));
  return chosen;
}

Settings choose_penalty(const AllOptions& given, const Network& network, const DataShape& shape) {
  const ObjectiveOptions& objective = given.trainer.objective;
  if (objective.l1 > 0 || objective.l2 ||
      (objective.penalize != Penalize::kAuto && objective.penalize != Penalize::kScaled))
    return {};
  return {{"--l2", rounded_text(network.hidden.empty() ? 1e-6 : 1e-4 * shape.row_squares)}, {"--penalize", "scaled"}};
}

Settings choose_patience(const AllOptions& given, Index rows) {
  if (given.fit.patience || given.fit.validate_every == 0) return {};
  return {{"--patience", std::to_string(validations_in(kLeastPatience, given.fit, rows))}};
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

std::string rounded_text(double number) { return fmt::format("{:.2g}", number); }

}  // namespace sparsetrain
