#include "dataset/reading_choice.hpp"

#include "base/errors.hpp"
#include "encoding/table_encoding.hpp"
#include "io/formats.hpp"

namespace sparsetrain {
namespace {

/// One that was given, of those that only a table takes. Empty if none was.
std::string_view table_flag(const ColumnOptions& columns) {
  const std::array<std::pair<std::string_view, bool>, 10> flags{
      {{"--target", !columns.target.empty()},
       {"--categorical", !columns.categorical.empty()},
       {"--numeric", !columns.numeric.empty()},
       {"--lists", !columns.lists.empty() && columns.user.empty()},
       {"--text", !columns.text.empty()},
       {"--ignore", !columns.ignore.empty()},
       {"--id", !columns.id.empty()},
       {"--weight", !columns.weight.empty()},
       {"--group", !columns.group.empty()},
       {"--min-count", columns.min_count != 0}}};
  const auto* const given =
      std::ranges::find(flags, true, &std::pair<std::string_view, bool>::second);
  return given == flags.end() ? "" : given->first;
}

void check_columns(const DataFiles& files, const DataOptions& options) {
  const ColumnOptions& columns = options.columns;
  if (columns.user.empty() != columns.item.empty())
    refuse("--user and --item go together. Give both.");
  if (columns.min_count < 0) refuse("--min-count must be 1 or more, not {}.", columns.min_count);
  if (columns.min_count > 0 && options.hash_features > 0)
    refuse("--min-count has no effect with --hash-features, which keeps no counts. Give one.");
  const std::string_view flag = table_flag(columns);
  const bool is_log = !columns.user.empty() || !columns.value.empty();
  if (is_log &&
      (!flag.empty() || columns.format == DataFormat::kTable || model_encoding(options).table)) {
    refuse("{} is for a table with a row for each example, and {} for a log. Give one kind.",
           flag.empty() ? "--format table, or this model," : flag,
           columns.user.empty() ? "--value" : "--user");
  }
  if (!flag.empty() && columns.format && columns.format != DataFormat::kTable &&
      columns.format != DataFormat::kVw) {
    refuse("{} is for a table, and not for --format {}. Leave one out.", flag,
           name_of(*columns.format, kDataFormatNames));
  }
  if (!columns.target.empty() && !files.labels.name.empty() && !files.labels_are_data())
    refuse("--target and --labels both name the labels. Give one.");
  if (!columns.weight.empty() && !files.weights.name.empty())
    refuse("--weight and --sample-weights both weigh the rows. Give one.");
}

/// Naming a log's columns asks for a recommender, as does retraining one whose columns were named.
bool implies_own_labels(const DataOptions& options) {
  const Encoding& model = model_encoding(options);
  if (options.skips_target || (options.model && (!options.learns_values || !model.shares_items())))
    return false;
  return !options.columns.user.empty() || options.columns.format == DataFormat::kLists ||
         !model.log.user.empty() || model.log.is_lists;
}

}  // namespace

const Encoding& model_encoding(const DataOptions& options) {
  static const Schema none;
  return encoding_of(options.model ? *options.model : none);
}

// Without hashing, the model's base is applied later: an index below it is no reason to refuse.
ReadOptions read_options_for(const DataFiles& files, const DataOptions& options) {
  check_columns(files, options);
  if (const int base = options.index_base.value_or(0); base != 0 && base != 1) {
    refuse("--index-base must be 0 or 1, not {}.", base);
  }
  if (options.hash_features < 0 || options.hash_features > kLargestDimension) {
    refuse("--hash-features must be 1 to {}, not {}.", kLargestDimension, options.hash_features);
  }
  if (options.memory_limit < 0) refuse("--memory-limit must not be negative.");
  const Encoding& model = model_encoding(options);
  ReadOptions read{.index_base = options.index_base,
                   .hash_features = options.hash_features,
                   .columns = options.columns,
                   .known = model.log,
                   .is_for_model = options.model.has_value(),
                   .data_name = files.data.name,
                   .labels_name = files.labels.name,
                   .is_own_labels = files.labels.name.empty() ? implies_own_labels(options)
                                                              : files.labels_are_data()};
  if (!options.model || (model.hashing == Hashing::kNone && !model.table)) return read;
  if (model.hashing == Hashing::kNone && options.hash_features != 0)
    refuse("the model's features are not hashed. Leave --hash-features out.");
  if (options.hash_features != 0 && options.hash_features != options.model->features) {
    refuse("the model has --hash-features {}, not {}. Leave the flag out.", options.model->features,
           options.hash_features);
  }
  if (!read.index_base) read.index_base = model.index_base;
  read.hash_features = options.model->features;
  return read;
}

// A small part of LIBSVM text may have labels alone, which would not show its format.
std::optional<DataFormat> format_of(const PartFiles& data, const DataOptions& options) {
  constexpr Index kLooks = 8;
  const ColumnOptions& columns = options.columns;
  if (columns.format) return columns.format;
  const Encoding& model = model_encoding(options);
  if (model.table) return model.table->is_vw ? DataFormat::kVw : DataFormat::kTable;
  if (!columns.user.empty() || !columns.value.empty()) return {};
  std::optional<DataFormat> shown;
  Index looks = 0;
  for (const std::filesystem::path& part : data.files) {
    if (std::error_code absent; std::filesystem::file_size(part, absent) == 0) continue;
    shown = sniff_format(part);
    if (shown || ++looks == kLooks) break;
  }
  if (!table_flag(columns).empty())
    return shown == DataFormat::kVw && columns.target.empty() ? shown : DataFormat::kTable;
  return shown == DataFormat::kTable && options.model ? std::nullopt : shown;
}

}  // namespace sparsetrain
