#include <algorithm>
#include <cmath>
#include <map>

#include "base/errors.hpp"
#include "dataset/label_names.hpp"
#include "dataset/training_data.hpp"
#include "engine/first_layer.hpp"
#include "fit/checkpoint.hpp"
#include "fit/starting_point.hpp"
#include "hardware/hardware.hpp"
#include "io/formats.hpp"
#include "io/formats/npy.hpp"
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

/// Describes rows that it is shown a chunk at a time.
class Summarizer {
 public:
  void add(const SparseMatrix& matrix) {
    for (const float value : matrix.values) add_value(value);
    for (Index row = 0; row < matrix.rows; ++row) ++rows_by_length_[matrix.row(row).size()];
  }

  /// As a matrix of one column, in which a name counts as an entry.
  void add(const Labels& labels) {
    if (labels.matrix) return add(*labels.matrix);
    for (const long double number : labels.numbers) {
      const bool is_entry = !std::isnan(number) && (labels.names || number != 0);
      if (is_entry) add_value(labels.names ? NAN : static_cast<double>(number));
      ++rows_by_length_[is_entry ? 1 : 0];
    }
  }

  DataSummary finish(Index rows, Index columns) {
    summary_.rows = rows;
    summary_.columns = columns;
    summary_.shortest_row = rows_by_length_.begin()->first;
    summary_.longest_row = rows_by_length_.rbegin()->first;
    Index shorter = 0;
    for (const auto& [length, count] : rows_by_length_) {
      if (length == 0) summary_.empty_rows = count;
      if (shorter <= (rows - 1) / 2) summary_.median_row = length;
      shorter += count;
    }
    return summary_;
  }

 private:
  void add_value(double value) {
    ++summary_.nonzeros;
    summary_.sum += value;
    summary_.least = summary_.least < value ? summary_.least : value;
    summary_.greatest = summary_.greatest > value ? summary_.greatest : value;
  }

  DataSummary summary_{.least = NAN, .greatest = NAN};
  std::map<Index, Index> rows_by_length_;
};

// The columns of lists may be far more than their entries, so the counts are kept in a map.
class Balance {
 public:
  explicit Balance(Task task) : summary_{task} {}

  void add(const Labels& labels) {
    const bool has_classes = summary_.task != Task::kRegression;
    for (const long double number : labels.numbers) {
      summary_.unlabelled_rows += std::isnan(number) ? 1 : 0;
      if (has_classes && !std::isnan(number)) ++counts_[number];
    }
    for (Index row = 0; has_classes && labels.matrix && row < labels.rows(); ++row) {
      if (labels.matrix->row(row).size() == 0) {
        ++summary_.unlabelled_rows;
      } else if (summary_.task == Task::kMultilabel) {
        for (const std::int32_t column : labels.matrix->columns_of(row)) ++counts_[column];
      } else {
        ++counts_[class_of(*labels.matrix, row)];
      }
    }
  }

  LabelSummary finish(const LabelStats& labels) {
    for (const auto& [key, count] : counts_) {
      summary_.balance.emplace_back(labels.columns > 0 ? labels.column_name(static_cast<Index>(key))
                                                       : class_name(labels.names.get(), key),
                                    count);
    }
    summary_.outputs = labels.columns > 0                   ? labels.columns
                       : summary_.task == Task::kMulticlass ? std::ssize(counts_)
                                                            : 1;
    return summary_;
  }

 private:
  LabelSummary summary_;
  std::map<long double, Index> counts_;
};

