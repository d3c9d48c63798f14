#include "io/tables/table_source.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "sparsetrain/text.hpp"

namespace sparsetrain::parsing {
namespace {

std::string some_of(std::vector<std::string> names, std::size_t most) {
  const std::size_t all = names.size();
  names.resize(std::min(all, most));
  return fmt::format("{}{}", fmt::join(names, ", "),
                     all > most ? fmt::format(" and {} more", all - most) : "");
}

}  // namespace

void TableLayout::name_columns() {
  if (width > kMostColumns) {
    refuse_file(file,
                "it has {} columns, beyond the limit of {}. Save so wide a table as a matrix, with "
                "numpy.save or scipy.sparse.save_npz.",
                width, kMostColumns);
  }
  std::set<std::string> taken;
  names.clear();
  for (Index column = 0; column < width; ++column) {
    std::string name =
        header[column].empty() ? std::to_string(column + 1) : printable(header[column]);
    while (!taken.insert(name).second) name += fmt::format(".{}", column + 1);
    names.push_back(std::move(name));
  }
}

std::vector<Index> TableLayout::filled_columns() const {
  std::vector<Index> columns(width);
  std::iota(columns.begin(), columns.end(), 0);
  std::erase_if(columns, [&](Index column) {
    return header[column].empty() &&
           std::ranges::all_of(sample, [&](auto& record) { return record[column].empty(); });
  });
  return columns;
}

double TableLayout::share_of(Index column,
                             const std::function<bool(std::string_view)>& test) const {
  double filled = 0;
  double passed = 0;
  for (const SampleRecord& record : sample) {
    if (means_missing(record[column])) continue;
    ++filled;
    passed += test(record[column]) ? 1 : 0;
  }
  return passed / std::max(filled, 1.0);
}

Index TableLayout::distinct_in(Index column) const {
  std::set<std::string_view> cells;
  for (const SampleRecord& record : sample) cells.insert(record[column]);
  return std::ssize(cells);
}

std::optional<Index> TableLayout::find_name(std::string_view name) const {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(found - names.begin());
}

std::vector<Index> TableLayout::find(std::string_view flag, std::string_view columns) const {
  columns = trimmed(columns);
  const std::optional<Index> named = find_name(printable(columns));
  if (named && !header[*named].empty()) return {*named};
  const std::size_t dash = columns.find('-');
  const std::uint64_t first = whole_from(columns.substr(0, dash)).value_or(0);
  const std::uint64_t last =
      dash == std::string_view::npos ? first : whole_from(columns.substr(dash + 1)).value_or(0);
  if (first < 1 || first > last || std::cmp_greater(last, width)) {
    const auto alike = std::ranges::find(names, in_lower_case(columns),
                                         [](auto& name) { return in_lower_case(name); });
    refuse_file(
        file, "it has no column {} for {}. {}", shown_name(columns), flag,
        alike != names.end() ? fmt::format("Write it as {}.", shown_name(*alike))
        : has_header()
            ? fmt::format("Give a number from 1 to {}, or one of {}.", width, listed_names())
            : fmt::format("It was read with {}: give a number from 1 to {}, or --header.", dialect,
                          width));
  }
  std::vector<Index> found(last - first + 1);
  std::iota(found.begin(), found.end(), first - 1);
  return found;
}

Index TableLayout::find_one(std::string_view flag, std::string_view column) const {
  const std::vector<Index> found = find(flag, column);
  if (found.size() > 1) refuse("{} takes one column, not {}.", flag, shown_name(column));
  return found.front();
}

std::string TableLayout::argument_for(Index column) const {
  const std::string& name = names[column];
  const bool serves = name == header[column] && name.find_first_of(",\n") == std::string::npos &&
                      !name.starts_with('-');
  return serves ? shell_word(name) : std::to_string(column + 1);
}

std::string TableLayout::listed_names() const {
  std::vector<std::string> shown_names(names.size());
  std::ranges::transform(names, shown_names.begin(), shown_name);
  return some_of(std::move(shown_names), 30);
}

std::string TableLayout::reading(const std::vector<ColumnSummary>& fields) const {
  std::vector<std::pair<std::string, std::vector<std::string>>> by_role;
  for (const ColumnSummary& field : fields) {
    const std::string role =
        field.reason.empty() ? field.role : fmt::format("{} ({})", field.role, field.reason);
    auto found = std::ranges::find(by_role, role, [](auto& group) { return group.first; });
    if (found == by_role.end()) found = by_role.insert(found, {role, {}});
    found->second.push_back(shown_name(field.name));
  }
  std::string text = fmt::format("{} has {}{}{}", file, with_count(width, "column"),
                                 dialect.empty() ? "" : ", with ", dialect);
  for (const auto& [role, group] : by_role)
    text += fmt::format("\n  {}: {}", role, some_of(group, 100));
  return text;
}

float TableLayout::number_at(Index line, std::string_view column, std::string_view cell,
                             DecimalMarks& marks) const {
  const std::string_view text = marks.normalized(line, cell);
  const std::optional<float> number = real_from<float>(text);
  if (number && std::isfinite(*number)) return *number;
  if (is_word(cell, "true") || is_word(cell, "false")) return is_word(cell, "true") ? 1 : 0;
  refuse_at(line, "{} It is in column {}.", why_not_value(text), shown_name(column));
}

void TableLayout::check_length(Index line, Index column, std::string_view cell) const {
  if (std::ssize(cell) <= kLongestCell) return;
  refuse_at(line,
            "its cell in column {} is longer than {}, which is the limit. Shorten it, or give "
            "--ignore {}.",
            shown_name(names[column]), readable_bytes(kLongestCell), argument_for(column));
}

void Cells::clear(Index width) {
  columns.resize(width);
  for (std::vector<std::string_view>& column : columns) column.clear();
  lines.clear();
  kept_.release();
}

std::string_view Cells::keep(std::string_view text) {
  if (text.empty()) return "";
  char* const copy = static_cast<char*>(kept_.allocate(text.size(), 1));
  return {copy, std::ranges::copy(text, copy).out};
}

TableHints hints_from(const ColumnOptions& options) {
  TableHints hints{
      options.format,
      options.delimiter,
      options.header,
      {options.id, options.weight, options.group, options.time, options.user, options.item}};
  for (const auto* list : {&options.target, &options.categorical, &options.numeric, &options.lists,
                           &options.text, &options.ignore}) {
    hints.names.insert(hints.names.end(), list->begin(), list->end());
  }
  return hints;
}

}  // namespace sparsetrain::parsing
