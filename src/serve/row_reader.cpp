#include "serve/row_reader.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.hpp"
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
      normalizes_(network.normalize_rows) {}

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

template <class Key>
RowEntries RowReader::read(std::span<const Key> keys, std::span<const float> values, bool merged,
                           Entry* room) const {
  if (!values.empty() && values.size() != keys.size()) {
    refuse("The row has {} values for {} features. Give one for each, or none.", values.size(),
           keys.size());
  }
  const Entry* const full = room + this->room();
  Entry* end = room;
  Index ignored = 0;
  const bool positive_only = encoding_.log.positive_only;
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
    *end++ = {column, value};
  }
  if (merged || normalizes_ || positive_only || encoding_.log.is_binary)
    end = sum_repeats(room, end, positive_only);
  for (Entry* entry = room; positive_only && entry != end; ++entry)
    entry->value = std::max(entry->value, 0.0F);
  for (Entry* entry = room; encoding_.log.is_binary && entry != end; ++entry) entry->value = 1;
  if (normalizes_) scale_to_length_one({room, end});
  return {{room, end}, ignored};
}

RowEntries RowReader::read(const AnyRow& row, bool merged, Entry* room) const {
  const std::array given{!row.columns.empty(), !row.ids.empty(), !row.numeric_ids.empty(),
                         !row.terminated_ids.empty()};
  if (std::ranges::count(given, true) > 1) {
    refuse("The row has more than one of columns, ids and numeric_ids. Give one.");
  }
  if (!row.ids.empty()) return read(row.ids, row.values, merged, room);
  if (!row.numeric_ids.empty()) return read(row.numeric_ids, row.values, merged, room);
  if (!row.terminated_ids.empty()) return read(row.terminated_ids, row.values, merged, room);
  return read(row.columns, row.values, merged, room);
}

}  // namespace sparsetrain::serve
