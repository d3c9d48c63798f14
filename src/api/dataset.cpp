#include "sparsetrain/dataset.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "dataset/dataset_contents.hpp"
#include "dataset/label_matching.hpp"
#include "dataset/stored_parts.hpp"
#include "dataset/streamed_rows.hpp"
#include "io/feature_files.hpp"
#include "io/label_files.hpp"
#include "sparse/remap.hpp"

namespace sparsetrain {
namespace {

const Encoding& model_encoding(const DataOptions& options) {
  static const Schema none;
  return encoding_of(options.model ? *options.model : none);
}

// Without hashing, the model's base is applied later: an index below it is no reason to refuse.
ReadOptions read_options_for(const DataOptions& options) {
  if (const int base = options.index_base.value_or(0); base != 0 && base != 1) {
    refuse("--index-base must be 0 or 1, not {}.", base);
  }
  if (options.hash_features < 0 || options.hash_features > kLargestDimension) {
    refuse("--hash-features must be 1 to {}, not {}.", kLargestDimension, options.hash_features);
  }
  if (options.memory_limit < 0) refuse("--memory-limit must not be negative.");
  const Encoding& model = model_encoding(options);
  if (!options.model || model.hashing == Hashing::kNone) {
    return {options.index_base, options.hash_features};
  }
  if (options.hash_features != 0 && options.hash_features != options.model->features) {
    refuse("the model has --hash-features {}, not {}. Leave the flag out.", options.model->features,
           options.hash_features);
  }
  return {options.index_base ? options.index_base : model.index_base, options.model->features};
}

/// For formats whose readers do not hash. 0 for none: a model that hashes does so itself.
Index features_to_hash_into(const DataOptions& options) {
  return model_encoding(options).hashing == Hashing::kNone ? options.hash_features : 0;
}

/// Databases and data frames write these for no value, and each would pass for one busy user.
void warn_of_missing_ids(Dataset::Contents& data, const IdList* ids, std::string_view side) {
  if (ids == nullptr) return;
  std::vector<std::string_view> found;
  for (const std::string_view marker :
       {"NULL", "null", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "None", "\\N"}) {
    if (ids->find(marker) >= 0) found.push_back(marker);
  }
  if (found.empty()) return;
  data.warnings.push_back(
      fmt::format("{} has {} among its {} ids, which count{} like any other. If that stands for a "
                  "missing id, leave those lines out.",
                  data.file, fmt::join(found, ", "), side, found.size() == 1 ? "s" : ""));
}

void take_features(Dataset::Contents& data, FileContents& file, const DataOptions& options,
                   const ReadOptions& read) {
  const bool is_libsvm = file.index_base || file.is_hashed;
  const bool guessed = is_libsvm && !read.index_base && !file.states_base && !file.is_hashed;
  Encoding& encoding = data.encoding;
  encoding = {.index_base = is_libsvm && !file.is_hashed ? file.index_base : read.index_base,
              .hashing = file.is_hashed ? Hashing::kIds : Hashing::kNone,
              .feature_ids = file.column_ids,
              .source = {is_libsvm, read.index_base.has_value(), guessed,
                         !file.states_width && !file.is_hashed, false, options.already_hashed}};
  warn_of_missing_ids(data, file.row_ids.get(), "row");
  warn_of_missing_ids(data, file.column_ids.get(), "column");
  const Encoding& model = model_encoding(options);
  if (const Index hashed = features_to_hash_into(options); hashed != 0 && !file.is_hashed) {
    if (!file.has_hashed_positions) {
      move_columns(data.file, file.matrix, hashed, by_hash(file.column_ids.get(), hashed));
    }
    encoding.hashing = file.column_ids ? Hashing::kIds : Hashing::kColumns;
    encoding.feature_ids.reset();
  }
  if (is_libsvm && !guessed && model.index_base && file.index_base != model.index_base) {
    data.notes.push_back(fmt::format(
        "The indices of {} count from {}, as {}, but the model's training file was read from {}.",
        data.file, file.index_base.value_or(0), options.index_base ? "asked" : "it states",
        *model.index_base));
  }
  data.format = file.format;
  data.columns_read = file.matrix.columns;
  data.is_for_model = options.model.has_value();
  data.allows_unknown = options.allow_unknown;
  data.features = std::make_shared<SparseMatrix>(std::move(file.matrix));
  data.row_ids = file.row_ids;
  if (file.cut_line > 0) data.warnings.push_back(cut_line_warning(data.file, file.cut_line));
}

/// Labels can be read as features, and features as labels.
void check_for_swap(Dataset::Contents& data, bool is_dense, const Labels& labels) {
  const SparseMatrix& features = *data.features;
  if (!labels.matrix || labels.matrix->columns <= features.columns) return;
  if (is_one_hot(*labels.matrix) || (labels.column_ids && !is_one_hot(features))) return;
  if (is_dense && (features.columns == 1 || is_one_hot(features))) {
    refuse_file(
        data.file,
        "it looks like labels, and {} like features, so --data and --labels may be swapped. "
        "Swap them or, if this is meant, convert it to .npz.",
        labels.file);
  }
  if (features.columns == 1 || labels.column_ids ||
      (has_only_ones(features) && !has_only_ones(*labels.matrix))) {
    data.warnings.push_back(
        fmt::format("{} looks like labels, and {} like features. Check that --data and --labels "
                    "are not swapped.",
                    data.file, labels.file));
  }
}

void require_items_unhashed(const Dataset::Contents& data) {
  if (data.encoding.hashing != Hashing::kNone) {
    refuse_file(data.file,
                "it is both data and labels, so its items must be both features and outputs, which "
                "hashing would part. Leave --hash-features out.");
  }
}

/// A recommender's labels are often its features, which are then held once.
Labels features_as_labels(const Dataset::Contents& data, const std::string& name) {
  require_items_unhashed(data);
  return without_lone_column({.file = name,
                              .matrix = data.features,
                              .saved_sparse = true,
                              .row_ids = data.row_ids,
                              .column_ids = data.encoding.feature_ids});
}

LabelledRows rows_to_label(const Dataset::Contents& data) {
  return {data.features->rows, data.row_ids != nullptr};
}

/// `stored` is null unless they have been read already.
Labels read_beside(const Dataset::Contents& data, const PartFiles& files,
                   const StoredLabels* stored) {
  return stored != nullptr ? stored->read_all() : read_labels(files.name, rows_to_label(data));
}

std::optional<Labels> labels_for(Dataset::Contents& data, FileContents& file,
                                 const DataFiles& files, const StoredLabels* stored) {
  const bool is_data = files.labels_are_data();
  if (file.labels && (files.labels.name.empty() || is_data)) {
    file.labels->could_be_lists = !file.labels->matrix;
    return std::move(file.labels);
  }
  if (files.labels.name.empty()) return std::nullopt;
  if (is_data && !file.is_dense) return features_as_labels(data, files.labels.name);
  Labels labels = read_beside(data, files.labels, stored);
  data.unmatched_label_rows = match_rows(data, labels, "label");
  check_for_swap(data, file.is_dense, labels);
  return labels;
}

void settle_labels(Dataset::Contents& data, Labels& labels, const DataOptions& options) {
  const Task wanted = options.task.value_or(options.model ? options.model->task : Task::kBinary);
  if (std::optional<Labels> lists = wanted == Task::kMultilabel ? as_lists(labels) : std::nullopt) {
    labels = std::move(*lists);
  }

  const std::shared_ptr<const IdList>& items = data.encoding.feature_ids;
  if (items && labels.column_ids && labels.column_ids != items &&
      (options.model ? ranks_its_features(*options.model)
                     : are_same_items(*items, *labels.column_ids))) {
    share_items(data, labels);
  }
  if (labels.matrix && labels.column_ids == items && are_equal(*labels.matrix, *data.features)) {
    labels.matrix = data.features;
  }
  data.task = choose_task(labels, options.task);
  if (options.task || !labels.matrix) return;
  if (items && labels.column_ids == items && (!options.model || wanted == Task::kMultilabel)) {
    data.task = {Task::kMultilabel, "Features and labels are the same items."};
  } else if (wanted == Task::kMultilabel && (labels.column_ids || !labels.states_width)) {
    data.task = {Task::kMultilabel};  // One label a row would not show that the outputs can grow.
  }
}

/// `parts` is null where each is a single file, with no limit.
void take_in_memory(Dataset::Contents& data, FileContents& file, const DataFiles& files,
                    const StoredParts* parts, const DataOptions& options) {
  if (parts != nullptr && parts->has_own_labels()) file.labels = parts->labels()->read_all();
  data.labels = labels_for(data, file, files, parts != nullptr ? parts->labels() : nullptr);
  if (data.labels) settle_labels(data, *data.labels, options);
  if (files.weights.name.empty()) return;
  data.sample_weights = as_sample_weights(
      data, read_beside(data, files.weights, parts != nullptr ? parts->weights() : nullptr));
}

void take_streamed(Dataset::Contents& data, std::shared_ptr<const StoredParts> parts,
                   const DataOptions& options) {
  if (parts->labels() == nullptr && parts->labels_are_features()) require_items_unhashed(data);
  if (parts->labels() != nullptr || parts->labels_are_features()) {
    data.labels = digest_of_labels(*parts, options.task);
    settle_labels(data, *data.labels, options);
  }
  require_sound_weights(*parts);
  data.notes.push_back(parts->streaming_note());
  data.parts = std::move(parts);
}

}  // namespace

Index Dataset::rows() const {
  return contents_->parts ? contents_->parts->rows() : contents_->features->rows;
}

Index Dataset::columns() const { return contents_->features->columns; }

Index Dataset::nonzeros() const {
  return contents_->parts ? contents_->parts->nonzeros() : contents_->features->nonzeros();
}

Index Dataset::columns_read() const { return contents_->columns_read; }

Schema Dataset::schema() const {
  const Labels& labels = contents_->required_labels();
  Schema schema = schema_for(labels, contents_->task, columns(), contents_->is_for_model);
  Encoding encoding = contents_->encoding;
  if (schema.classes.empty()) encoding.output_ids = labels.column_ids;
  encoding.source.open_outputs = labels.matrix && !labels.states_width;
  schema.encoding = std::make_shared<Encoding>(std::move(encoding));
  return schema;
}

std::string Dataset::task_reason() const { return contents_->task.reason; }

const std::vector<std::string>& Dataset::notes() const { return contents_->notes; }

const std::vector<std::string>& Dataset::warnings() const { return contents_->warnings; }

Dataset load_dataset(const std::filesystem::path& data, const std::filesystem::path& labels,
                     const DataOptions& options) {
  const ReadOptions read = read_options_for(options);
  const DataFiles files{PartFiles(data), PartFiles(labels), PartFiles(options.sample_weights)};
  FileContents file;
  std::shared_ptr<StoredParts> parts;
  try {
    if (options.memory_limit == 0 && files.are_single()) {
      file = read_features(data, read);
    } else {
      parts = std::make_shared<StoredParts>(files, read, features_to_hash_into(options), options);
      file = parts->take_features();
    }
  } catch (const NotFeatures& error) {
    if (labels.empty()) throw;
    throw NotFeatures(
        fmt::format("{} Check that --data and --labels are not swapped.", error.what()));
  }
  auto contents = std::make_shared<Dataset::Contents>();
  contents->file = data.string();
  take_features(*contents, file, options, read);
  if (parts) parts->describe(contents->notes, contents->warnings);
  if (parts && parts->is_streamed()) {
    take_streamed(*contents, std::move(parts), options);
  } else {
    take_in_memory(*contents, file, files, parts.get(), options);
  }
  return Dataset(contents);
}

}  // namespace sparsetrain
