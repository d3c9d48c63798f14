#include <algorithm>
#include <vector>

#include "encoding/cells.hpp"
#include "io/formats/coordinates.hpp"
#include "io/formats/text_column.hpp"
#include "io/label_files.hpp"
#include "io/no_rows.hpp"
#include "io/tables/headings.hpp"
#include "io/tables/log_columns.hpp"
#include "io/tables/log_reader.hpp"
#include "io/tables/text_tables.hpp"
#include "sparse/entry_sets.hpp"

namespace sparsetrain::parsing {
namespace {

/// How many lines at the top of a single column are a title or a header.
Index count_headings(const TextColumn& column, std::optional<Index> rows) {
  constexpr Index kMost = 5;
  const Index lines = column.positions.size();
  // Texts are numbered as they first occur, so those that head the file and never recur are the
  // first few of both.
  Index unique = std::min(kMost, lines - 1);
  for (Index i = 0; i < lines; ++i) {
    if (column.positions[i] != i) unique = std::min<Index>(unique, column.positions[i]);
  }
  Index words = 0;
  const auto is_amount = [&](Index i) {
    const std::string_view text = column.distinct[i];
    return is_numeral(text) || real_from<double>(text) || means_missing(text) ||
           is_dressed_number(text);
  };
  while (words < unique && !is_amount(words)) ++words;

  for (Index i = 0; i < words; ++i) {
    const bool may_be_class = rows == lines && (i > 0 || column.distinct[i].size() == 1);
    if (ends_in_word(column.distinct[i], kLabelWords) && !may_be_class) return i + 1;
  }
  Index amounts = 0;
  bool has_numbers = false;
  for (Index i = words; i < column.distinct.size(); ++i) {
    amounts += is_amount(i) ? 1 : 0;
    has_numbers = has_numbers || is_numeral(column.distinct[i]);
  }
  if (has_numbers && words + amounts == column.distinct.size()) return words;
  return words > 0 && rows == lines - 1 ? 1 : 0;
}

void require_label_count(const std::string& file, Index count) {
  if (count <= kLargestDimension) return;
  refuse_file(file, "it has {} rows, beyond the limit of {}. Use fewer.", count, kLargestDimension);
}

/// Calls `add(cells, row)` for each row of these columns, in order.
void for_each_row(TableSource& source, std::vector<Index> columns,
                  const std::function<void(const Cells&, Index)>& add) {
  const auto merge = [&](const Cells& cells, Index, Index) {
    for (Index row = 0; row < cells.rows(); ++row) add(cells, row);
  };
  source.read({.columns = std::move(columns), .merge = merge});
}

void add_row_id(const TableLayout& table, const Cells& cells, Index row, TextColumn& ids) {
  if (cells.columns[0][row].empty())
    table.refuse_at(cells.lines[row], "it has no id. Fill it in, or remove the line.");
  ids.add_id(cells.columns[0][row], cells.lines[row]);
}

Labels read_label_column(TableSource& source, Index place, const LabelledRows& rows) {
  const TableLayout& table = source.layout();
  TextColumn column(table.file);
  column.record_noun = table.record_noun;
  for_each_row(source, {place}, [&](const Cells& cells, Index row) {
    column.add(cells.columns[0][row], cells.lines[row]);
  });
  const Index lines = column.positions.size();
  if (table.has_header()) return single_labels(column, {.allows_lists = rows.wants_lists});
  if (lines == 1 && rows.count != 1 &&
      (rows.count == 0 || ends_in_word(column.distinct[0], kLabelWords))) {
    refuse_no_rows(table.file, "it has no data below its header. Save it again.");
  }
  if (lines < 2 || rows.count != lines - 1 || column.distinct[0] != "0") {
    return single_labels(
        column, {.headings = count_headings(column, rows.count), .allows_lists = rows.wants_lists});
  }
  TextColumn rest(table.file);
  for (Index i = 1; i < lines; ++i)
    rest.add(column.distinct[column.positions[i]], column.first_lines[column.positions[i]]);
  Labels labels = single_labels(rest, {.allows_lists = rows.wants_lists});
  labels.source.warnings.push_back(
      fmt::format("{} has a line more than the data has rows, so its line 1, 0, was taken for the "
                  "header that pandas writes. If it is a label, the two do not match.",
                  table.file));
  return labels;
}

/// Whether `text(i)` counts up from 0 or 1, as a spreadsheet or a data frame numbers its rows.
template <class Text>
bool counts_up(Index count, const Text& text) {
  const std::uint64_t start = whole_from(text(0)).value_or(2);
  for (Index i = 0; i < count; ++i) {
    if (start > 1 || whole_from(text(i)) != start + i) return false;
  }
  return true;
}

bool starts_with_ids(const TableLayout& table, Index first) {
  const std::string_view heading = table.header[first];
  const Index records = std::ssize(table.sample);
  if (table.has_header() && is_index_heading(heading)) return true;
  if (is_id_heading(heading) && !ends_in_word(heading, kLabelWords)) return true;
  const auto is_amount = [](std::string_view cell) {
    return is_numeral(cell) || is_word(cell, "true") || is_word(cell, "false");
  };
  return table.share_of(first, is_amount) < 0.5 ||
         (records > 2 && counts_up(records, [&](Index i) { return table.sample[i][first]; }));
}

/// Whether a column only numbers rows that are known by their positions.
bool ids_are_positions(const TableLayout& table, Index column, const TextColumn& ids,
                       const LabelledRows& rows) {
  if (rows.have_ids || ids.distinct.size() != ids.positions.size()) return false;
  if (table.has_header() && table.header[column].empty() && table.share_of(column, is_numeral) == 1)
    return true;
  return counts_up(ids.distinct.size(), [&](Index i) { return ids.distinct[i]; });
}

void require_different_ids(const TextColumn& ids) {
  for (Index i = 0; i < ids.positions.size(); ++i) {
    if (ids.positions[i] == i) continue;
    refuse_line(ids.file, ids.first_lines[ids.positions[i]],
                "the id {} has labels again further down. Keep one line for each id.",
                shown(ids.distinct[ids.positions[i]]));
  }
}

/// The column of a row's one label, among those after its id: the only one or, among columns of
/// text, the one that the header calls so or the only one of numbers.
std::optional<Index> label_column(const TableLayout& table, std::span<const Index> columns) {
  if (columns.size() == 1) return columns[0];
  std::vector<Index> named;
  std::vector<Index> numbers;
  bool has_text = false;
  for (const Index column : columns) {
    const bool is_text = table.share_of(column, [](std::string_view cell) {
      return number_in(cell) || is_numeral(cell);
    }) == 0;
    if (ends_in_word(table.header[column], kLabelWords)) {
      named.push_back(column);
    } else if (is_text) {
      has_text = true;
    } else {
      numbers.push_back(column);
    }
  }
  const std::vector<Index>& candidates = named.empty() && table.has_header() ? numbers : named;
  return candidates.size() == 1 && has_text ? std::optional(candidates.front()) : std::nullopt;
}

Labels read_label_pairs(TableSource& source, const LabelledRows& rows, Index id, Index label) {
  const TableLayout& table = source.layout();
  const std::string& name = table.file;
  TextColumn ids(name);
  TextColumn column(name);
  column.record_noun = table.record_noun;
  for_each_row(source, {id, label}, [&](const Cells& cells, Index row) {
    add_row_id(table, cells, row, ids);
    column.add(cells.columns[1][row], cells.lines[row]);
  });
  const auto is_whole = [](std::string_view cell) {
    return whole_from(plain_id(cell.substr(cell[0] == '-' ? 1 : 0))).has_value();
  };
  if (table.share_of(label, is_numeral) == 1 && table.share_of(label, is_whole) < 1)
    require_different_ids(ids);
  if (ids.distinct.size() < ids.positions.size()) {
    // An id has several labels. One that is empty only shows that the row exists.
    TextColumn named(name);
    const std::shared_ptr<const IdList> row_ids = ids.take_ids();
    Index kept = 0;
    for (Index i = 0; i < column.positions.size(); ++i) {
      const std::string_view text = column.distinct[column.positions[i]];
      if (text.empty()) continue;
      named.add(text, 0);
      ids.positions[kept++] = ids.positions[i];
    }
    if (kept == 0) refuse_file(name, "no id has a label. Give each its label in the second field.");
    FileContents contents{.row_ids = row_ids, .column_ids = named.take_ids()};
    Coordinates coordinates(name);
    for (Index i = 0; i < kept; ++i) coordinates.add(ids.positions[i], named.positions[i], 1);
    contents.matrix = coordinates.finish(row_ids->size(), contents.column_ids->size());
    return matrix_as_labels(name, std::move(contents));
  }
  Labels labels = single_labels(
      column, {.decimal_commas = table.delimiter == ';', .allows_lists = rows.wants_lists});
  if (ids_are_positions(table, id, ids, rows)) return labels;
  labels.row_ids = ids.take_ids();
  const Array<long double> in_file_order = labels.numbers.copy();
  for (Index i = 0; i < labels.rows(); ++i) labels.numbers[ids.positions[i]] = in_file_order[i];
  return labels;
}

/// "3,5" is two targets, one amount with a decimal comma, or a list of two labels.
void refuse_doubtful_pairs(const TableLayout& table) {
  if (table.width != 2 || table.delimiter != ',' || table.has_header()) return;
  const SampleRecord* doubtful = nullptr;
  for (const SampleRecord& record : table.sample) {
    if (record[0].find('.') != std::string_view::npos || !whole_from(record[1])) return;
    const bool is_flags = whole_from(record[0]) <= 1U && record[1].size() == 1 && record[1] <= "1";
    if (!is_flags && !doubtful) doubtful = &record;
  }
  if (!doubtful) return;
  table.refuse_at(
      doubtful->line,
      "{} could be two numbers, or one with a decimal comma. Name two columns in a header, "
      "or write decimals with a point.",
      shown(fmt::format("{},{}", (*doubtful)[0], (*doubtful)[1])));
}

/// Null unless each column has a name of its own. Those that pandas or `convert` made up are none.
std::shared_ptr<const IdList> headings_of(const TableLayout& table,
                                          std::span<const Index> columns) {
  auto names = std::make_shared<IdList>();
  for (const Index column : columns) {
    const std::string_view heading = table.header[column];
    const std::string number = std::to_string(names->size());
    if (heading.empty() || heading == number || heading == "label_" + number) return nullptr;
    names->add(table.names[column]);
  }
  return names->size() > 1 ? names : nullptr;
}

Labels read_label_numbers(TableSource& source, const LabelledRows& rows,
                          const std::vector<Index>& columns, bool has_ids) {
  const TableLayout& table = source.layout();
  refuse_doubtful_pairs(table);
  const Index first = has_ids ? 1 : 0;
  const std::span numbers = std::span(columns).subspan(first);
  TextColumn ids(table.file);
  Coordinates coordinates(table.file);
  DecimalMarks marks;
  Index count = 0;
  for_each_row(source, columns, [&](const Cells& cells, Index row) {
    require_label_count(table.file, count + 1);
    if (has_ids) add_row_id(table, cells, row, ids);
    for (Index k = 0; k < std::ssize(numbers); ++k) {
      coordinates.add(count, k,
                      table.number_at(cells.lines[row], table.names[numbers[k]],
                                      cells.columns[first + k][row], marks));
    }
    ++count;
  });
  marks.require_certain(table.file);
  Labels labels{.file = table.file, .source = {headings_of(table, numbers)}};
  if (has_ids && !ids_are_positions(table, columns[0], ids, rows)) {
    require_different_ids(ids);
    labels.row_ids = ids.take_ids();
    coordinates.move_rows(ids.positions.data());
  }
  labels.matrix = std::make_shared<SparseMatrix>(coordinates.finish(count, std::ssize(numbers)));
  return labels;
}

bool labels_are_log(const TableLayout& table, const std::vector<Index>& columns,
                    const LabelledRows& rows) {
  const LogEncoding& known = rows.log;
  if (table.format.starts_with(kListsFormat) ||
      (table.find_name(known.user) && table.find_name(known.item) &&
       (table.has_header() || rows.wants_lists)))
    return true;
  const std::string_view second = table.header[columns[1]];
  if (is_id_heading(table.header[columns[0]]) && is_id_heading(second) &&
      !ends_in_word(second, kLabelWords))
    return true;
  return rows.have_ids && columns.size() > 2 && why_not_log(table).empty();
}

}  // namespace

Labels read_label_table(TableSource& source, const LabelledRows& rows) {
  const TableLayout& table = source.layout();
  std::vector<Index> columns = table.filled_columns();
  if (columns.size() < 2) return read_label_column(source, columns.empty() ? 0 : columns[0], rows);
  if (const std::vector<Index> rest = columns_after_indexes(table);
      is_id_heading(table.header[rest[0]]))
    columns = rest;
  if (labels_are_log(table, columns, rows)) {
    FileContents log = read_log(
        source, {.columns = {.half_life = "none"}, .known = rows.log, .is_for_model = true});
    if (log.log.encoding.is_binary) std::ranges::fill(log.matrix.values, 1.0F);
    if (rows.wants_amounts && log.log.zeros > 0) state_zeros(log.matrix, log.passed);
    return matrix_as_labels(table.file, std::move(log));
  }
  if (ends_in_word(table.header[columns[0]], kLabelWords) &&
      is_id_heading(table.header[columns[1]]) &&
      !ends_in_word(table.header[columns[1]], kLabelWords)) {
    std::swap(columns[0], columns[1]);
  }
  const bool has_ids = rows.have_ids || starts_with_ids(table, columns[0]);
  const std::optional<Index> label = label_column(table, std::span(columns).subspan(1));
  Labels labels = label && has_ids ? read_label_pairs(source, rows, columns[0], *label)
                                   : read_label_numbers(source, rows, columns, has_ids);
  std::vector<ColumnSummary> fields;
  fields.reserve(columns.size());
  for (const Index column : columns) {
    fields.push_back({table.names[column], has_ids && column == columns[0]       ? "id"
                                           : has_ids && label && column != label ? "ignored"
                                                                                 : "label"});
  }
  labels.source.notes.push_back(table.reading(fields));
  if (has_ids) labels.source.id_heading = table.header[columns[0]];
  return labels;
}

}  // namespace sparsetrain::parsing