DataSummary inspect_labels(const std::filesystem::path& path, std::string format,
                           const DataOptions& options) {
  std::vector<std::string> notes;
  Labels labels = read_labels(path, {.wants_lists = wants_multilabel(options)});
  if (const auto lists = tag_lists_for(labels.names.get(), labels.file, options, notes))
    labels = lists->split(labels);
  LabelStats stats;
  stats.add(labels, options.task);
  Balance balance(choose_task(stats, options.task).task);
  balance.add(labels);
  Summarizer values;
  values.add(labels);
  DataSummary summary = values.finish(stats.rows, std::max<Index>(stats.columns, 1));
  summary.format = std::move(format);
  summary.has_ids = labels.row_ids || labels.column_ids;
  summary.labels = balance.finish(stats);
  summary.notes = labels.source.notes;
  summary.notes.insert(summary.notes.end(), notes.begin(), notes.end());
  summary.warnings = doubts_about_names(stats);
  return summary;
}

/// What Trainer::fit() asks for with every option at its default. It looks at the features alone
/// unless they are `labelled`.
double bytes_to_train(const Dataset& data, const Schema& schema, bool labelled) {
  const TrainerOptions options{.hardware = {.device = DeviceKind::kCpu}};
  const Network network = StartingPoint(schema, options).network;
  const Source rows = EncodedData(data, network.input(), labelled).rows();
  Window buffer;
  const Rows sample = rows->plan(WindowPlan::Use::kSample, 1, {})->read(0, buffer);
  const Batches batches{sample.examples, sample.order,
                        std::min(FitOptions().batch_size, sample.count())};
  TrainConfig training{options.optimizer, options.seed, options.objective};
  training.optimizer.first_layer = choose_first_layer(training, batches).path;
  return Hardware(options.hardware)
      .host_bytes(
          {network, Placement::kMirrored, training, batches, data.rows() >= kFewestRowsToSplit});
}

DataSummary inspect_data(const Dataset& dataset) {
  const DatasetInfo& data = dataset.contents();
  const bool is_own_labels = !data.labels && !data.encoding.table && data.columns > 1 &&
                             data.nonzeros == data.rows && stats_of_features(data).is_one_hot();
  Summarizer values;
  Balance balance(data.task.task);
  double label_bytes = 0;
  data.source->for_each_chunk(Need::kAll, [&](const Chunk& chunk) {
    values.add(*chunk.features);
    if (is_own_labels) balance.add({.matrix = chunk.features});
    if (!chunk.labels) return;
    balance.add(*chunk.labels);
    label_bytes += 32 * static_cast<double>(chunk.labels->numbers.size());
    if (const auto& matrix = chunk.labels->matrix; matrix && !data.labels_are_features) {
      label_bytes += 8 * static_cast<double>(matrix->rows + matrix->nonzeros());
    }
  });
  DataSummary summary = values.finish(data.rows, data.columns);
  summary.format = data.format;
  if (data.encoding.source.is_libsvm) summary.index_base = data.encoding.index_base;
  summary.has_ids = data.row_ids || data.carried_ids;
  summary.fields = data.fields;
  summary.notes = data.notes;
  summary.warnings = data.warnings;
  summary.data_bytes = 8 * static_cast<double>(data.rows + data.nonzeros) + label_bytes;
  if (data.labels) {
    summary.labels = balance.finish(*data.labels);
    try {
      summary.training_bytes = bytes_to_train(dataset, dataset.schema(), true);
    } catch (const InputError& refusal) {
      summary.notes.push_back(fmt::format("With no flags, train would stop at {}", refusal.what()));
    }
  }
  if (!summary.training_bytes) {
    const Index outputs = summary.labels ? std::max<Index>(summary.labels->outputs, 1) : 1;
    summary.training_bytes = bytes_to_train(
        dataset,
        {data.columns, Task::kRegression, {}, outputs, std::make_shared<Encoding>(data.encoding)},
        false);
  }
  if (is_own_labels) {
    summary.labels = balance.finish(
        {{}, data.file, data.columns, true, true, nullptr, data.encoding.feature_ids});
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
  } catch (const NotFeatures& refusal) {
    if (!labels.empty()) throw;
    DataSummary summary = inspect_labels(path, format, options);
    if (summary.columns > 1)
      summary.notes.push_back(fmt::format("As --data, it is refused. {}", refusal.what()));
    return summary;
  }
}

}  // namespace sparsetrain
