#include "dataset/class_weights.hpp"

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "dataset/targets.hpp"

namespace sparsetrain {
namespace {

std::vector<double> listed_class_weights(const FitOptions& options, const Network& network) {
  std::vector<double> weights(network.classes.size(), 1);
  const ClassPositions positions(network.classes);
  for (const auto& [name, weight] : options.class_weights) {
    if (!(weight >= 0) || std::isinf(static_cast<float>(weight))) {
      refuse("--class-weights takes finite weights of 0 or more, not {} for class {}.", weight,
             name);
    }
    const std::int32_t position = positions.find(name);
    if (position < 0) {
      refuse("--class-weights names class {}, which is not among the {} classes ({} to {}).",
             shown_name(name), weights.size(), shown_name(network.classes.front()),
             shown_name(network.classes.back()));
    }
    weights[position] = weight;
  }
  if (std::ranges::max(weights) == 0) refuse("--class-weights must leave some class above 0.");
  return weights;
}

std::vector<double> balanced_class_weights(const Network& network, const Rows& training) {
  std::vector<double> weights(network.classes.size());
  training.for_each(Need::kLabels, [&](const Rows& rows) {
    for (const std::int32_t row : rows.order) weights[class_of(*rows.examples.targets, row)] += 1;
  });
  const auto present = std::ranges::count_if(weights, [](double count) { return count > 0; });
  const double rows_a_class = static_cast<double>(training.count()) / static_cast<double>(present);
  for (double& weight : weights) weight = weight > 0 ? rows_a_class / weight : 0;
  return weights;
}

}  // namespace

std::vector<double> class_weights_for(const FitOptions& options, const Network& network,
                                      const Rows& training) {
  if (!network.has_classes()) {
    refuse("--class-weights is for binary and multi-class tasks. Use --sample-weights.");
  }
  if (options.balance_classes && !options.class_weights.empty()) {
    refuse("--class-weights is either balanced or a list. Give one.");
  }
  return options.balance_classes ? balanced_class_weights(network, training)
                                 : listed_class_weights(options, network);
}

Array<float> weigh_by_class(const Rows& rows, const std::vector<double>& class_weights) {
  if (!rows.examples.weights.empty()) {
    refuse("--class-weights and --sample-weights both weigh the rows. Multiply them into one.");
  }
  const SparseMatrix& targets = *rows.examples.targets;
  Array<float> weights(targets.rows);
  for (const std::int32_t row : rows.order) {
    weights[row] = static_cast<float>(class_weights[class_of(targets, row)]);
  }
  return weights;
}

}  // namespace sparsetrain
