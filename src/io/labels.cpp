#include "io/labels.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/errors.hpp"
#include "sparse/one_entry_rows.hpp"

namespace sparsetrain {
namespace {

constexpr Index kFewNumbers = 1000;

bool is_whole(long double number) { return number == std::floor(number); }

/// As class_name() spells it, if it is a number.
std::string as_class_number(std::string_view name) {
  const char* end = name.data() + name.size();
  long double number = NAN;
  const char* stop =
      std::from_chars(name.data() + (name.starts_with('+') ? 1 : 0), end, number).ptr;
  return stop == end && std::isfinite(number) ? class_name(number) : std::string(name);
}

template <class ColumnOf>
SparseMatrix ones_at(std::span<const long double> numbers, Index columns,
                     const ColumnOf& column_of) {
  return one_entry_a_row(std::ssize(numbers), columns, [&](Index row) {
    return std::isnan(numbers[row]) ? Entry{0, 0} : Entry{column_of(numbers[row]), 1};
  });
}

}  // namespace

std::string Labels::row_name(Index row) const {
  if (row_ids) return shown_name((*row_ids)[row]);
  return place_of_row ? place_of_row(row) : std::to_string(row);
}

std::string column_id(const IdList* ids, Index column) {
  return ids ? std::string((*ids)[column]) : std::to_string(column);
}

std::string missing_label_message(const Labels& labels) {
  const auto missing = std::ranges::find_if(labels.numbers, [](auto x) { return std::isnan(x); });
  if (missing == labels.numbers.end()) return "";
  const std::string row = labels.row_name(missing - labels.numbers.begin());
  return fmt::format("{}: {}. Give the row a label, or leave it out{}.", labels.file,
                     !labels.first_unlabelled.empty() ? labels.first_unlabelled + " has no label"
                     : labels.row_ids                 ? fmt::format("row {} has no label", row)
                                      : fmt::format("the label of row {} is nan", row),
                     labels.could_be_lists ? "; with --task multilabel a row may have none" : "");
}

std::optional<Labels> as_lists(const Labels& labels) {
  if (!labels.could_be_lists) return std::nullopt;
  const std::vector<long double> distinct = distinct_numbers(labels);
  const auto ids = labels.names || labels.row_ids ? std::make_shared<IdList>() : nullptr;
  if (!ids && !std::ranges::all_of(distinct, is_column_number)) return std::nullopt;
  std::vector<std::int32_t> columns(distinct.size());
  std::ranges::transform(distinct, columns.begin(), [&](long double number) {
    return ids ? ids->add(class_name(labels.names.get(), number))
               : static_cast<std::int32_t>(number);
  });
  SparseMatrix matrix =
      ones_at(labels.numbers, columns.empty() ? 1 : columns.back() + 1, [&](long double number) {
        return columns[std::ranges::lower_bound(distinct, number) - distinct.begin()];
      });
  return Labels{.file = labels.file,
                .matrix = std::make_shared<SparseMatrix>(std::move(matrix)),
                .saved_sparse = true,
                .states_width = false,
                .row_ids = labels.row_ids,
                .column_ids = columns.empty() ? nullptr : ids,
                .place_of_row = labels.place_of_row};
}

SparseMatrix lists_of_one(std::span<const long double> numbers, Index columns) {
  return ones_at(numbers, columns,
                 [](long double number) { return static_cast<std::int32_t>(number); });
}

ClassPositions::ClassPositions(const std::vector<std::string>& classes) {
  for (const bool as_numbers : {false, true}) {
    for (std::int32_t position = 0; position < std::ssize(classes); ++position) {
      const std::string& name = classes[position];
      names_.add(as_numbers ? as_class_number(name) : name);
      positions_.resize(names_.size(), position);
    }
  }
}

std::int32_t ClassPositions::find(std::string_view name) const {
  std::int32_t found = names_.find(name);
  if (found < 0) found = names_.find(as_class_number(name));
  return found < 0 ? found : positions_[found];
}

std::string class_name(const IdList* names, long double number) {
  return names ? std::string((*names)[static_cast<Index>(number)]) : class_name(number);
}

std::string class_name(long double number) {
  if (is_whole(number) && number >= -0x1p63L && number < 0x1p64L) {
    return number < 0 ? fmt::format("{}", static_cast<std::int64_t>(number))
                      : fmt::format("{}", static_cast<std::uint64_t>(number));
  }
  return fmt::format("{}", static_cast<double>(number));
}

std::vector<long double> distinct_numbers(const Labels& labels, Index limit) {
  std::vector<long double> found;
  for (const long double number : labels.numbers) {
    if (std::isnan(number)) continue;
    const auto place = std::ranges::lower_bound(found, number);
    if (place == found.end() || *place != number) found.insert(place, number);
    if (std::ssize(found) == std::min(limit, kFewNumbers)) break;
  }
  if (std::ssize(found) < kFewNumbers) return found;
  found.assign(labels.numbers.begin(), labels.numbers.end());
  std::erase_if(found, [](long double number) { return std::isnan(number); });
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

bool is_share(long double number) { return number >= 0 && number <= 1; }

bool is_column_number(long double number) {
  return number >= 0 && number < kLargestDimension && is_whole(number);
}

}  // namespace sparsetrain
