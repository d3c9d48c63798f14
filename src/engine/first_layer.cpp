#include "engine/first_layer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace sparsetrain {

namespace {

// The rows are evenly spaced, since a file may be sorted.
double touched_share(const Batches& batches, ProcessGroup* sharers) {
  const SparseMatrix& features = *batches.examples.features;
  std::vector<bool> touched(features.columns);
  Index count = 0;
  for (Index i = 0; i < batches.batch_size; ++i) {
    const Range row =
        features.row(batches.order[i * std::ssize(batches.order) / batches.batch_size]);
    for (Index k = row.begin; k < row.end; ++k) {
      count += touched[features.indices[k]] ? 0 : 1;
      touched[features.indices[k]] = true;
    }
  }
  all_reduce(sharers, std::span(&count, 1));
  return static_cast<double>(count) / static_cast<double>(features.columns);
}

}  // namespace

FirstLayerChoice choose_first_layer(const TrainConfig& training, const Batches& batches,
                                    ProcessGroup* sharers) {
  const double share = touched_share(batches, sharers);
  FirstLayerChoice choice{training.optimizer.first_layer, "as asked"};
  if (choice.path == FirstLayer::kAuto) {
    // A touched row costs somewhat more than a dense update of it does.
    const bool few = share < 0.75;
    const std::string obstacle = training.why_rows_cannot_idle();
    choice.path = few && obstacle.empty() ? FirstLayer::kTouched : FirstLayer::kDense;
    choice.reason = fmt::format("a batch touches {:.3g}% of the features", 100 * share);
    if (few && !obstacle.empty()) choice.reason += ", but " + obstacle;
    if (!few && training.penalizes_touched_rows()) {
      choice = {FirstLayer::kTouched, "as --penalize touched needs"};
    }
  }
  // Sharding exchanges a row of sums and one of deltas for each row of the batch. On the dense path
  // that replaces two exchanges of the whole gradient. On the other it must be paid for by dividing
  // the update, over a link that is slower than memory.
  const auto features = static_cast<double>(batches.examples.features->columns);
  const auto rows = static_cast<double>(batches.batch_size);
  choice.sharding_pays =
      sharers != nullptr ||
      (choice.path == FirstLayer::kDense ? features >= rows : share * features >= 4 * rows);
  choice.touched_share = share;
  return choice;
}

}  // namespace sparsetrain
