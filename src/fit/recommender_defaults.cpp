#include "fit/recommender_defaults.hpp"

#include <algorithm>
#include <cmath>

#include "dataset/training_data.hpp"

namespace sparsetrain {
namespace {

constexpr Index kFewestTiedItems = 100;

bool asks_for_layers(const AllOptions& given) {
  const Settings texts = option_texts(given, Option::Scope::kResult);
  const Settings defaults = option_texts({}, Option::Scope::kResult);
  const auto is_given = [&](const char* flag) {
    return texts.at(flag) != defaults.at(flag) || std::ranges::count(given.fit.untuned, flag) > 0;
  };
  return given.trainer.network.hidden.size() != 1 ||
         std::ranges::any_of(std::array{"--activation", "--dropout", "--norm", "--loss",
                                        "--label-smoothing", "--sampled-softmax", "--penalize"},
                             is_given);
}

}  // namespace

Settings choose_layers(const AllOptions& given, const Network& network, const DatasetInfo& data) {
  const std::optional<bool> tied = given.trainer.network.tied;
  const LabelStats& labels = data.required_labels();
  if (network.task == Task::kRegression) {
    const bool are_ratings = labels.column_ids || (data.labels_are_features && labels.saved_sparse);
    if (!given.trainer.objective.stated_only.value_or(are_ratings)) return {};
    if (!data.labels_are_features || asks_for_layers(given)) return {{"--stated-only", "true"}};
    return {{"--stated-only", "true"},
            {"--normalize-rows", "true"},
            {"--input-dropout", "0.5"},
            {"--activation", "tanh"},
            {"--dropout", "0"}};
  }
  const bool is_open =
      network.task == Task::kMultilabel && data.labels_are_features && !asks_for_layers(given);
  if (!tied.value_or(is_open && network.features >= kFewestTiedItems)) {
    if (!is_open) return {};
    return {{"--loss", "multinomial"},
            {"--normalize-rows", "true"},
            {"--input-dropout", "0.5"},
            {"--activation", "tanh"},
            {"--dropout", "0"}};
  }
  Settings chosen{{"--tied", "true"}};
  if (data.labels_are_features) chosen["--input-dropout"] = "0.5";
  // A large table's memory counts for more than its last percent of recall.
  if (network.features > 250'000) chosen["--hidden"] = "128";
  return chosen;
}

// Few users need many passes to make enough steps, and many users need few.
Settings choose_recommender_run(const AllOptions& given, const DatasetInfo& data, bool is_warm) {
  const Index batch_size = data.rows >= 4096 ? 256 : 128;
  const double steps = std::ceil(static_cast<double>(data.rows) / 256);
  const double epochs = std::clamp(2000 / std::pow(steps, 0.75), 4.0, 200.0) / (is_warm ? 3 : 1);
  Settings chosen{{"--batch-size", std::to_string(batch_size)},
                  {"--epochs", std::to_string(std::lround(std::ceil(epochs)))},
                  {"--schedule", "cosine"}};
  if (given.trainer.optimizer.kind == Optimizer::kAdam) chosen["--lr"] = "0.007";
  return chosen;
}

Settings choose_validation_period(const AllOptions& settled, const Network& network,
                                  const DatasetInfo& data) {
  const ObjectiveOptions& objective = settled.trainer.objective;
  if (!network.tied && objective.sampled_softmax == 0) return {};
  // In products of two vectors. A step takes three for each logit, and a row of a table costs as
  // much as dozens.
  const auto items = static_cast<double>(network.outputs());
  const auto drawn =
      static_cast<double>(network.tied ? objective.negatives : objective.sampled_softmax);
  const double epoch = 3 * std::min(drawn, items) * static_cast<double>(data.rows) +
                       150 * static_cast<double>(data.nonzeros);
  constexpr double kShareOfTraining = 0.15;
  const double affordable_users = kShareOfTraining * epoch / (2 * items);  // in each epoch
  auto users = static_cast<double>(users_to_validate(settled.fit, data.rows));
  Settings chosen;
  double epochs = 1;
  if (settled.trainer.optimizer.schedule == Schedule::kCosine) {
    // The run's length is known. A few looks show its course, and more would show only noise.
    constexpr double kFewestLooks = 3;
    constexpr double kMostLooks = 8;
    const double most_users = std::max(affordable_users * settled.fit.epochs / kFewestLooks, 100.0);
    if (!settled.fit.validation_users && users > most_users) {
      users = std::floor(most_users);
      chosen["--validation-users"] = std::to_string(std::lround(users));
    }
    epochs = settled.fit.epochs / kMostLooks;
  }
  epochs = std::ceil(std::max(epochs, users / affordable_users));
  const Index steps = divide_up(data.rows, std::min(settled.fit.batch_size, data.rows));
  if (epochs > 1) chosen["--validate-every"] = std::to_string(std::llround(epochs) * steps);
  return chosen;
}

}  // namespace sparsetrain
