#include "serve/row_reader.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.hpp"
#include "encoding/event_weights.hpp"
#include "encoding/id_list.hpp"

namespace sparsetrain::serve {
namespace {

void scale_to_length_one(std::span<Entry> entries) {
  double squares = 0;
  for (const Entry entry : entries) squares += static_cast<double>(entry.value) * entry.value;
  if (squares == 0) return;
  const double scale = 1 / std::sqrt(squares);
  for (Entry& entry : entries) entry.value = static_cast<float>(entry.value * scale);
}

}  // namespace

Entry* sum_repeats(Entry* begin, Entry* end, bool keeps_zeros) {
  const auto before = [](Entry a, Entry b) { return a.index < b.index; };
  if (!std::is_sorted(begin, end, before)) std::sort(begin, end, before);
  Entry* kept = begin;
  for (const Entry* next = begin; next != end;) {
    const std::int32_t column = next->index;
    double sum = 0;
    for (; next != end && next->index == column; ++next) sum += next->value;
    if (sum != 0 || keeps_zeros) *kept++ = {column, static_cast<float>(sum)};
  }
  return kept;
}

RowReader::RowReader(const Network& network)
    : features_(network.features),
      encoding_(network.encoding),
      normalizes_(network.normalize_rows),
      log_counts_(network.log_counts) {}

inline std::int32_t RowReader::column_of(std::int32_t column) const {
  if (column < 0 || column >= features_) {
    refuse(
        "The row has column {}, but the model's features are 0 to {}. If that is an id, give it "
        "among the row's ids.",
        column, features_ - 1);
  }
  return column;
}

std::int32_t RowReader::column_of(std::uint64_t id) const {
  return column_of_id(encoding_, features_, id);
}

std::int32_t RowReader::column_of(std::string_view id) const {
  return column_of_id(encoding_, features_, id);
}

std::int32_t RowReader::column_of(const char* id) const {
  if (id == nullptr) refuse("One of the row's ids is a null pointer.");
  return column_of(std::string_view(id));
}

std::optional<double> RowReader::latest_time(std::span<const double> times,
                                             std::size_t features) const {
  if (times.empty() || encoding_.log.half_life == 0) return {};
  if (times.size() != features) {
    refuse("The row has {} times for {} features. Give one for each, or none.", times.size(),
           features);
  }
  if (!std::ranges::all_of(times, [](double time) { return std::isfinite(time); }))
    refuse("One of the row's times is not finite.");
  return std::ranges::max(times);
}

template <class Key>
RowEntries RowReader::read(std::span<const Key> keys, const SparseRow& row, bool merged,
                           Entry* room) const {
  const std::span<const float> values = row.values;
  const LogEncoding& log = encoding_.log;
  const std::optional<double> latest = latest_time(row.times, keys.size());
  if (!values.empty() && values.size() != keys.size()) {
    refuse("The row has {} values for {} features. Give one for each, or none.", values.size(),
           keys.size());
  }
  const Entry* const full = room + this->room();
  Entry* end = room;
  Index ignored = 0;
  const bool positive_only = log.positive_only;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const float value = values.empty() ? 1 : values[i];
    if (!std::isfinite(value))
      refuse("Value {} of the row is {}, but must be finite.", Index(i), float{value});
    const std::int32_t column = column_of(keys[i]);
    if (column == IdList::kUnknown) {
      ++ignored;
      continue;
    }
    if (end == full) end = sum_repeats(room, end, positive_only);
    const float decay = latest ? decay_after(*latest - row.times[i], log.half_life) : 1;
    *end++ = {column, (log.is_binary ? 1 : value) * decay};
  }
  if (merged || normalizes_ || positive_only || log.is_binary || log_counts_)
    end = sum_repeats(room, end, positive_only);
  for (Entry* entry = room; (positive_only || log.is_binary || log_counts_) && entry != end;
       ++entry) {
    if (positive_only) entry->value = std::max(entry->value, 0.0F);
    if (log.is_binary) entry->value = std::min(entry->value, 1.0F);
    if (log_counts_) entry->value = log_count(entry->value);
  }
  if (normalizes_) scale_to_length_one({room, end});
  return {{room, end}, ignored};
}

std::span<const Entry> RowReader::join(std::span<const Entry> shared, std::span<const Entry> own,
                                       Entry* room) const {
  Entry* end = room + own.size();
  for (const Entry entry : shared) {
    if (end == room + this->room()) end = sum_repeats(room, end);
    *end++ = entry;
  }
  const std::span entries(room, sum_repeats(room, end));
  for (Entry& entry : entries.first(log_counts_ ? entries.size() : 0))
    entry.value = log_count(entry.value);
  if (normalizes_) scale_to_length_one(entries);
  return entries;
}

RowEntries RowReader::read(const AnyRow& row, bool merged, Entry* room) const {
  if (row.encoded) {
    const std::span<Entry> entries(room, std::ranges::copy(*row.encoded, room).out);
    if (normalizes_) scale_to_length_one(entries);
    return {entries};
  }
  const std::array given{!row.columns.empty(), !row.ids.empty(), !row.numeric_ids.empty(),
                         !row.terminated_ids.empty()};
  if (std::ranges::count(given, true) > 1) {
    refuse("The row has more than one of columns, ids and numeric_ids. Give one.");
  }
  if (!row.ids.empty()) return read(row.ids, row, merged, room);
  if (!row.numeric_ids.empty()) return read(row.numeric_ids, row, merged, room);
  if (!row.terminated_ids.empty()) return read(row.terminated_ids, row, merged, room);
  return read(row.columns, row, merged, room);
}

}  // namespace sparsetrain::serve
