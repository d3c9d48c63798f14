#include "dataset/class_weights.hpp"

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"

namespace sparsetrain {
namespace {

std::vector<double> listed_class_weights(const FitOptions& options,
                                         const std::vector<std::string>& classes) {
  std::vector<double> weights(classes.size(), 1);
  const ClassPositions positions(classes);
  for (const auto& [name, weight] : options.class_weights) {
    if (!(weight >= 0) || std::isinf(static_cast<float>(weight))) {
      refuse("--class-weights takes finite weights of 0 or more, not {} for class {}.", weight,
             name);
    }
    const std::int32_t position = positions.find(name);
    if (position < 0) {
      refuse("--class-weights names class {}, which is not among the {} classes ({} to {}).",
             shown_name(name), weights.size(), shown_name(classes.front()),
             shown_name(classes.back()));
    }
    weights[position] = weight;
  }
  if (std::ranges::max(weights) == 0) refuse("--class-weights must leave some class above 0.");
  return weights;
}

std::vector<double> balanced_class_weights(const RowSource& training,
                                           const std::vector<std::string>& classes) {
  std::vector<double> weights(classes.size());
  training.for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
    for (const std::int32_t row : *chunk.order) weights[class_of(*chunk.targets, row)] += 1;
  });
  const auto present = std::ranges::count_if(weights, [](double count) { return count > 0; });
  const double rows_a_class = static_cast<double>(training.rows()) / static_cast<double>(present);
  for (double& weight : weights) weight = weight > 0 ? rows_a_class / weight : 0;
  return weights;
}

}  // namespace

std::vector<double> class_weights(const RowSource& training, const FitOptions& options,
                                  const std::vector<std::string>& classes) {
  if (classes.empty())
    refuse("--class-weights is for binary and multi-class tasks. Use --sample-weights.");
  if (options.balance_classes && !options.class_weights.empty()) {
    refuse("--class-weights is either balanced or a list. Give one.");
  }
  return options.balance_classes ? balanced_class_weights(training, classes)
                                 : listed_class_weights(options, classes);
}

Source weigh_classes(const RowSource& rows, const std::vector<double>& of_class) {
  const auto weigh = [of_class](Index, Chunk chunk) {
    if (chunk.weights)
      refuse("--class-weights and --sample-weights both weigh the rows. Multiply them into one.");
    Array<float> weights(chunk.targets->rows);
    for (const std::int32_t row : *chunk.order)
      weights[row] = static_cast<float>(of_class[class_of(*chunk.targets, row)]);
    chunk.weights = row_values(std::move(weights));
    return chunk;
  };
  return rows.map({.apply = weigh, .new_weights = Checksum().add(of_class).text()});
}

}  // namespace sparsetrain
