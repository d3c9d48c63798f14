#include "dataset/log_values.hpp"

#include <fmt/ranges.h>

#include "base/errors.hpp"
#include "dataset/log_events.hpp"
#include "dataset/reading_choice.hpp"
#include "sparse/entry_sets.hpp"

namespace sparsetrain {
namespace {

/// They are not skipped, as a missing user is, since a word may be "null".
void warn_of_missing_items(DatasetInfo& data, const IdList& items) {
  std::vector<std::string_view> found;
  std::ranges::copy_if(kMissingIds, std::back_inserter(found),
                       [&](std::string_view id) { return items.find(id) >= 0; });
  if (found.empty()) return;
  data.warnings.push_back(
      fmt::format("{} has {} among its column ids, which count{} like any other. If that stands "
                  "for a missing id, leave those lines out.",
                  data.file, fmt::join(found, ", "), found.size() == 1 ? "s" : ""));
}

void describe_lines(DatasetInfo& data, const LogFacts& log, Index pairs,
                    const LogEncoding& encoding) {
  const auto note = [&](Index count, std::string_view what) {
    if (count > 0)
      data.notes.push_back(
          fmt::format("{} has {} {}.", data.file, with_count(count, "line"), what));
  };
  note(log.entries - pairs,
       encoding.is_binary
           ? "with a repeated pair, which counts once"
           : "with a repeated pair, which was summed; --value none makes every pair 1");
  note(log.zeros,
       "of value 0, whose items count as seen and no more; --value none makes every pair 1");
  note(log.negatives, encoding.positive_only
                          ? "of negative value. Where a pair's sum is negative, its item counts as "
                            "seen and no more; --value none makes every pair 1"
                          : "of negative value");
  if (log.without_id == 0) return;
  data.warnings.push_back(
      fmt::format("Skipped {} of {} with no user or no item: an empty id, or a user such as NULL.",
                  with_count(log.without_id, "line"), data.file));
}

void settle_times(DatasetInfo& data, FileContents& file, bool is_own_labels) {
  if (const Index missing = fill_missing_times(data.file, file.events); missing > 0) {
    data.notes.push_back(fmt::format("{} has {} with no time, which count as the earliest.",
                                     data.file, with_count(missing, "line")));
  }
  if (data.encoding.log.half_life > 0) {
    Histories decayed = histories_of(data.file, file.events, file.matrix.rows, file.matrix.columns,
                                     data.encoding.log);
    file.matrix = std::move(decayed.matrix);
    if (is_own_labels) data.recency = row_values(std::move(decayed.recency));
  }
  data.events = std::make_shared<std::vector<Event>>(std::move(file.events));
}

}  // namespace

void settle_log(DatasetInfo& data, FileContents& file, const DataOptions& options,
                bool is_own_labels) {
  const LogFacts& log = file.log;
  LogEncoding& encoding = data.encoding.log = log.encoding;
  const bool is_named = !encoding.user.empty() || encoding.is_lists;
  const bool ranks_items = is_own_labels && !wants_amounts(options);
  encoding.positive_only =
      model_encoding(options).log.positive_only || (ranks_items && (is_named || log.negatives > 0));
  const bool has_passed = file.passed.nonzeros() > 0;
  describe_lines(
      data, log,
      has_passed ? either_of(file.matrix, file.passed).nonzeros() : file.matrix.nonzeros(),
      encoding);
  warn_of_missing_items(data, *file.column_ids);
  if (encoding.is_binary) std::ranges::fill(file.matrix.values, 1.0F);
  if (encoding.positive_only && log.negatives > 0) drop_negatives(file.matrix);
  if (encoding.half_life > 0 && is_own_labels && !ranks_items)
    refuse("--half-life would change the ratings that a regression is to predict. Leave it out.");
  if (!file.events.empty()) settle_times(data, file, is_own_labels);
  if (has_passed && !encoding.is_binary && is_own_labels && !ranks_items)
    state_zeros(file.matrix, file.passed);
  if (has_passed) data.passed = std::make_shared<SparseMatrix>(std::move(file.passed));
  data.passed_ids = file.column_ids;
  data.rows_ascend = log.rows_ascend || options.columns.format == DataFormat::kTriplets;
  data.encoding.source.prefers_multinomial =
      ranks_items && (is_named || !std::ranges::all_of(file.matrix.values, is_share));
}

void settle_log_of_labels(DatasetInfo& data, Labels& labels, const DataOptions& options) {
  if (!labels.source.is_log || wants_amounts(options) ||
      std::ranges::none_of(labels.matrix->values, [](float value) { return value < 0; }))
    return;
  auto kept = std::make_shared<SparseMatrix>(copy_of(*labels.matrix));
  data.notes.push_back(fmt::format(
      "Left out {} of {} with a negative value; --task regression takes them as amounts.",
      with_count(drop_negatives(*kept), "label"), labels.file));
  labels.matrix = std::move(kept);
}

}  // namespace sparsetrain
