#include "io/tables/text_tables.hpp"

#include <algorithm>
#include <array>
#include <deque>

#include "io/formats/numbers.hpp"
#include "io/no_rows.hpp"
#include "io/tables/dialect.hpp"
#include "io/tables/records.hpp"

namespace sparsetrain::parsing {
namespace {

class TextTable : public TableSource {
 public:
  explicit TextTable(TextReader& reader) : reader_(reader) {}

  Index threads() const override { return reader_.useful_threads(); }

  // A block's fault waits until the rows above it are merged, since one of those may have an
  // earlier one.
  Index read(const CellWork& work) override {
    std::deque<Block> blocks;
    while (std::ssize(blocks) < threads()) blocks.emplace_back(new_records());
    const auto parse = [&](TextBlock text, Index thread) {
      Block& block = blocks[thread];
      block.cells.clear(std::ssize(work.columns));
      try {
        split(text, work.columns, block);
      } catch (const InputError&) {
        block.fault = std::current_exception();
      }
      if (work.parse) work.parse(block.cells, thread);
    };
    const auto merge = [&](Index thread, Index stage) {
      if (work.merge) work.merge(blocks[thread].cells, thread, stage);
      if (blocks[thread].fault && stage + 1 == work.stages)
        std::rethrow_exception(blocks[thread].fault);
    };
    reader_.run_blocks({parse, merge, work.stages, work.goes_on, cut(), kLongestRecord});
    Index skipped = 0;
    for (const Block& block : blocks) skipped += block.records.empty_records();
    return skipped;
  }

 protected:
  struct alignas(128) Block {
    explicit Block(Records splitter) : records(std::move(splitter)) {}

    Records records;
    Cells cells;
    std::exception_ptr fault;
  };

  virtual void split(TextBlock text, std::span<const Index> columns, Block& block) const = 0;
  virtual Records new_records() const { return Records(kSingleColumn); }
  virtual TextReader::Cut cut() const { return nullptr; }

 private:
  TextReader& reader_;
};

class DelimitedTable final : public TextTable {
 public:
  DelimitedTable(TextReader& reader, const TableHints& hints)
      : TextTable(reader), is_strict_(hints.has_free_text) {
    layout_ = sniff_dialect(reader, hints);
    const std::vector<Index> filled = layout_.filled_columns();
    filled_width_ = filled.empty() ? 1 : filled.back() + 1;
  }

 private:
  Records new_records() const override {
    return Records(layout_.delimiter, is_strict_ ? layout_.width : 0);
  }

  TextReader::Cut cut() const override {
    return
        [records = new_records()](std::string_view lines) { return records.whole_records(lines); };
  }

  void split(TextBlock text, std::span<const Index> columns, Block& block) const override {
    Records& records = block.records;
    const Index used = columns.empty() ? 0 : std::ranges::max(columns) + 1;
    const bool may_be_long = std::ssize(text.text) > kLongestCell;
    for (records.start(text); records.next();) {
      const Index line = records.line();
      if (records.has_stray_quote()) {
        layout_.refuse_at(line,
                          "a quote is opened and not closed. Close it, or quote the whole field "
                          "and double the quotes within it.");
      }
      if (line < layout_.sample.front().line || repeats_header(records)) continue;
      check_field_count(records, used);
      for (std::size_t i = 0; may_be_long && i < columns.size(); ++i)
        layout_.check_length(line, columns[i], records.field(columns[i]));
      block.cells.lines.push_back(line);
      const bool trims = is_strict_ && records.may_be_padded();
      for (std::size_t i = 0; i < columns.size(); ++i) {
        const std::string_view cell = records.field(columns[i]);
        block.cells.columns[i].push_back(trims ? trimmed(cell) : cell);
      }
    }
  }

  bool repeats_header(const Records& records) const {
    return layout_.has_header() && std::ranges::equal(records.fields(), layout_.header.fields) &&
           !std::ranges::all_of(layout_.header.fields, is_numeral);
  }

  /// A field too many or too few may be a comma in a name or in a number, which shifts those after
  /// it. In a log, text beyond the last number that is read shifts nothing.
  void check_field_count(const Records& records, Index used) const {
    const Index filled = std::ssize(records.fields());
    const Index written = records.written_fields();
    if (filled > layout_.width) {
      if (!is_strict_ && used > 2 && is_numeral(records.field(used - 1)) &&
          !is_numeral(records.field(used)))
        return;
    } else if (written >= filled_width_ || (!is_strict_ && written >= used &&
                                            (layout_.has_header() || layout_.delimiter != ','))) {
      return;
    }
    layout_.refuse_at(records.line(),
                      "it has {}, but {} {}. Give each line the same fields, quote any that holds "
                      "the delimiter, and write decimals with a point.",
                      with_count(filled > layout_.width ? filled : written, "field"),
                      layout_.has_header() ? "the header has" : "most lines have", layout_.width);
  }

