#include "tests/support/problem.hpp"

#include <cmath>
#include <random>

#include "sparse/reorder.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain::testing {
namespace {

struct Coordinates {
  void add(std::int32_t row, Index column, float value) {
    row_of.push_back(row);
    column_of.push_back(static_cast<std::int32_t>(column));
    values.push_back(value);
  }

  SparseMatrix matrix(Index rows, Index columns) const {
    SparseMatrix made = group_by_row(rows, columns, row_of, column_of, values);
    make_canonical(made);
    return made;
  }

  std::vector<std::int32_t> row_of;
  std::vector<std::int32_t> column_of;
  std::vector<float> values;
};

Network network_of(const Sizes& sizes) {
  Network network{
      .features = sizes.features,
      .hidden = sizes.hidden,
      .activation = sizes.activation,
      .dropout = sizes.layer_dropout.empty() ? std::vector{sizes.dropout} : sizes.layer_dropout,
      .loss = sizes.loss.value_or(sizes.classes == 2 ? Loss::kSigmoid : Loss::kSoftmax),
      .norm = sizes.norm,
      .input_dropout = sizes.input_dropout,
      .last_layer_transposed = sizes.transposed,
      .stated_only = sizes.stated_only};
  if (sizes.tied) {
    network.task = Task::kMultilabel;
    network.loss = Loss::kMultinomial;
    network.label_columns = sizes.features;
    network.tied = network.normalize_rows = true;
    network.temperature = 0.3F;
    return network;
  }
  if (!sizes.loss || sizes.loss == Loss::kSoftmax) {
    network.task = network.loss == Loss::kSigmoid ? Task::kBinary : Task::kMulticlass;
    for (Index i = 0; i < sizes.classes; ++i) network.classes.push_back(std::to_string(i));
    return network;
  }
  const bool labels = sizes.loss == Loss::kSigmoid || sizes.loss == Loss::kMultinomial;
  network.task = labels ? Task::kMultilabel : Task::kRegression;
  network.label_columns = sizes.classes;
  if (sizes.loss == Loss::kHuber) network.huber_delta = 0.7F;
  return network;
}

SparseMatrix targets_of(const Sizes& sizes, const Network& network,
                        std::span<const std::int32_t> classes) {
  std::mt19937 random(8);
  std::uniform_real_distribution<float> unit;
  Coordinates targets;
  for (std::int32_t row = 0; row < sizes.rows; ++row) {
    const Index first = classes[row];
    if (network.task == Task::kBinary) {
      if (first == 1) targets.add(row, 0, 1);
    } else if (!sizes.loss) {
      targets.add(row, first, 1);
    } else if (network.task == Task::kMulticlass) {
      const float share = unit(random);
      targets.add(row, first, share);
      targets.add(row, (first + 1) % sizes.classes, 1 - share);
    } else {
      const Index count = std::min<Index>(row % 4, sizes.classes);
      for (Index i = 0; i < count; ++i) {
        const float value = network.task == Task::kMultilabel ? 1 : 4 * unit(random) - 2;
        targets.add(row, (first + i) % sizes.classes, value);
      }
    }
  }
  return targets.matrix(sizes.rows, network.outputs());
}

}  // namespace

Problem::Problem(const Sizes& sizes)
    : network(network_of(sizes)), classes(sizes.rows), order(all_rows(sizes.rows)) {
  if (sizes.bf16_table) network.table_precision = TablePrecision::kBf16;
  shuffle_rows(order, 5);

  std::mt19937 random(7);
  std::uniform_real_distribution<float> unit;
  Coordinates nonzeros;
  for (std::int32_t row = 0; row < sizes.rows; ++row) {
    for (auto count = random() % (sizes.most_nonzeros + 1); count > 0; --count) {
      const double column = static_cast<double>(sizes.features - 1) * std::pow(unit(random), 3);
      nonzeros.add(row, std::lround(column), 3 * unit(random) - 1);
    }
    classes[row] = static_cast<std::int32_t>(random() % sizes.classes);
  }
  features = nonzeros.matrix(sizes.rows, sizes.features);
  for (float& value : features.values) value = sizes.tied ? std::abs(value) : value;
  targets = sizes.tied ? copy_of(features) : targets_of(sizes, network, classes);
  for (Index row = 0; row < sizes.rows; ++row) {
    if (sizes.weighted) weights.push_back(row % 7 == 3 ? 0 : 0.25F + 2 * unit(random));
    if (sizes.scaled) row_scales.push_back(0.25F + unit(random));
  }
}

Source source_of(const Rows& rows) {
  const auto borrowed = [](const SparseMatrix* matrix) {
    return std::shared_ptr<const SparseMatrix>(std::shared_ptr<void>(), matrix);
  };
  return memory_source({.features = borrowed(rows.examples.features),
                        .targets = borrowed(rows.examples.targets),
                        .order = std::make_shared<Array<std::int32_t>>(rows.order)});
}

Dataset dataset_of(const SparseMatrix& features, const SparseMatrix* targets) {
  const auto data = std::make_shared<DatasetInfo>(
      DatasetInfo{"rows", features.rows, features.columns, features.nonzeros()});
  Chunk chunk{std::make_shared<SparseMatrix>(copy_of(features))};
  if (targets != nullptr)
    chunk.labels = std::make_shared<Labels>(
        Labels{"labels", {}, std::make_shared<SparseMatrix>(copy_of(*targets))});
  data->source = memory_source(chunk);
  scan_labels(*data, {}, "");
  return Dataset(data);
}

}  // namespace sparsetrain::testing
