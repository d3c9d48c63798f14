// From files to a data set.

#include <fmt/ranges.h>

#include <algorithm>

#include "base/errors.hpp"
#include "dataset/label_matching.hpp"
#include "dataset/spill_source.hpp"
#include "dataset/stored_parts.hpp"
#include "io/formats.hpp"
#include "io/label_files.hpp"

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
void warn_of_missing_ids(DatasetInfo& data, const IdList* ids, std::string_view side) {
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

void describe_features(DatasetInfo& data, FileContents& file, const DataOptions& options,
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
    hash_columns(data.file, file, hashed);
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
  data.columns = data.columns_read = file.matrix.columns;
  data.is_for_model = options.model.has_value();
  data.allows_unknown = options.allow_unknown;
  data.row_ids = file.row_ids;
  if (file.cut_line > 0) data.warnings.push_back(cut_line_warning(data.file, file.cut_line));
}

/// Labels can be read as features, and features as labels.
void check_for_swap(DatasetInfo& data, bool is_dense) {
  const LabelStats& labels = data.required_labels();
  if (labels.columns <= data.columns || labels.is_one_hot()) return;
  const MatrixStats features = stats_of_features(data);
  if (labels.column_ids && !features.is_one_hot()) return;
  if (is_dense && (data.columns == 1 || features.is_one_hot())) {
    refuse_file(
        data.file,
        "it looks like labels, and {} like features, so --data and --labels may be swapped. "
        "Swap them or, if this is meant, convert it to .npz.",
        labels.file);
  }
  if (data.columns == 1 || labels.column_ids || (features.all_ones && !labels.all_ones)) {
    data.warnings.push_back(
        fmt::format("{} looks like labels, and {} like features. Check that --data and --labels "
                    "are not swapped.",
                    data.file, labels.file));
  }
}

/// Where a data set's labels come from.
enum class LabelOrigin {
  kNone,
  kOwn,       ///< the data's files, as in LIBSVM text
  kFeatures,  ///< the features themselves, as for a recommender
  kBeside,
};

LabelOrigin origin_of_labels(const DataFiles& files, bool has_own, bool is_dense) {
  if (files.labels.name.empty()) return has_own ? LabelOrigin::kOwn : LabelOrigin::kNone;
  if (!files.labels_are_data()) return LabelOrigin::kBeside;
  return has_own ? LabelOrigin::kOwn : is_dense ? LabelOrigin::kBeside : LabelOrigin::kFeatures;
}

Labels as_labels(const std::string& name, std::shared_ptr<const SparseMatrix> features,
                 Index first_row) {
  return {.file = name,
          .matrix = std::move(features),
          .saved_sparse = true,
          .place_of_row = [first_row](Index row) { return std::to_string(first_row + row); }};
}

/// `parts` is null where each is a single file, with no limit.
void gather_in_memory(DatasetInfo& data, FileContents& file, const DataFiles& files,
                      const StoredParts* parts, LabelOrigin origin, const DataOptions& options) {
  data.rows = file.matrix.rows;
  data.nonzeros = file.matrix.nonzeros();
  std::shared_ptr<const SparseMatrix> features =
      std::make_shared<SparseMatrix>(std::move(file.matrix));
  const std::shared_ptr<const IdList>& items = data.encoding.feature_ids;
  const LabelledRows rows{data.rows, data.row_ids != nullptr};
  std::optional<Labels> labels;
  if (origin == LabelOrigin::kOwn) {
    labels = parts != nullptr ? parts->labels()->read_all() : std::move(file.labels);
    if (labels) labels->could_be_lists = !labels->matrix;
  } else if (origin == LabelOrigin::kFeatures) {
    Labels same = as_labels(files.labels.name, features, 0);
    same.row_ids = data.row_ids;
    same.column_ids = items;
    labels = without_lone_column(std::move(same));
  } else if (origin == LabelOrigin::kBeside) {
    labels = parts != nullptr ? parts->labels()->read_all() : read_labels(files.labels.name, rows);
    data.unmatched_label_rows = match_rows(data, *labels, "label");
  }
  if (labels && wants_multilabel(options)) {
    if (std::optional<Labels> lists = as_lists(*labels)) labels = std::move(lists);
  }
  if (labels && items && labels->column_ids && labels->column_ids != items &&
      (options.model ? ranks_its_features(*options.model)
                     : are_same_items(*items, *labels->column_ids))) {
    share_items(data, features, *labels);
  }
  std::shared_ptr<const RowValues> weights;
  if (!files.weights.name.empty()) {
    weights = matched_weights(data, parts != nullptr ? parts->weights()->read_all()
                                                     : read_labels(files.weights.name, rows));
  }
  hold_in_memory(data, std::move(features), std::move(labels), std::move(weights));
}

void leave_on_disk(DatasetInfo& data, const std::shared_ptr<const StoredParts>& parts,
                   LabelOrigin origin) {
  data.rows = parts->rows();
  data.nonzeros = parts->nonzeros();
  for (const auto& [stored, noun] :
       {std::pair(parts->labels(), "label"), {parts->weights(), "weight"}}) {
    if (stored != nullptr) require_one_a_row(data, stored->read({0, 1}), stored->rows(), noun);
  }
  const bool features_are_labels = origin == LabelOrigin::kFeatures;
  const auto read = [=, name = data.file](Range rows, Need need) {
    Chunk chunk;
    if (need == Need::kAll || features_are_labels)
      chunk.features = std::make_shared<SparseMatrix>(parts->features().read(rows));
    if (origin != LabelOrigin::kNone) {
      chunk.labels = std::make_shared<Labels>(
          features_are_labels ? without_lone_column(as_labels(name, chunk.features, rows.begin))
                              : parts->labels()->read(rows));
    }
    if (parts->weights() != nullptr) chunk.weights = as_weights(parts->weights()->read(rows));
    return chunk;
  };
  data.source = spill_source(data.file, parts->cut_chunks(features_are_labels), read,
                             parts->memory_limit(), parts->features().checksum());
  data.notes.push_back(parts->streaming_note());
}

/// Ids and open widths tell more of the task than the labels' values do.
void prefer_multilabel(DatasetInfo& data, const DataOptions& options) {
  if (options.task || !data.labels || data.labels->columns == 0) return;
  const std::shared_ptr<const IdList>& outputs = data.labels->column_ids;
  const bool is_wanted = wants_multilabel(options);
  if (outputs && outputs == data.encoding.feature_ids && (!options.model || is_wanted)) {
    data.task = {Task::kMultilabel, "Features and labels are the same items."};
  } else if (is_wanted && (outputs || !data.labels->states_width)) {
    data.task = {Task::kMultilabel};  // One label a row would not show that the outputs can grow.
  }
}

}  // namespace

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
  const auto info = std::make_shared<DatasetInfo>(DatasetInfo{data.string()});
  describe_features(*info, file, options, read);
  if (parts) parts->describe(info->notes, info->warnings);
  const LabelOrigin origin = origin_of_labels(
      files, parts ? parts->has_own_labels() : file.labels.has_value(), file.is_dense);
  if (origin == LabelOrigin::kFeatures && info->encoding.hashing != Hashing::kNone) {
    refuse_file(info->file,
                "it is both data and labels, so its items must be both features and outputs, which "
                "hashing would part. Leave --hash-features out.");
  }
  parts && parts->is_streamed()
      ? leave_on_disk(*info, parts, origin)
      : gather_in_memory(*info, file, files, parts.get(), origin, options);
  scan_labels(*info, options.task, files.weights.name);
  if (origin == LabelOrigin::kBeside) check_for_swap(*info, file.is_dense);
  prefer_multilabel(*info, options);
  return Dataset(info);
}

}  // namespace sparsetrain
