#include "io/tables/log_reader.hpp"

#include <algorithm>

#include "encoding/cells.hpp"
#include "io/formats/coordinates.hpp"
#include "io/formats/text_column.hpp"
#include "io/no_rows.hpp"
#include "io/tables/log_columns.hpp"
#include "io/tables/log_times.hpp"
#include "io/tables/records.hpp"
#include "io/tables/text_tables.hpp"

namespace sparsetrain::parsing {
namespace {

/// Matrix Market text that has lost its banner would pass for triplets with one entry too many.
void refuse_sizes_as_entry(const TableLayout& layout, Index entries) {
  const SampleRecord& top = layout.sample.front();
  if (layout.delimiter != kAnySpaces || layout.has_header() || entries < 5 ||
      whole_from(top[2]) != static_cast<std::uint64_t>(entries - 1)) {
    return;
  }
  for (const SampleRecord& record : layout.sample) {
    for (const Index i : {0, 1}) {
      if (!whole_from(record[i]) || whole_from(record[i]) > whole_from(top[i])) return;
    }
  }
  layout.refuse_at(
      top.line,
      "it seems to give the rows, columns and entries of a matrix. Put \"%%MatrixMarket "
      "matrix coordinate real general\" above it or, if it is an entry, \"row column value\".");
}

bool has_both_ids(const Cells& cells, Index row) {
  return !is_missing_id(cells.columns[0][row]) && !cells.columns[1][row].empty();
}

/// Gathers the lines of a log, as positions among its ids.
struct LogEntries {
  explicit LogEntries(const std::string& file)
      : users(file), items(file), values(file), times(file), passed(file) {}

  void add(std::string_view user, std::string_view item, float value, Index line) {
    users.add_id(user, line);
    items.add_id(item, line);
    if (value <= 0) passed.push_back(values.size());
    values.push_back(value);
  }

  /// Returns the matrices of all values, and of a 1 for each line whose value is 0 or less.
  FileContents finish(const std::string& file) {
    FileContents contents{.row_ids = users.take_ids(), .column_ids = items.take_ids()};
    const std::span rows(users.positions.data(), users.positions.size());
    std::int32_t greatest = -1;
    for (const std::int32_t row : rows) {
      contents.log.rows_ascend = contents.log.rows_ascend && row <= greatest + 1;
      greatest = std::max(greatest, row);
    }
    Coordinates ones(file);
    for (Index i = 0; i < passed.size(); ++i) {
      ones.add(rows[passed[i]], items.positions[passed[i]], 1);
      ++(values[passed[i]] == 0 ? contents.log.zeros : contents.log.negatives);
    }
    contents.log.entries = values.size();
    contents.events.resize(times.size());
    for (Index i = 0; i < times.size(); ++i)
      contents.events[i] = {rows[i], items.positions[i], values[i], times[i]};
    contents.passed = ones.finish(contents.row_ids->size(), contents.column_ids->size());
    contents.matrix =
        finish_coordinates(file, contents.row_ids->size(), contents.column_ids->size(),
                           users.positions.take(), items.positions.take(), values.take());
    return contents;
  }

  TextColumn users;
  TextColumn items;
  GrowingArray<float> values;
  GrowingArray<double> times;  ///< empty unless they are wanted
  GrowingArray<Index> passed;
};

struct alignas(128) ParsedValues {
  std::vector<float> values;
  std::vector<double> times;
  DecimalMarks marks;
};

}  // namespace

FileContents read_log(TableSource& source, const ReadOptions& options) {
  const TableLayout& layout = source.layout();
  const LogColumns columns = choose_log_columns(layout, options);
  std::vector<ParsedValues> parsed(source.threads());
  LogEntries entries(layout.file);
  Index without_id = 0;
  CellWork work{{columns.user, columns.item}};
  if (columns.value) work.columns.push_back(*columns.value);
  std::optional<LogTimes> clock;
  if (columns.time) {
    clock.emplace(layout, *columns.time);
    work.columns.push_back(*columns.time);
  }
  const std::string& half_life = options.columns.half_life;
  if (clock && half_life.empty() && options.known.half_life > 0)
    clock->require_as_in_training(options.known.has_dates);
  const double seconds = half_life.empty()              ? options.known.half_life
                         : clock && half_life != "none" ? clock->half_life(half_life)
                                                        : 0;
  work.parse = [&](const Cells& cells, Index thread) {
    auto& [values, times, marks] = parsed[thread];
    times.resize(clock ? cells.rows() : 0);
    for (Index row = 0; clock && row < cells.rows(); ++row) {
      if (has_both_ids(cells, row))
        times[row] = clock->at(cells.lines[row], cells.columns.back()[row]);
    }
    values.assign(cells.rows(), 1);
    for (Index row = 0; columns.value && row < cells.rows(); ++row) {
      if (has_both_ids(cells, row))
        values[row] = layout.number_at(cells.lines[row], layout.names[*columns.value],
                                       cells.columns[2][row], marks);
    }
  };
  work.merge = [&](const Cells& cells, Index thread, Index) {
    for (Index row = 0; row < cells.rows(); ++row) {
      const auto add = [&](std::string_view item) {
        entries.add(cells.columns[0][row], item, parsed[thread].values[row], cells.lines[row]);
        if (clock) entries.times.push_back(parsed[thread].times[row]);
      };
      if (!has_both_ids(cells, row)) {
        ++without_id;
      } else if (!columns.separator) {
        add(cells.columns[1][row]);
      } else {
        for (Elements items(cells.columns[1][row], *columns.separator);
             const auto item = items.next();) {
          if (!item->empty()) add(*item);
        }
      }
    }
  };
  source.read(work);
  DecimalMarks marks;
  for (const ParsedValues& some : parsed) marks.merge(some.marks);
  marks.require_certain(layout.file);
  if (entries.values.empty())
    refuse_no_rows(layout.file, "no line has both a user and an item. Check --user and --item.");
  refuse_sizes_as_entry(layout, entries.values.size());

  FileContents contents = entries.finish(layout.file);
  contents.format = layout.format;
  contents.reading = {columns.fields, {layout.reading(columns.fields)}, columns.warnings};
  contents.log.without_id = without_id;
  contents.log.has_values = columns.value.has_value();
  LogEncoding& encoding = contents.log.encoding;
  encoding.is_lists = layout.format.starts_with(kListsFormat);
  if (columns.are_named && !encoding.is_lists)
    encoding = {layout.names[columns.user], layout.names[columns.item]};
  if (columns.value && (!encoding.user.empty() || !options.columns.value.empty()))
    encoding.value = layout.names[*columns.value];
  encoding.is_binary =
      options.columns.value.empty() ? options.known.is_binary : options.columns.value == "none";
  encoding.half_life = seconds;
  encoding.has_dates = seconds > 0 && clock && clock->has_dates();
  if (seconds > 0 && columns.time) encoding.time = layout.names[*columns.time];
  return contents;
}

}  // namespace sparsetrain::parsing