  bool is_strict_;
  Index filled_width_ = 0;
};

/// A format in which each line makes the same few cells.
class LineTable final : public TextTable {
 public:
  using Row = std::array<std::string_view, 4>;
  using Split = Row (*)(const TableLayout& layout, Index number, std::string_view line);

  LineTable(TextReader& reader, TableLayout layout, Split split_line)
      : TextTable(reader), split_line_(split_line) {
    layout_ = std::move(layout);
    layout_.width = layout_.header.size();
    layout_.name_columns();
    for_each_row({reader.head(), reader.line()}, [&](Index line, const Row& row) {
      layout_.sample.push_back({{row.begin(), row.end()}, line});
    });
    if (layout_.sample.empty()) refuse_no_rows(layout_.file, "it has no data. Save it again.");
  }

 private:
  template <class Visit>
  void for_each_row(TextBlock block, const Visit& visit) const {
    for (Index number = block.first_line; !block.text.empty(); ++number) {
      const std::string_view line = trimmed(take_line(block.text));
      if (!line.empty() && !line.starts_with("# "))
        visit(number, split_line_(layout_, number, line));
    }
  }

  void split(TextBlock text, std::span<const Index> columns, Block& block) const override {
    for_each_row(text, [&](Index line, const Row& row) {
      block.cells.lines.push_back(line);
      for (std::size_t i = 0; i < columns.size(); ++i)
        block.cells.columns[i].push_back(row[columns[i]]);
    });
  }

  Split split_line_;
};

LineTable::Row split_list(const TableLayout& layout, Index /*number*/, std::string_view line) {
  const std::size_t end =
      std::min(line.find_first_of(std::string{layout.delimiter, '\t'}), line.size());
  return {trimmed(line.substr(0, end)), trimmed(line.substr(std::min(end + 1, line.size())))};
}

// A line is "label importance base tag|space feature ...", where all before the bar is optional. A
// tag starts with a quote, or touches the bar.
LineTable::Row split_vw(const TableLayout& layout, Index number, std::string_view line) {
  const std::size_t bar = line.find('|');
  if (bar == std::string_view::npos) {
    layout.refuse_at(number,
                     "it has no |. A line of Vowpal Wabbit's text reads like \"1 |user a b:0.5\".");
  }
  LineTable::Row row{"", "1", "", line.substr(bar)};
  std::string_view start = line.substr(0, bar);
  for (std::size_t place = 0; !trimmed(start).empty(); ++place) {
    const std::string_view word = take_word(start);
    if (word[0] == '\'' || start.empty()) {
      row[2] = word.substr(word[0] == '\'' ? 1 : 0);
    } else if (place < 2 && word.find(':') == std::string_view::npos) {
      row[place] = word;
    } else if (place != 2 || real_from<double>(word) != 0.0) {
      layout.refuse_at(number,
                       "{} is no label, importance or tag. Costs and base predictions are not "
                       "read: leave them out.",
                       shown(word));
    }
  }
  return row;
}

/// Unlike "1|a b" or "1 | a | b", which are delimited.
bool is_vw_line(std::string_view line) {
  const std::size_t bar = line.find('|');
  if (bar == std::string_view::npos) return false;
  std::string_view start = line.substr(0, bar);
  const std::string_view label = take_word(start);
  if (!label.empty() && label[0] != '\'' &&
      (start.empty() || !is_numeral(label.substr(0, label.find_first_of(",:")))))
    return false;
  const std::size_t next = line.find('|', bar + 1);
  const std::string_view first = line.substr(bar + 1, next - bar - 1);
  return trimmed(first).find_first_of(" :") != std::string_view::npos ||
         (first.starts_with(' ') && next == std::string_view::npos);
}

}  // namespace

std::unique_ptr<TableSource> open_delimited(TextReader& reader, const TableHints& hints) {
  return std::make_unique<DelimitedTable>(reader, hints);
}

std::unique_ptr<TableSource> open_lists(TextReader& reader, const TableHints& hints) {
  if (hints.header == true) reader.skip_line();
  const bool has_commas = reader.head().find(',') != std::string_view::npos;
  return std::make_unique<LineTable>(
      reader,
      TableLayout{.file = reader.name(),
                  .format = reader.describe(kListsFormat),
                  .dialect = "a user and then items on each line",
                  .delimiter = hints.delimiter.value_or(has_commas ? ',' : ' '),
                  .header = {{"user", "items"}}},
      split_list);
}

std::unique_ptr<TableSource> open_vw(TextReader& reader, const TableHints& /*hints*/) {
  return std::make_unique<LineTable>(reader,
                                     TableLayout{.file = reader.name(),
                                                 .format = reader.describe("Vowpal Wabbit text"),
                                                 .header = {{"label", "weight", "tag", "features"}},
                                                 .vectors = {3}},
                                     split_vw);
}

bool is_vw(std::string_view head) { return most_lines_are(head, is_vw_line); }

}  // namespace sparsetrain::parsing
