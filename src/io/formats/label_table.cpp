#include <algorithm>
#include <set>
#include <vector>

#include "io/formats/coordinates.hpp"
#include "io/formats/table.hpp"
#include "io/formats/text_column.hpp"
#include "io/formats/text_formats.hpp"
#include "io/no_rows.hpp"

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
    if (is_heading_for(column.distinct[i], kLabelHeadings) && !may_be_class) return i + 1;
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

Labels read_label_column(TextReader& reader, const Table& table, std::optional<Index> rows) {
  TextColumn column(reader.name());
  read_table(reader, table, {.texts = {0, 1}}, [&](const TablePiece& piece) {
    for (std::size_t i = 0; i < piece.lines.size(); ++i) column.add(piece.texts[i], piece.lines[i]);
  });
  if (column.positions.size() == 1 && rows != 1 &&
      (rows == 0 || is_heading_for(column.distinct[0], kLabelHeadings))) {
    refuse_no_rows(reader.name(), "it has no data below its header. Save it again.");
  }
  return single_labels(column, {.headings = count_headings(column, rows)});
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

bool starts_with_ids(const Table& table) {
  const Index records = std::ssize(table.sample);
  const auto first_field = [&](Index i) { return table.sample[i][0]; };
  if (table.has_header() && table.header[0].empty()) return true;
  if (table.names_ids(0) && !is_heading_for(table.header[0], kLabelHeadings)) return true;
  const Index numbers =
      std::ranges::count_if(table.sample, [](auto& record) { return is_numeral(record[0]); });
  return 2 * numbers < records || (records > 2 && counts_up(records, first_field));
}

/// Whether the first field only numbers rows that are known by their positions.
bool ids_are_positions(const Table& table, const TextColumn& ids, const LabelledRows& rows) {
  if (rows.have_ids || ids.distinct.size() != ids.positions.size()) return false;
  if (table.has_header() && table.header[0].empty() && table.all_numbers(0)) return true;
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

/// The field of a row's one label: the only one after its id, or the one that the header calls so
/// among fields of text.
std::optional<Index> label_field(const Table& table) {
  const Index second = table.index_columns() + 1;
  if (table.width == second + 1) return second;
  std::vector<Index> named;
  bool has_text = false;
  for (Index i = second; i < table.width; ++i) {
    if (is_heading_for(table.header[i], kLabelHeadings)) {
      named.push_back(i);
    } else {
      has_text = has_text || !is_numeral(table.sample.front()[i]);
    }
  }
  return named.size() == 1 && has_text ? std::optional(named.front()) : std::nullopt;
}

Labels read_label_pairs(TextReader& reader, const Table& table, const LabelledRows& rows,
                        Index field) {
  const std::string& name = reader.name();
  const Index first = table.index_columns();
  TextColumn ids(name);
  TextColumn column(name);
  const std::size_t stride = field + 1 - first;
  read_table(reader, table, {.texts = {first, field + 1}, .ids = 1}, [&](const TablePiece& piece) {
    for (std::size_t i = 0; i < piece.lines.size(); ++i) {
      ids.add_id(piece.texts[stride * i], piece.lines[i]);
      column.add(piece.texts[stride * (i + 1) - 1], piece.lines[i]);
    }
  });
  if (table.has_fractions(field)) require_different_ids(ids);
  if (ids.distinct.size() < ids.positions.size()) {
    // An id has several labels. One that is empty only shows that the row exists.
    TextColumn named(name);
    const std::shared_ptr<const IdList> row_ids = ids.take_ids();
    Index kept = 0;
    for (Index i = 0; i < column.positions.size(); ++i) {
      const std::string_view label = column.distinct[column.positions[i]];
      if (label.empty()) continue;
      named.add(label, 0);
      ids.positions[kept++] = ids.positions[i];
    }
    if (kept == 0) refuse_file(name, "no id has a label. Give each its label in the second field.");
    FileContents contents{.row_ids = row_ids, .column_ids = named.take_ids()};
    Coordinates coordinates(name);
    for (Index i = 0; i < kept; ++i) coordinates.add(ids.positions[i], named.positions[i], 1);
    contents.matrix = coordinates.finish(row_ids->size(), contents.column_ids->size());
    return matrix_as_labels(name, std::move(contents));
  }
  Labels labels = single_labels(column, {.decimal_commas = table.delimiter == ';'});
  if (ids_are_positions(table, ids, rows)) return labels;
  labels.row_ids = ids.take_ids();
  const Array<long double> in_file_order = labels.numbers.copy();
  for (Index i = 0; i < labels.rows(); ++i) labels.numbers[ids.positions[i]] = in_file_order[i];
  return labels;
}

/// "3,5" is two targets, one amount with a decimal comma, or a list of two labels.
void refuse_doubtful_pairs(const std::string& file, const Table& table) {
  if (table.width != 2 || table.delimiter != ',' || table.has_header()) return;
  const SampleRecord* doubtful = nullptr;
  for (const SampleRecord& record : table.sample) {
    if (record[0].find('.') != std::string_view::npos || !whole_from(record[1])) return;
    const bool is_flags = whole_from(record[0]) <= 1U && record[1].size() == 1 && record[1] <= "1";
    if (!is_flags && !doubtful) doubtful = &record;
  }
  if (!doubtful) return;
  refuse_line(file, doubtful->line,
              "{} could be two numbers, or one with a decimal comma. Name two columns in a header, "
              "or write decimals with a point.",
              shown(fmt::format("{},{}", (*doubtful)[0], (*doubtful)[1])));
}

Labels read_label_numbers(TextReader& reader, const Table& table, const LabelledRows& rows,
                          bool has_ids) {
  const std::string& name = reader.name();
  refuse_doubtful_pairs(name, table);
  const Index first = has_ids && table.names_ids(1) ? table.index_columns() : 0;
  const Range id_field{first, has_ids ? first + 1 : first};
  const Range numbers{id_field.end, table.width};
  TextColumn ids(name);
  Coordinates coordinates(name);
  Index count = 0;
  read_table(reader, table, {id_field, numbers, 1}, [&](const TablePiece& piece) {
    require_label_count(name, count + std::ssize(piece.lines));
    const float* number = piece.numbers.data();
    for (std::size_t i = 0; i < piece.lines.size(); ++i, ++count) {
      if (has_ids) ids.add_id(piece.texts[i], piece.lines[i]);
      for (Index k = 0; k < numbers.size(); ++k) coordinates.add(count, k, *number++);
    }
  });
  Labels labels{.file = name};
  if (has_ids && !ids_are_positions(table, ids, rows)) {
    require_different_ids(ids);
    labels.row_ids = ids.take_ids();
    coordinates.move_rows(ids.positions.data());
  }
  labels.matrix = std::make_shared<SparseMatrix>(coordinates.finish(count, numbers.size()));
  return labels;
}

bool labels_are_triplets(const Table& table, const LabelledRows& rows) {
  const Index first = table.index_columns();
  const bool names_items = table.names_ids(first) && table.names_ids(first + 1) &&
                           !is_heading_for(table.header[first + 1], kLabelHeadings);
  if (names_items) return true;
  if (label_field(table) || !rows.have_ids || why_not_triplets(table)) return false;
  // Under other headings, a line for each id holds its targets.
  std::set<std::string_view> ids;
  for (const SampleRecord& record : table.sample) ids.insert(record[first]);
  return !table.has_header() || ids.size() < table.sample.size() || !table.all_numbers(first + 1);
}

}  // namespace

Labels matrix_as_labels(const std::string& file, FileContents contents) {
  return {.file = file,
          .matrix = std::make_shared<SparseMatrix>(std::move(contents.matrix)),
          .saved_sparse = !contents.is_dense,
          .states_width = contents.states_width,
          .row_ids = std::move(contents.row_ids),
          .column_ids = std::move(contents.column_ids)};
}

Labels read_label_table(TextReader& reader, const LabelledRows& rows) {
  const Spaces spaces = rows.have_ids ? Spaces::kPartAnything : Spaces::kPartNumbers;
  const Table table = sniff_dialect(reader, spaces, rows.count);
  if (table.width == 1) return read_label_column(reader, table, rows.count);
  if (is_heading_for(table.header[0], kLabelHeadings) && table.names_ids(1) &&
      !is_heading_for(table.header[1], kLabelHeadings)) {
    refuse_line(reader.name(), table.header.line,
                "the header has the label before the id. Put the fields in the order id,label.");
  }
  if (labels_are_triplets(table, rows)) {
    return matrix_as_labels(reader.name(), read_table_as_triplets(reader, table));
  }
  const bool has_ids = rows.have_ids || starts_with_ids(table);
  if (const std::optional<Index> field = label_field(table); field && has_ids)
    return read_label_pairs(reader, table, rows, *field);
  return read_label_numbers(reader, table, rows, has_ids);
}

}  // namespace sparsetrain::parsing
