#include "explain/review.hpp"

#include <algorithm>

#include "explain/attribution.hpp"
#include "kernels/math/row_sums.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

std::vector<Review::Bin> calibration_of(std::span<const Entry> leading, const SparseMatrix& targets,
                                        double unit) {
  const Index rows = std::ssize(leading);
  Array<std::int32_t> order = all_rows(rows);
  std::ranges::sort(order, {},
                    [&](Index row) { return std::pair(sortable(leading[row].value), row); });
  std::vector<Review::Bin> bins(std::clamp<Index>(rows / 20, 1, 10));
  for (Index place = 0; place < rows; ++place) {
    const std::int32_t row = order[place];
    const std::span<const std::int32_t> columns = targets.columns_of(row);
    const auto label = std::ranges::find(columns, leading[row].index);
    Review::Bin& bin = bins[place * std::ssize(bins) / rows];
    ++bin.rows;
    bin.predicted += leading[row].value;
    bin.observed +=
        label == columns.end() ? 0 : unit * targets.values_of(row)[label - columns.begin()];
  }
  for (Review::Bin& bin : bins) {
    bin.predicted /= static_cast<double>(bin.rows);
    bin.observed /= static_cast<double>(bin.rows);
  }
  return bins;
}

void add_confusion(const Network& network, std::span<const Entry> leading,
                   const SparseMatrix& targets, Review& review) {
  constexpr Index kMostShown = 20;
  const Index classes = std::ssize(network.classes);
  std::vector<Index> counts(classes);
  for (Index row = 0; row < targets.rows; ++row) ++counts[class_of(targets, row)];
  Array<std::int32_t> shown = all_rows(classes);
  std::ranges::sort(shown, {}, [&](Index each) { return std::pair(-counts[each], each); });
  shown.truncate(kMostShown);
  std::ranges::sort(shown);
  for (const std::int32_t each : shown) review.classes.push_back(network.classes[each]);
  const Index size = shown.size() + (shown.size() < classes ? 1 : 0);
  review.confusion.assign(size, std::vector<Index>(size));
  const auto place_of = [&](std::int32_t each) {
    return std::ranges::find(shown, each) - shown.begin();
  };
  for (Index row = 0; row < targets.rows; ++row) {
    const std::int32_t predicted = network.task == Task::kBinary
                                       ? std::int32_t{leading[row].value > 0.5F}
                                       : leading[row].index;
    ++review.confusion[place_of(class_of(targets, row))][place_of(predicted)];
  }
}

}  // namespace

Review review_rows(const Network& network, const WeightSource& weights, const RowSource& rows) {
  const Excerpt excerpt(network, weights, rows, sample_places(rows.rows()));
  const SampleModel model(excerpt);
  const InputNames names(network, excerpt, false);
  const std::vector<Entry> leading = model.leading_outputs();
  const SparseMatrix& targets = *excerpt.batch().examples.targets;
  Review review{
      .rows = targets.rows,
      .importance = Attributor(excerpt, model, names, leading).importance(ExplainOptions().top)};
  // A multinomial's probabilities are shares of a row's labels, and no chances of having one.
  if (network.loss != Loss::kMultinomial || network.has_classes())
    review.calibration = calibration_of(leading, targets, network.encoding.target_units.of(0));
  if (network.has_classes()) add_confusion(network, leading, targets, review);
  return review;
}

}  // namespace sparsetrain
