#include "io/tables/log_columns.hpp"

#include <algorithm>

#include "encoding/cells.hpp"
#include "io/tables/headings.hpp"
#include "io/tables/log_times.hpp"
#include "io/tables/records.hpp"
#include "io/tables/text_tables.hpp"
#include "io/tag_lists.hpp"
#include "sparsetrain/text.hpp"

namespace sparsetrain::parsing {
namespace {

using Columns = std::vector<Index>;

bool holds_times(const TableLayout& layout, Index column) {
  return ends_in_word(layout.header[column], "time timestamp date datetime ts at") ||
         layout.share_of(column, looks_like_date) == 1 ||
         layout.share_of(column, looks_like_unix_time) == 1;
}

bool is_fraction(std::string_view cell) {
  const std::optional<double> number = real_from<double>(cell);
  return number ? *number != std::floor(*number) : is_numeral(cell);
}

bool is_flag(std::string_view cell) {
  cell = trimmed(cell);
  return is_word(cell, "true") || is_word(cell, "false") || cell == "0" || cell == "1" ||
         cell == "-1" || cell == "+1";
}

bool holds_numbers(const TableLayout& layout, Index column) {
  return layout.share_of(column, is_numeral) >= 0.5;
}

bool holds_classes(const TableLayout& layout, Index column) {
  constexpr Index kFewestRecords = 10;
  return std::ssize(layout.sample) >= kFewestRecords && layout.distinct_in(column) == 2 &&
         layout.share_of(column, is_flag) == 1;
}

std::optional<Index> first_such(const Columns& columns, const std::function<bool(Index)>& test) {
  const auto found = std::ranges::find_if(columns, test);
  return found == columns.end() ? std::nullopt : std::optional(*found);
}

std::optional<Index> named_value(const TableLayout& layout, const Columns& columns) {
  return first_such(columns,
                    [&](Index column) { return ends_in_word(layout.header[column], kValueWords); });
}

/// Those that could be a value.
Columns other_columns(const TableLayout& layout, Index user, Index item) {
  Columns others = columns_after_indexes(layout);
  std::erase_if(others, [&](Index column) {
    return column == user || column == item ||
           (holds_times(layout, column) && !named_value(layout, {column}));
  });
  return others;
}

bool looks_like_lists(const TableLayout& layout) {
  return !layout.has_header() && layout.delimiter == kAnySpaces &&
         std::ranges::any_of(layout.sample, [](auto& record) { return record.size() > 3; }) &&
         std::ranges::all_of(layout.sample, [](auto& record) {
           return std::ranges::all_of(record.fields,
                                      [](auto& field) { return whole_from(field).has_value(); });
         });
}

std::string why_not_ids(const TableLayout& layout, Index column) {
  const std::string_view heading = layout.header[column];
  const std::string name = shown_name(layout.names[column]);
  if (layout.share_of(column, looks_like_date) == 1)
    return fmt::format("column {} holds times", name);
  if (is_id_heading(heading)) return "";
  if (names_labels(heading) || holds_classes(layout, column))
    return fmt::format("column {} holds labels", name);
  if (holds_times(layout, column) && layout.has_header())
    return fmt::format("column {} holds times", name);
  if (layout.share_of(column, is_numeral) == 1 && layout.share_of(column, is_fraction) > 0)
    return fmt::format("column {} holds fractions", name);
  return "";
}

std::string why_not_log_with_header(const TableLayout& layout, const Columns& columns) {
  const Columns others = other_columns(layout, columns[0], columns[1]);
  const bool has_value = named_value(layout, others).has_value();
  const bool rows_repeat = layout.distinct_in(columns[0]) < std::ssize(layout.sample);
  if (others.size() == 1 && ends_in_word(layout.header[others[0]], "value rating count")) return "";
  if (!is_id_heading(layout.header[columns[0]]))
    return fmt::format("{} is no heading of ids", shown_name(layout.names[columns[0]]));
  if (!is_id_heading(layout.header[columns[1]]) &&
      (!rows_repeat || others.size() > 1 || (!others.empty() && !has_value) ||
       named_value(layout, {columns[1]}))) {
    return fmt::format("{} is no heading of ids", shown_name(layout.names[columns[1]]));
  }
  const bool could_be_table = others.size() > 2 || (others.size() == 2 && !rows_repeat);
  return could_be_table && !has_value ? fmt::format("it has {} columns", columns.size()) : "";
}

std::string why_not_log_by_position(const TableLayout& layout, const Columns& columns) {
  const auto is_ragged = [&](const SampleRecord& record) { return record.size() != layout.width; };
  if (looks_like_lists(layout) &&
      4 * std::ranges::count_if(layout.sample, is_ragged) >= std::ssize(layout.sample))
    return "its lines differ in length";
  if (columns.size() > 4 ||
      (columns.size() == 4 && layout.delimiter != kTwoColons && !holds_times(layout, columns[3]) &&
       !holds_times(layout, columns[2]))) {
    return fmt::format("it has {} columns", columns.size());
  }
  if (columns.size() == 2) return "";
  if (!holds_numbers(layout, columns[2]) && !holds_times(layout, columns[2]))
    return fmt::format("column {} holds no numbers", columns[2] + 1);
  const bool only_flags = std::ranges::all_of(
      columns, [&](Index column) { return layout.share_of(column, is_flag) == 1; });
  return only_flags && layout.sample.size() > 2 ? "its columns hold only 0 and 1" : "";
}

bool could_be_labels(const TableLayout& layout, const Columns& columns) {
  const auto are_all = [&](auto test) {
    return std::all_of(columns.begin() + 1, columns.end(),
                       [&](Index column) { return layout.share_of(column, test) == 1; });
  };
  const auto has_fractions = [&](Index column) { return layout.share_of(column, is_fraction) > 0; };
  return columns.size() == 2 || are_all(is_flag) ||
         (are_all(is_numeral) && first_such(columns, has_fractions));
}

struct Advice {
  std::string log;    ///< the flags that read it as a log
  std::string table;  ///< and as a table
  bool is_log;
};

Advice advice_for(const TableLayout& layout, const Columns& columns, const ReadOptions& options) {
  const auto headed = [&](std::string_view words) {
    return first_such(columns,
                      [&](Index column) { return has_word(layout.header[column], words); });
  };
  const auto could_be_ids = [&](Index column) { return why_not_ids(layout, column).empty(); };
  const Index user =
      headed(kUserWords).value_or(first_such(columns, could_be_ids).value_or(columns[0]));
  Columns rest = columns;
  std::erase(rest, user);
  const std::optional<Index> named_item =
      first_such(rest, [&](Index column) { return has_word(layout.header[column], kItemWords); });
  const Index item = named_item.value_or(first_such(rest, could_be_ids).value_or(rest[0]));
  std::erase(rest, item);
  Advice advice{
      fmt::format("--user {} --item {}", layout.argument_for(user), layout.argument_for(item))};
  if (const auto value = named_value(layout, rest))
    advice.log += " --value " + layout.argument_for(*value);
  if (looks_like_lists(layout)) advice.log = "--format lists";

  std::optional<Index> target =
      first_such(columns, [&](Index column) { return names_labels(layout.header[column]); });
  const bool could_be_log = looks_like_lists(layout) ? !holds_classes(layout, columns[0])
                                                     : headed(kUserWords) && named_item;
  const bool starts_with_labels = holds_classes(layout, columns[0]) && !could_be_log;
  advice.is_log = options.is_for_model ||
                  (options.is_own_labels ? !starts_with_labels
                                         : options.labels_name.empty() && could_be_log && !target);
  // Among many columns, a guess at a user and an item would only mislead.
  if (!advice.is_log && !could_be_log && !looks_like_lists(layout) && columns.size() > 4)
    advice.log = "--user and --item";
  if (!target)
    target = first_such(columns, [&](Index column) { return holds_classes(layout, column); });
  advice.table = "--target " + layout.argument_for(target.value_or(columns.back()));
  if (!options.labels_name.empty() && !options.is_own_labels) {
    const bool starts_with_ids =
        is_id_heading(layout.header[columns[0]]) ||
        (layout.share_of(columns[0], is_numeral) == 0 &&
         10 * layout.distinct_in(columns[0]) > 9 * std::ssize(layout.sample));
    advice.table = starts_with_ids ? "--id " + layout.argument_for(columns[0]) : "--format table";
  }
  return advice;
}

[[noreturn]] void refuse_with_command(const TableLayout& layout, const Columns& columns,
                                      const ReadOptions& options, const std::string& reason) {
  const auto [log, table, is_log] = advice_for(layout, columns, options);
  const std::string_view what =
      log == "--format lists" ? "lists of \"user item item ...\"" : "a log of users and items";
  const bool has_labels = !options.labels_name.empty() && !options.is_own_labels;
  const std::string command =
      fmt::format("sparsetrain --data {}{}",
                  shell_word(options.data_name.empty() ? layout.file : options.data_name),
                  has_labels ? " --labels " + shell_word(options.labels_name) : "");
  const std::string message = fmt::format(
      "{}: no flag says how to read its columns, which are {}. They are not plainly lines of "
      "row,column,value: {}.{} {}",
      layout.file, layout.listed_names(), reason,
      could_be_labels(layout, columns) ? options.swap_hint() : "",
      options.is_for_model
          ? fmt::format("The model was not trained on a table. For {}, add: {}", what, log)
      : is_log ? fmt::format("For a table with a column to predict, give {}. For {}, run: {} {}",
                             table, what, command, log)
               : fmt::format("For {}, give {}. For a table with a row for each example, run: {} {}",
                             what, log, command, table));
  if (could_be_labels(layout, columns)) throw NotFeatures(message);
  throw InputError(message);
}

/// Flags must name columns. A model's names serve only where the file has them.
bool find_named(const TableLayout& layout, const ReadOptions& options, LogColumns& log) {
  const ColumnOptions& given = options.columns;
  if (!given.user.empty()) {
    log.user = layout.find_one("--user", given.user);
    log.item = layout.find_one("--item", given.item);
    if (log.user == log.item) refuse("--user and --item name the same column. Name two.");
    return true;
  }
  const std::optional<Index> user = layout.find_name(options.known.user);
  const std::optional<Index> item = layout.find_name(options.known.item);
  if (user && item) std::tie(log.user, log.item) = std::pair(*user, *item);
  return user && item;
}

std::optional<Index> find_value(const TableLayout& layout, const ReadOptions& options,
                                const LogColumns& log) {
  const std::string& given = options.columns.value;
  if (given == "none" || (given.empty() && options.known.is_binary)) return {};
  if (!given.empty()) return layout.find_one("--value", given);
  if (const std::optional<Index> known = layout.find_name(options.known.value)) return known;
  Columns others = other_columns(layout, log.user, log.item);
  if (!options.columns.time.empty())
    std::erase(others, layout.find_one("--time", options.columns.time));
  if (const std::optional<Index> named = named_value(layout, others)) return named;
  if (others.empty() ||
      (log.are_named && others.size() > 1 && options.columns.format != DataFormat::kTriplets) ||
      is_id_heading(layout.header[others[0]]))
    return {};
  return holds_numbers(layout, others[0]) ? std::optional(others[0]) : std::nullopt;
}

/// Times are read only where something needs them.
std::optional<Index> find_time(const TableLayout& layout, const ReadOptions& options,
                               const LogColumns& log) {
  const ColumnOptions& given = options.columns;
  if (!given.time.empty()) return layout.find_one("--time", given.time);
  const bool decays =
      given.half_life.empty() ? options.known.half_life > 0 : given.half_life != "none";
  if (!decays && !given.keeps_times) return {};
  if (const std::optional<Index> known = layout.find_name(options.known.time)) return known;
  Columns times = layout.filled_columns();
  std::erase_if(times, [&](Index column) {
    return column == log.user || column == log.item || column == log.value ||
           !holds_times(layout, column);
  });
  if (times.size() == 1) return times.front();
  refuse_file(
      layout.file, "{} needs the time of each line. Name its column with --time: one of {}.{}",
      !decays                   ? "--split time"
      : given.half_life.empty() ? "the model's half-life"
                                : "--half-life",
      layout.listed_names(), decays && given.half_life.empty() ? " Or give --half-life none." : "");
}

std::optional<char> find_separator(const TableLayout& layout, const ColumnOptions& given,
                                   Index item) {
  if (layout.format.starts_with(kListsFormat)) return layout.delimiter;
  IdList cells;
  for (const SampleRecord& record : layout.sample) cells.add(record[item]);
  const auto is_item = [&](const std::string& column) {
    return layout.find_one("--lists", column) == item;
  };
  return list_separator(
      cells, std::ranges::any_of(given.lists, is_item) ? Lists::kCertain : Lists::kIfPlain);
}

void describe_roles(const TableLayout& layout, const ReadOptions& options, LogColumns& log) {
  for (const Index column : layout.filled_columns()) {
    const bool is_time = log.time ? column == log.time : holds_times(layout, column);
    const char* role = column == log.user    ? "user"
                       : column == log.item  ? "item"
                       : column == log.value ? "value"
                       : is_time             ? "time"
                                             : "ignored";
    log.fields.push_back(
        {layout.names[column], role, column == log.item && log.separator ? "lists of them" : ""});
    if (!layout.has_header() && !log.value && column == 2 && role == std::string_view("time") &&
        !log.time && options.columns.value.empty() && !options.is_for_model &&
        holds_numbers(layout, column)) {
      log.warnings.push_back(
          fmt::format("Column 3 of {} looks like Unix times, so each line counts as 1. Give "
                      "--value 3 if they are values, and otherwise --time 3 or --value none.",
                      layout.file));
    }
  }
}

}  // namespace

std::vector<Index> columns_after_indexes(const TableLayout& layout) {
  Columns columns = layout.filled_columns();
  while (layout.has_header() && columns.size() > 2) {
    const std::string_view first = layout.header[columns[0]];
    const std::string_view third = layout.header[columns[2]];
    const bool id_follows = is_id_heading(layout.header[columns[1]]);
    const bool is_index =
        is_index_heading(first)
            ? columns.size() > 3 ||
                  (id_follows && (is_id_heading(third) || ends_in_word(third, kLabelWords)))
            : id_follows && is_id_heading(third) &&
                  (is_word(first, "id") || is_word(first, "index"));
    if (!is_index) break;
    columns.erase(columns.begin());
  }
  return columns;
}

std::string why_not_log(const TableLayout& layout) {
  const Columns columns = columns_after_indexes(layout);
  if (columns.size() < 2) return "it has a single column";
  for (const Index column : {columns[0], columns[1]}) {
    if (std::string reason = why_not_ids(layout, column); !reason.empty()) return reason;
  }
  return layout.has_header() ? why_not_log_with_header(layout, columns)
                             : why_not_log_by_position(layout, columns);
}

LogColumns choose_log_columns(const TableLayout& layout, const ReadOptions& options) {
  LogColumns log;
  log.are_named = find_named(layout, options, log);
  if (!log.are_named) {
    const Columns columns = columns_after_indexes(layout);
    if (columns.size() < 2) {
      throw NotFeatures(
          fmt::format("{}: it has a single column, as labels do, starting with {}. If it has more, "
                      "give --delimiter.{}",
                      layout.file, shown(layout.sample.front()[0]), options.swap_hint()));
    }
    const bool is_stated =
        options.columns.format == DataFormat::kTriplets || layout.format.starts_with(kListsFormat);
    if (const std::string reason = is_stated ? "" : why_not_log(layout); !reason.empty())
      refuse_with_command(layout, columns, options, reason);
    const bool item_is_first = !is_stated && has_word(layout.header[columns[1]], kUserWords) &&
                               !has_word(layout.header[columns[0]], kUserWords);
    log.user = columns[item_is_first ? 1 : 0];
    log.item = columns[item_is_first ? 0 : 1];
    log.are_named = is_stated;
  }
  log.value = find_value(layout, options, log);
  log.time = find_time(layout, options, log);
  log.separator = find_separator(layout, options.columns, log.item);
  describe_roles(layout, options, log);
  return log;
}

}  // namespace sparsetrain::parsing
