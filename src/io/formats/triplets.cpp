#include <algorithm>
#include <set>

#include "io/formats/table.hpp"
#include "io/formats/text_column.hpp"
#include "io/formats/text_formats.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain::parsing {
namespace {

constexpr std::string_view kValueHeadings = "value rating count weight score amount";
constexpr std::string_view kTimeHeadings = "time timestamp date datetime ts";

/// The third field, unless the header calls that a time.
Range value_field(const Table& table, Index first) {
  const Index third = first + 2;
  if (third >= table.width) return {};
  if (!is_heading_for(table.header[third], kTimeHeadings)) return {third, third + 1};
  for (Index i = third + 1; i < table.width; ++i) {
    if (is_heading_for(table.header[i], kValueHeadings)) return {i, i + 1};
  }
  return {};
}

/// Such as x1,x2,x3, or the 0,1,2 of a data frame whose columns have no names.
bool has_numbered_headings(const Table& table, Index first) {
  const auto stem = [&](Index column) {
    const std::string_view heading = table.header[column];
    const std::size_t size = heading.find_last_not_of("0123456789") + 1;
    return size < heading.size() ? std::optional(heading.substr(0, size)) : std::nullopt;
  };
  return stem(first) && stem(first) == stem(first + 1) && stem(first) == stem(first + 2);
}

void require_ids_first(const std::string& file, const Table& table) {
  const Index first = table.index_columns();
  Index ids = 0;
  for (Index column = first; column < table.width; ++column) ids += table.names_ids(column) ? 1 : 0;
  for (const Index column : {first, first + 1}) {
    const std::string_view heading = table.header[column];
    if (!is_heading_for(heading, kValueHeadings) && !is_heading_for(heading, kTimeHeadings))
      continue;
    const std::string message = fmt::format(
        "{}: line {}: the header has {} where an id belongs. Put the fields in the order "
        "row,column,value.",
        file, table.header.line, shown(heading));
    if (ids < 2) throw NotFeatures(message);
    throw InputError(message);
  }
}

/// Matrix Market text that has lost its banner would pass for triplets with one entry too many.
void refuse_sizes_as_entry(const std::string& file, const Table& table, Index entries) {
  const SampleRecord& top = table.sample.front();
  if (table.delimiter != kAnySpaces || table.has_header() || entries < 5 ||
      whole_from(top[2]) != static_cast<std::uint64_t>(entries - 1)) {
    return;
  }
  for (const SampleRecord& record : table.sample) {
    for (const Index i : {0, 1}) {
      if (!whole_from(record[i]) || whole_from(record[i]) > whole_from(top[i])) return;
    }
  }
  refuse_line(
      file, top.line,
      "it seems to give the rows, columns and entries of a matrix. Put \"%%MatrixMarket "
      "matrix coordinate real general\" above it or, if it is an entry, \"row column value\".");
}

}  // namespace

std::optional<std::string> why_not_triplets(const Table& table) {
  const Index first = table.index_columns();
  if (table.names_ids(first) && table.names_ids(first + 1)) return std::nullopt;
  for (const Index column : {first, first + 1}) {
    if (table.has_fractions(column)) {
      return fmt::format("field {} holds fractions, not ids", table.margin + column + 1);
    }
  }
  for (Index column = first + 1; column < table.width; ++column) {
    // The last column of a table may hold the names of classes.
    const bool may_be_class = column + 1 == table.width && column >= first + 4;
    if (!may_be_class && !table.all_numbers(column)) return std::nullopt;
  }
  if (table.width - first > 4) return fmt::format("it has {} columns", table.width);
  if (has_numbered_headings(table, first)) return "its header numbers the columns";

  std::set<std::pair<std::string_view, std::string_view>> pairs;
  Index zeros = 0;
  bool only_flags = true;
  for (const SampleRecord& record : table.sample) {
    pairs.emplace(record[first], record[first + 1]);
    zeros += real_from<double>(record[first + 2]) == 0.0 ? 1 : 0;
    only_flags =
        only_flags &&
        std::all_of(record.fields.begin() + std::min(first + 1, record.size()), record.fields.end(),
                    [](auto& field) { return field == "0" || field == "1"; });
  }
  const Index records = std::ssize(table.sample);
  if (table.width - first > 2 && only_flags && 3 * zeros >= records && records > 2) {
    return "its columns hold only 0 and 1";
  }
  if (table.all_numbers(first) && records >= 20 && 4 * std::ssize(pairs) <= records &&
      pairs.size() <= 100) {
    return "its first two fields repeat the same few numbers";
  }
  return std::nullopt;
}

FileContents read_triplets(TextReader& reader, const ReadOptions& /*options*/) {
  return read_table_as_triplets(reader, sniff_dialect(reader, Spaces::kPartAnything));
}

FileContents read_table_as_triplets(TextReader& reader, const Table& table) {
  const std::string& name = reader.name();
  if (table.width < 2) {
    throw NotFeatures(fmt::format(
        "{}: it has a single column, as labels do, starting with {}. Features in text are LIBSVM, "
        "Matrix Market or lines of row,column,value.",
        name, shown(table.sample.front()[0])));
  }
  require_ids_first(name, table);
  if (const std::optional<std::string> reason = why_not_triplets(table)) {
    throw NotFeatures(fmt::format(
        "{}: it seems to be a table of numbers, not lines of row,column,value: {}. Save a dense "
        "table of features with numpy.save. If they are triplets, name the fields in a header that "
        "starts row,column.",
        name, *reason));
  }
  const Index first = table.index_columns();
  TextColumn rows(name);
  TextColumn columns(name);
  GrowingArray<float> values(name);
  const TableFields fields{{first, first + 2}, value_field(table, first), 2};
  read_table(reader, table, fields, [&](const TablePiece& piece) {
    for (std::size_t i = 0; i < piece.lines.size(); ++i) {
      rows.add_id(piece.texts[2 * i], piece.lines[i]);
      columns.add_id(piece.texts[2 * i + 1], piece.lines[i]);
      values.push_back(piece.numbers.empty() ? 1 : piece.numbers[i]);
    }
  });
  refuse_sizes_as_entry(name, table, values.size());
  FileContents contents{.format = reader.describe("triplets in text"),
                        .row_ids = rows.take_ids(),
                        .column_ids = columns.take_ids()};
  contents.matrix =
      finish_coordinates(name, contents.row_ids->size(), contents.column_ids->size(),
                         rows.positions.take(), columns.positions.take(), values.take());
  return contents;
}

}  // namespace sparsetrain::parsing
