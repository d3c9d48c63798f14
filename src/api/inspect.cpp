#include <algorithm>
#include <cmath>
#include <map>

#include "base/errors.hpp"
#include "dataset/fit_data.hpp"
#include "dataset/targets.hpp"
#include "engine/first_layer.hpp"
#include "fit/checkpoint.hpp"
#include "fit/starting_point.hpp"
#include "hardware/hardware.hpp"
#include "io/formats/npy.hpp"
#include "io/label_files.hpp"
#include "model/model_file.hpp"
#include "sparsetrain/files.hpp"

namespace sparsetrain {
namespace {

/// A 64-bit length, which no header fills, and then JSON.
bool looks_like_safetensors(ByteSource& source) {
  const std::string_view start = source.peek(9);
  return start.size() == 9 && start.ends_with(std::string_view("\0\0\0\0{", 5));
}

ModelSummary summary_of(ModelSummary::Kind kind, const Network& network,
                        const std::filesystem::path& path) {
  const Encoding& encoding = network.encoding;
  return {.kind = kind,
          .schema = network.schema(),
          .network = options_to_continue(network, kind != ModelSummary::Kind::kBareWeights, path),
          .loss = network.loss,
          .outputs = network.outputs(),
          .parameters = static_cast<Index>(network.parameters()),
          .index_base = encoding.index_base,
          .hash_features = encoding.hashing == Hashing::kNone ? 0 : network.features,
          .has_feature_ids = encoding.feature_ids != nullptr,
          .has_output_ids = encoding.output_ids != nullptr};
}

ModelSummary inspect_model(const std::filesystem::path& path) {
  using enum ModelSummary::Kind;
  if (!TensorFile(path).is_checkpoint()) {
    const ModelFile model(path);
    return summary_of(model.is_described() ? kModel : kBareWeights, model.network(), path);
  }
  const Checkpoint checkpoint(path);
  const FitPosition& position = checkpoint.record().position;
  ModelSummary summary = summary_of(kCheckpoint, checkpoint.record().network, path);
  summary.steps = position.steps;
  summary.epochs = std::ssize(position.epochs);
  summary.finished = position.finished;
  return summary;
}

template <class Values>
void summarize_values(DataSummary& summary, const Values& values) {
  summary.least = summary.greatest = NAN;
  for (const auto stored : values) {
    const auto value = static_cast<double>(stored);
    if (value == 0 || std::isnan(value)) continue;
    summary.sum += value;
    if (summary.nonzeros++ == 0) summary.least = summary.greatest = value;
    summary.least = std::min(summary.least, value);
    summary.greatest = std::max(summary.greatest, value);
  }
}

DataSummary summary_of(const SparseMatrix& matrix) {
  DataSummary summary{.rows = matrix.rows, .columns = matrix.columns};
  summarize_values(summary, matrix.values);
  Array<std::int32_t> lengths(matrix.rows);
  for (Index row = 0; row < matrix.rows; ++row) {
    lengths[row] = static_cast<std::int32_t>(matrix.row(row).size());
  }
  summary.empty_rows = std::ranges::count(lengths, 0);
  summary.shortest_row = std::ranges::min(lengths);
  summary.longest_row = std::ranges::max(lengths);
  std::ranges::nth_element(lengths, lengths.begin() + (matrix.rows - 1) / 2);
  summary.median_row = lengths[(matrix.rows - 1) / 2];
  return summary;
}

// The columns of lists may be far more than their entries.
LabelSummary summary_of_columns(const Labels& labels, Task task) {
  const SparseMatrix& matrix = *labels.matrix;
  LabelSummary summary{task, matrix.columns};
  if (task == Task::kRegression) return summary;
  std::map<std::int32_t, Index> counts;
  for (Index row = 0; row < matrix.rows; ++row) {
    if (matrix.row(row).size() == 0) {
      ++summary.unlabelled_rows;
    } else if (task == Task::kMultilabel) {
      for (const std::int32_t column : matrix.columns_of(row)) ++counts[column];
    } else {
      ++counts[class_of(matrix, row)];
    }
  }
  for (const auto& [column, count] : counts) {
    summary.balance.emplace_back(labels.column_id(column), count);
  }
  return summary;
}

LabelSummary summary_of(const Labels& labels, Task task) {
  if (labels.matrix) return summary_of_columns(labels, task);
  LabelSummary summary{task, 1};
  std::map<long double, Index> counts;
  for (const long double number : labels.numbers) {
    if (std::isnan(number)) {
      ++summary.unlabelled_rows;
    } else if (task != Task::kRegression) {
      ++counts[number];
    }
  }
  for (const auto& [number, count] : counts) {
    summary.balance.emplace_back(class_name(labels, number), count);
  }
  if (task == Task::kMulticlass) summary.outputs = std::ssize(counts);
  return summary;
}

DataSummary inspect_labels(const std::filesystem::path& path, std::string format,
                           const DataOptions& options) {
  const Labels labels = read_labels(path);
  const LabelSummary balance = summary_of(labels, choose_task(labels, options.task).task);
  DataSummary summary{.rows = labels.rows(), .columns = 1};
  if (labels.matrix) {
    summary = summary_of(*labels.matrix);
  } else {
    summarize_values(summary, labels.numbers);
    if (labels.names) {
      summary.nonzeros = summary.rows - balance.unlabelled_rows;
      summary.sum = summary.least = summary.greatest = NAN;
    }
    summary.empty_rows = summary.rows - summary.nonzeros;
    summary.shortest_row = summary.empty_rows == 0 ? 1 : 0;
    summary.median_row = 2 * summary.empty_rows < summary.rows ? 1 : 0;
    summary.longest_row = std::min<Index>(summary.nonzeros, 1);
  }
  summary.format = std::move(format);
  summary.has_ids = labels.row_ids || labels.column_ids;
  summary.labels = balance;
  return summary;
}

/// What Trainer::fit() asks for with every option at its default.
double bytes_to_train(const Dataset& data) {
  const TrainerOptions options{.hardware = {.device = DeviceKind::kCpu}};
  const Network network = StartingPoint(data.schema(), options).network;
  const FitData fit(data, {}, network, options.seed);
  const FitRows rows = fit.for_task();
  TrainConfig training{options.optimizer, options.seed, options.objective};
  training.optimizer.first_layer = choose_first_layer(training, rows.training).path;
  return Hardware(options.hardware)
      .host_bytes({network, Placement::kMirrored, training, rows.training, rows.validates()});
}

/// Amounts of 0 stand in for labels that are absent, or that the default network refuses.
Dataset with_stand_in_labels(const Dataset& data, Index outputs) {
  SparseMatrix zeros{data.rows(), outputs, Array<Index>(data.rows() + 1)};
  return Dataset(std::make_shared<Dataset::Contents>(
      Dataset::Contents{data.contents().file,
                        data.contents().features,
                        Labels{.matrix = std::make_shared<SparseMatrix>(std::move(zeros))},
                        {Task::kRegression}}));
}

double stored_bytes(const SparseMatrix& matrix) {
  return 8 * static_cast<double>(matrix.rows + matrix.nonzeros());
}

DataSummary inspect_data(const Dataset& data) {
  const Dataset::Contents& contents = data.contents();
  contents.require_in_memory("inspect");
  const SparseMatrix& features = *contents.features;
  DataSummary summary = summary_of(features);
  summary.format = contents.format;
  if (contents.encoding.source.is_libsvm) summary.index_base = contents.encoding.index_base;
  summary.has_ids = contents.row_ids != nullptr;
  summary.notes = contents.notes;
  summary.warnings = contents.warnings;

  double& held = summary.data_bytes = stored_bytes(features);
  if (const std::optional<Labels>& labels = contents.labels) {
    summary.labels = summary_of(*labels, contents.task.task);
    held += 32 * static_cast<double>(labels->numbers.size());
    if (labels->matrix && labels->matrix != contents.features)
      held += stored_bytes(*labels->matrix);
    try {
      summary.training_bytes = bytes_to_train(data);
    } catch (const InputError& refusal) {
      summary.notes.push_back(fmt::format("With no flags, train would stop at {}", refusal.what()));
    }
  }
  if (!summary.training_bytes) {
    const Index outputs = summary.labels ? std::max<Index>(summary.labels->outputs, 1) : 1;
    summary.training_bytes = bytes_to_train(with_stand_in_labels(data, outputs));
  }
  if (!summary.labels && features.columns > 1 && is_one_hot(features)) {
    const Labels itself{.matrix = contents.features, .column_ids = contents.encoding.feature_ids};
    summary.labels = summary_of(itself, Task::kMulticlass);
    summary.notes.emplace_back("Each row holds a single 1, so it is described as labels too.");
  }
  return summary;
}

}  // namespace

std::variant<DataSummary, ModelSummary> inspect_file(const std::filesystem::path& path,
                                                     const std::filesystem::path& labels,
                                                     const DataOptions& options) {
  // A pipe can be read only once, so it is taken for features.
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) {
    return inspect_data(load_dataset(path, labels, options));
  }
  ByteSource source = open_bytes(path);
  if (looks_like_safetensors(source)) return inspect_model(path);
  const bool is_array = source.starts_with(kNpyMagic);
  const std::string format = source.describe(is_array ? "NumPy array" : "labels as text");
  if (is_array && labels.empty()) {
    const NpyReader array(std::move(source));
    if (!array.shape().empty() && array.count() == array.shape().front()) {
      return inspect_labels(path, format, options);
    }
  }
  try {
    return inspect_data(load_dataset(path, labels, options));
  } catch (const NotFeatures&) {
    if (!labels.empty()) throw;
    return inspect_labels(path, format, options);
  }
}

}  // namespace sparsetrain
