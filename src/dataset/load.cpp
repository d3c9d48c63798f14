#include "dataset/load.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "dataset/division.hpp"
#include "dataset/label_matching.hpp"
#include "dataset/label_names.hpp"
#include "dataset/log_values.hpp"
#include "dataset/part_relay.hpp"
#include "dataset/reading_choice.hpp"
#include "dataset/spill_source.hpp"
#include "dataset/stored_parts.hpp"
#include "io/formats.hpp"
#include "io/label_files.hpp"
#include "io/tables/log_reader.hpp"
#include "io/tables/table_reader.hpp"

namespace sparsetrain {
namespace {

/// For formats whose readers do not hash. 0 for none: a model that hashes does so itself.
Index features_to_hash_into(const DataOptions& options) {
  return model_encoding(options).hashing == Hashing::kNone ? options.hash_features : 0;
}

void add_remarks(DatasetInfo& data, const std::vector<std::string>& notes,
                 const std::vector<std::string>& warnings) {
  data.notes.insert(data.notes.end(), notes.begin(), notes.end());
  data.warnings.insert(data.warnings.end(), warnings.begin(), warnings.end());
}

void describe_table(DatasetInfo& data, const parsing::TableReader& table) {
  data.encoding = table.plan().encoding;
  data.fields = table.plan().fields;
  data.carried_ids = table.ids();
  table.describe(data.notes, data.warnings);
}

void describe_matrix(DatasetInfo& data, FileContents& file, const DataOptions& options,
                     const ReadOptions& read) {
  const bool is_libsvm = file.index_base || file.is_hashed;
  const bool guessed = is_libsvm && !read.index_base && !file.states_base && !file.is_hashed;
  Encoding& encoding = data.encoding;
  encoding = {.index_base = is_libsvm && !file.is_hashed ? file.index_base : read.index_base,
              .hashing = file.is_hashed ? Hashing::kIds : Hashing::kNone,
              .feature_ids = file.column_ids,
              .source = {is_libsvm, read.index_base.has_value(), guessed,
                         !file.states_width && !file.is_hashed, false, options.already_hashed}};
  data.fields = file.reading.fields;
  add_remarks(data, file.reading.notes, file.reading.warnings);
  if (file.row_ids) settle_log(data, file, options, read.is_own_labels);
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

LabelOrigin origin_of_labels(const ReadOptions& read, bool has_own, bool is_dense, bool is_table) {
  if (!read.is_own_labels && !read.labels_name.empty()) return LabelOrigin::kBeside;
  if (has_own) return LabelOrigin::kOwn;
  if (!read.is_own_labels || is_table) return LabelOrigin::kNone;
  return is_dense ? LabelOrigin::kBeside : LabelOrigin::kFeatures;
}

LabelledRows rows_to_label(const DatasetInfo& data, const DataOptions& options) {
  return {.have_ids = data.row_ids || data.carried_ids,
          .wants_lists = wants_multilabel(options),
          .log = data.encoding.log,
          .wants_amounts = wants_amounts(options)};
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
  LabelledRows rows = rows_to_label(data, options);
  rows.count = data.rows;
  std::optional<Labels> labels;
  if (origin == LabelOrigin::kOwn) {
    labels = parts != nullptr ? parts->labels()->read_all() : std::move(file.labels);
    if (labels) labels->could_be_lists = !labels->matrix;
  } else if (origin == LabelOrigin::kFeatures) {
    Labels same = as_labels(files.labels.name.empty() ? data.file : files.labels.name, features, 0);
    same.source.is_log = data.row_ids != nullptr;
    same.row_ids = data.row_ids;
    same.column_ids = items;
    labels = without_lone_column(std::move(same));
  } else if (origin == LabelOrigin::kBeside) {
    labels = parts != nullptr ? parts->labels()->read_all() : read_labels(files.labels.name, rows);
    add_remarks(data, labels->source.notes, labels->source.warnings);
    settle_log_of_labels(data, *labels, options);
    data.unmatched_label_rows = match_rows(data, *labels, "label");
  }
  if (labels && labels->could_be_lists) {
    if (const auto lists = tag_lists_for(labels->names.get(), labels->file, options, data.notes))
      labels = lists->split(*labels);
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
  if (parts != nullptr && parts->weights() != nullptr) {
    weights = matched_weights(data, parts->weights()->read_all());
  } else if (!files.weights.name.empty()) {
    weights = matched_weights(data, read_labels(files.weights.name, {rows.count, rows.have_ids}));
  } else if (file.weights) {
    weights = as_weights(*file.weights);
  }
  hold_in_memory(data, std::move(features), std::move(labels), std::move(weights));
  if (auto scales = parts != nullptr ? parts->features().unit_scales({0, data.rows}) : nullptr) {
    Chunk share = data.source->read(0, Need::kAll);
    share.row_scales = std::move(scales);
    data.source = memory_source(std::move(share));
    data.nonzeros = parts->nonzeros();
  }
}

void leave_on_disk(DatasetInfo& data, const std::shared_ptr<const StoredParts>& parts,
                   LabelOrigin origin, const DataOptions& options) {
  data.rows = parts->rows();
  data.nonzeros = parts->nonzeros();
  for (const auto& [stored, noun] :
       {std::pair(parts->labels(), "label"), {parts->weights(), "weight"}}) {
    if (stored != nullptr) require_one_a_row(data, stored->read({0, 1}), stored->rows(), noun);
  }
  const bool features_are_labels = origin == LabelOrigin::kFeatures;
  std::shared_ptr<const TagLists> lists;
  if (const StoredLabels* labels = parts->labels()) {
    Labels first = labels->read({0, 1});
    add_remarks(data, first.source.notes, first.source.warnings);
    require_id_flag(data, first);
    if (auto found = tag_lists_for(labels->single_names(), labels->name(), options, data.notes))
      lists = std::make_shared<TagLists>(std::move(*found));
  }
  const auto read = [=, name = data.file](Range rows, Need need) {
    Chunk chunk;
    if (need >= Need::kAll || features_are_labels)
      chunk.features = std::make_shared<SparseMatrix>(parts->features().read(rows));
    if (need == Need::kUnitScales) chunk.row_scales = parts->features().unit_scales(rows);
    if (origin != LabelOrigin::kNone) {
      chunk.labels = std::make_shared<Labels>(
          features_are_labels ? without_lone_column(as_labels(name, chunk.features, rows.begin))
                              : parts->labels()->read(rows));
    }
    if (lists) chunk.labels = std::make_shared<Labels>(lists->split(*chunk.labels));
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

parsing::TableParts parts_of_table(const PartFiles& data) {
  std::vector<std::function<ByteSource()>> openers;
  std::ranges::transform(data.files, std::back_inserter(openers), reopenable);
  return {data.name, std::ssize(openers),
          [openers](Index part, const parsing::TableHints& hints, const parsing::TableUse& use) {
            open_table(openers[part](), hints, use);
          }};
}

/// With a `relay`, the source may have only a rank's share. It returns null if that turns out not
/// to suit the data.
std::shared_ptr<DatasetInfo> read_files(const DataFiles& files, DataOptions options,
                                        std::optional<parsing::TableParts> in_memory,
                                        PartRelay* relay) {
  ReadOptions read = read_options_for(files, options);
  std::optional<DataFormat> format =
      in_memory ? DataFormat::kTable : format_of(files.data, options);
  if (in_memory && !options.columns.user.empty()) format.reset();
  read.is_libsvm = format == DataFormat::kLibsvm;
  std::optional<parsing::TableReader> table;
  if (format == DataFormat::kVw) options.columns.format = format;
  if (format == DataFormat::kTable || format == DataFormat::kVw)
    table.emplace(in_memory ? std::move(*in_memory) : parts_of_table(files.data), options);
  const auto keys = std::make_shared<RowKeys>(files.data.name, options.memory_limit > 0);
  const PartReader read_part = [&](Index part, const ReadOptions& asked) {
    ReadOptions how = asked;
    how.pieces.take = [&](FileContents piece) {
      keys->take_from(piece);
      asked.pieces.take(std::move(piece));
    };
    FileContents last;
    if (table) {
      last = table->read(part, how.pieces);
    } else if (in_memory) {
      in_memory->open(part, {}, [&](parsing::TableSource& log) { last = read_log(log, how); });
    } else {
      last = relay != nullptr ? relay->read(part, how) : read_features(files.data.files[part], how);
    }
    keys->take_from(last);
    return last;
  };
  std::shared_ptr<StoredParts> parts;
  if (!in_memory && (options.memory_limit > 0 || !files.are_single())) {
    parts = std::make_shared<StoredParts>(files, read_part, read,
                                          table ? 0 : features_to_hash_into(options), options);
  }
  FileContents file = parts ? FileContents{} : read_part(0, read);

  auto info = std::make_shared<DatasetInfo>(DatasetInfo{files.data.name});
  if (table) describe_table(*info, *table);
  if (parts) {
    const FileContents& form = parts->features().form();
    parts->read_beside(files, {.have_ids = form.row_ids || info->carried_ids,
                               .wants_lists = wants_multilabel(options),
                               .log = form.log.encoding,
                               .wants_amounts = wants_amounts(options)});
    file = parts->take_features();
  }
  if (!table) describe_matrix(*info, file, options, read);
  info->format = file.format;
  info->keys = keys;
  info->columns = info->columns_read = file.matrix.columns;
  info->is_for_model = options.model.has_value();
  info->allows_unknown = options.allow_unknown;
  if (parts) parts->describe(info->notes, info->warnings);
  const LabelOrigin origin =
      origin_of_labels(read, parts ? parts->has_own_labels() : file.labels.has_value(),
                       file.is_dense, table.has_value());
  if (origin == LabelOrigin::kFeatures && info->encoding.hashing != Hashing::kNone) {
    refuse_file(info->file,
                "it is both data and labels, so its items must be both features and outputs, which "
                "hashing would part. Leave --hash-features out.");
  }
  parts && parts->is_streamed()
      ? leave_on_disk(*info, parts, origin, options)
      : gather_in_memory(*info, file, files, parts.get(), origin, options);
  scan_labels(*info, options.task, files.weights.name.empty() ? info->file : files.weights.name);
  if (relay != nullptr && relay->divides() && !suits_division(*info)) return nullptr;
  if (origin == LabelOrigin::kBeside && !table) check_for_swap(*info, file.is_dense);
  if (info->labels && !options.skips_target) {
    add_remarks(*info, {}, doubts_about_names(*info->labels));
    if (!options.model && info->warnings.empty()) info->warnings = doubts_about_counts(*info);
  }
  if (!options.columns.half_life.empty() && options.columns.half_life != "none" && !info->events)
    refuse_file(info->file, "--half-life is for a log, and this is none. Give --user and --item.");
  prefer_multilabel(*info, options);
  if (relay != nullptr) info->bytes_parsed = relay->bytes_parsed();
  for (const std::filesystem::path& part : files.data.files) {
    if (relay == nullptr || table) info->bytes_parsed += std::max<Index>(size_of_part(part), 0);
  }
  return info;
}

Dataset load_on_ranks(const Ranks& ranks, const DataFiles& files, const DataOptions& options) {
  ProcessGroup& group = ranks.group();
  const auto read_alone = [=] { return Dataset(read_files(files, options, {}, nullptr)); };
  if (!have_same_files(group, files, options)) return read_alone();
  bool is_share = false;
  const auto read = [&](bool divides) {
    PartRelay relay(group, files.data.files, options, divides);
    auto found = read_files(files, options, {}, files.data.files.size() > 1 ? &relay : nullptr);
    is_share = relay.divides();
    return found;
  };
  // A matrix's columns are hashed after they are relayed, and so change owners. LIBSVM's are not.
  const bool is_hashed_later =
      features_to_hash_into(options) > 0 && format_of(files.data, options) != DataFormat::kLibsvm;
  auto data = read(may_divide(options) && !is_hashed_later && !files.labels_are_data());
  if (!data) data = read(false);  // The rows turned out to be needed whole.
  const bool keeps_whole =
      !is_share && !(may_divide(options) && suits_division(*data) &&
                     pays_to_divide(options, data->rows, data->columns, data->nonzeros));
  if (!in_any_process(&group, keeps_whole)) divide(*data, ranks, options, is_share, read_alone);
  return Dataset(data);
}

}  // namespace

Dataset load_files(const DataFiles& files, const DataOptions& options,
                   std::optional<parsing::TableParts> in_memory) {
  return Dataset(read_files(files, options, std::move(in_memory), nullptr));
}

Dataset load_dataset(const std::filesystem::path& data, const std::filesystem::path& labels,
                     const DataOptions& options) {
  if (data.empty()) refuse("the name of the data is empty. Give a file.");
  const auto files = [&] {
    return DataFiles{PartFiles(data), PartFiles(labels), PartFiles(options.sample_weights)};
  };
  if (!options.ranks || options.ranks->size() == 1) return load_files(files(), options);
  Dataset loaded(nullptr);
  options.ranks->together([&] { loaded = load_on_ranks(*options.ranks, files(), options); });
  return loaded;
}

}  // namespace sparsetrain
