#include "io/formats/table.hpp"

#include <algorithm>

namespace sparsetrain::parsing {
namespace {

/// A field too many or too few may be a comma in a name or in a number, which shifts those after
/// it. Text beyond the last number that is read shifts nothing.
void check_field_count(std::string_view file, const Table& table, const TableFields& wanted,
                       const Records& records) {
  const Index filled = std::ssize(records.fields()) - table.margin;
  const Index written = records.written_fields() - table.margin;
  const Index used = std::max(wanted.texts.end, wanted.numbers.end);
  if (filled > table.width) {
    if (wanted.numbers.size() == 1 && !is_numeral(records.field(table.margin + used))) return;
  } else if (written >= used &&
             (written >= table.width || table.has_header() || table.delimiter != ',')) {
    return;
  }
  const Index count = filled > table.width ? filled : written;
  refuse_line(file, records.line(),
              "it has {} field{}, but {} {}. Give each line the same fields, quote any that holds "
              "the delimiter, and write decimals with a point.",
              count, count == 1 ? "" : "s",
              table.has_header() ? "the header has" : "most lines have", table.width);
}

bool repeats_header(const Table& table, const Records& records) {
  return table.has_header() && std::ssize(records.fields()) == table.margin + table.header.size() &&
         std::ranges::equal(records.fields().subspan(table.margin), table.header.fields) &&
         !is_numeral(table.header.fields.back());
}

void parse_table_block(std::string_view file, const Table& table, const TableFields& wanted,
                       TextBlock block, TablePiece& piece) {
  piece.lines.clear();
  piece.texts.clear();
  piece.numbers.clear();
  Records& records = piece.records;
  for (records.start(block); records.next();) {
    const Index line = records.line();
    if (records.has_stray_quote()) {
      refuse_line(file, line,
                  "a quote is opened and not closed. Close it, or quote the whole field and double "
                  "the quotes within it.");
    }
    if (line < table.sample.front().line || repeats_header(table, records)) continue;
    for (Index i = 0; i < table.margin; ++i) {
      if (records.field(i).empty()) continue;
      refuse_line(file, line, "{} is in a column that is otherwise empty. Move or remove it.",
                  shown(records.field(i)));
    }
    check_field_count(file, table, wanted, records);
    piece.lines.push_back(line);
    for (Index i = wanted.texts.begin; i < wanted.texts.end; ++i) {
      piece.texts.push_back(records.field(table.margin + i));
      if (piece.texts.back().empty() && i - wanted.texts.begin < wanted.ids) {
        refuse_line(file, line, "field {} has no id. Fill it in, or remove the line.",
                    table.margin + i + 1);
      }
    }
    for (Index i = wanted.numbers.begin; i < wanted.numbers.end; ++i) {
      const std::string_view number = piece.marks.normalized(line, records.field(table.margin + i));
      piece.numbers.push_back(finite_value(file, line, number));
    }
  }
}

}  // namespace

void read_table(TextReader& reader, const Table& table, const TableFields& fields,
                const std::function<void(const TablePiece&)>& merge) {
  DecimalMarks marks;
  reader.parse_blocks(
      TablePiece{Records(table.delimiter)},
      [&](TextBlock block, TablePiece& piece) {
        parse_table_block(reader.name(), table, fields, block, piece);
      },
      [&](const TablePiece& piece) {
        marks.merge(piece.marks);
        merge(piece);
      },
      [&](std::string_view lines) { return Records::whole_records(lines, table.delimiter); });
  marks.require_certain(reader.name());
}

}  // namespace sparsetrain::parsing
