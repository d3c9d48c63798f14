#include "encoding/encoding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "encoding/table_encoding.hpp"

namespace sparsetrain {

bool Landmarks::are_possible(Index feature_count) const {
  const auto all_within = [](const std::vector<Index>& values, Index least, Index most) {
    return std::ranges::all_of(values, [=](Index x) { return x >= least && x <= most; });
  };
  return rows > 0 && features.size() == counts.size() && all_within(features, -1, feature_count) &&
         all_within(counts, 0, rows);
}

const std::shared_ptr<const IdList>& output_names_of(const Encoding& encoding, Index outputs) {
  const bool has_headings =
      encoding.label_names && outputs > 1 && encoding.label_names->size() == outputs;
  return has_headings && !encoding.output_ids ? encoding.label_names : encoding.output_ids;
}

bool classes_are_headings(const Encoding& encoding, const std::vector<std::string>& classes) {
  return classes.size() > 1 && encoding.label_names &&
         encoding.label_names->size() == std::ssize(classes);
}

const Encoding& encoding_of(const Schema& schema) {
  static const Encoding plain;
  return schema.encoding ? *schema.encoding : plain;
}

std::int32_t column_of_id(const Encoding& encoding, Index features, std::uint64_t id) {
  if (encoding.feature_ids) {
    const fmt::format_int digits(id);
    return encoding.feature_ids->find({digits.data(), digits.size()});
  }
  const std::uint64_t base = encoding.index_base.value_or(0);
  if (id < base) return IdList::kUnknown;
  if (encoding.hashing != Hashing::kNone) return hashed_column(id - base, features);
  return std::cmp_less(id - base, features) ? static_cast<std::int32_t>(id - base)
                                            : IdList::kUnknown;
}

std::int32_t column_of_id(const Encoding& encoding, Index features, std::string_view id) {
  if (encoding.feature_ids) return encoding.feature_ids->find(id);
  if (!encoding.hashes_spellings) id = plain_id(id);
  if (const auto number = whole_number_of(id)) return column_of_id(encoding, features, *number);
  return encoding.hashing == Hashing::kIds ? hashed_column(id, features) : IdList::kUnknown;
}

bool names_items_alike(const Encoding& encoding, const std::vector<std::string>& classes) {
  if (!encoding.feature_ids || classes.empty()) return encoding.shares_items();
  if (encoding.feature_ids->size() != std::ssize(classes)) return false;
  Index item = 0;
  return std::ranges::all_of(
      classes, [&](const std::string& name) { return name == (*encoding.feature_ids)[item++]; });
}

std::vector<ColumnSummary> Schema::fields() const {
  const Encoding& known = encoding_of(*this);
  std::vector<ColumnSummary> fields{{known.log.user, "user"},
                                    {known.log.item, "item"},
                                    {known.log.value, "value"},
                                    {known.log.time, "time"}};
  if (const auto& table = known.table) {
    for (const TableColumn& column : table->columns)
      fields.push_back({column.name, std::string(name_of(column.kind, kColumnKindNames))});
    fields.push_back({table->id, "id"});
  }
  for (Index i = 0; known.label_names && i < known.label_names->size(); ++i)
    fields.push_back({std::string((*known.label_names)[i]), "target"});
  std::erase_if(fields, [](const ColumnSummary& field) { return field.name.empty(); });
  return fields;
}

std::string Schema::output_name(Index output) const {
  if (!classes.empty()) return classes.at(task == Task::kBinary ? 1 : output);
  const IdList* ids = output_names_of(encoding_of(*this), label_columns).get();
  return ids != nullptr && output >= 0 && output < ids->size() ? std::string((*ids)[output])
                                                               : std::to_string(output);
}

}  // namespace sparsetrain
