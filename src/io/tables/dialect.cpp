#include "io/tables/dialect.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "encoding/cells.hpp"
#include "io/formats/numbers.hpp"
#include "io/no_rows.hpp"
#include "io/tables/headings.hpp"
#include "io/tables/records.hpp"
#include "sparsetrain/text.hpp"

namespace sparsetrain::parsing {
namespace {

using Sample = std::span<const SampleRecord>;

constexpr Index kDelimiterRecords = 100;
constexpr Index kSampleRecords = 2000;
constexpr Index kMostTitleRecords = 12;
constexpr char kHiveDelimiter = '\x01';

/// Enough lines to judge a header by, even where they are long.
TextBlock head_of_table(TextReader& reader) {
  constexpr Index kFewestLines = 30;
  constexpr std::size_t kMostBytes = std::size_t{1} << 23;
  std::size_t bytes = TextReader::kHeadBytes;
  while (bytes < kMostBytes && count_line_ends(reader.head(bytes)) < kFewestLines) bytes *= 4;
  return {reader.head(bytes), reader.line()};
}

std::vector<SampleRecord> sample_records(TextBlock head, char delimiter, Index most,
                                         Index record_width = 0) {
  constexpr Index kMostCells = Index{1} << 18;
  std::vector<SampleRecord> sample;
  Records records(delimiter, record_width);
  Index cells = 0;
  for (records.start(head); std::ssize(sample) < most && cells < kMostCells && records.next();) {
    if (records.has_stray_quote() && !sample.empty()) break;
    const std::span fields = records.fields();
    const std::span kept = fields.first(std::min<std::size_t>(fields.size(), kMostColumns + 1));
    sample.push_back({{kept.begin(), kept.end()},
                      records.line(),
                      delimiter == kAnySpaces ? std::ssize(fields) : records.written_fields(),
                      records.has_quoted_id()});
    cells += std::ssize(kept);
  }
  return sample;
}

/// The commonest number of fields, and how many records have it. Later records win a tie, since
/// titles come first.
std::pair<Index, Index> usual_width(Sample sample) {
  std::map<Index, Index> counts;
  std::pair<Index, Index> best{0, 0};
  for (const SampleRecord& record : sample) {
    const Index count = ++counts[record.written];
    if (count >= best.second) best = {record.written, count};
  }
  return best;
}

/// How many words the text has, or 0 unless they are all numbers.
Index spaced_numbers(std::string_view text) {
  Index count = 0;
  for (std::string_view word; !(word = take_word(text)).empty(); ++count) {
    if (!is_numeral(word)) return 0;
  }
  return count;
}

/// Whether this delimiter parts the record, and is not padding as in "1,<tab>2" and "1<tab>2 3", or
/// a decimal comma as in "1 2 3,5".
bool is_well_parted(const SampleRecord& record, char delimiter) {
  if (std::ranges::count_if(record.fields, [](auto& field) { return !field.empty(); }) < 2) {
    return false;
  }
  if (record.has_quoted_id) return true;
  if (delimiter == ',') return record.size() > 2 || spaced_numbers(record[0]) < 3;
  if (delimiter != '\t') return true;
  return !record[0].ends_with(',') && !record[0].ends_with(';') &&
         (record.size() > 2 || spaced_numbers(record[0]) * spaced_numbers(record[1]) != 2);
}

Index named_columns(const SampleRecord& record, const TableHints& hints) {
  return std::ranges::count_if(record.fields, [&](const std::string& field) {
    return !field.empty() && !is_numeral(field) &&
           std::ranges::count(hints.names, printable(field)) > 0;
  });
}

char find_delimiter(TextBlock head, const TableHints& hints) {
  char best = kSingleColumn;
  const std::vector<SampleRecord> top = sample_records(head, best, 1);
  // A tab after pandas' unnamed index would pass for padding.
  if (!top.empty() && named_columns(top.front(), hints) > 0 && !head.text.starts_with('\t'))
    return best;
  std::pair<Index, Index> best_score{0, 0};  // the names that it finds, and then the records
  // Of those that part the records equally well, the first is the least likely within a field.
  for (const char delimiter : {kHiveDelimiter, '\t', kTwoColons, ';', ',', '|', kAnySpaces}) {
    if (delimiter == kAnySpaces && best != kSingleColumn) break;
    std::vector<SampleRecord> sample = sample_records(head, delimiter, kDelimiterRecords);
    const Index records = std::ssize(sample);
    const Index names =
        records > 0 && sample.front().size() > 1 ? named_columns(sample.front(), hints) : 0;
    std::erase_if(sample, [&](const SampleRecord& record) {
      const bool only_numbers = delimiter == kAnySpaces && hints.names_have_spaces;
      return !is_well_parted(record, delimiter) ||
             (only_numbers && !std::ranges::all_of(record.fields, is_numeral));
    });
    const std::pair score{names, std::ssize(sample) + usual_width(sample).second};
    if ((names > 0 || 2 * std::ssize(sample) >= records) && score > best_score) {
      best = delimiter;
      best_score = score;
    }
  }
  return best;
}

/// Excel's "sep=;" line.
std::optional<char> take_stated_delimiter(TextReader& reader) {
  std::string_view head = reader.head();
  std::string_view line = take_line(head);
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() < 5 || in_lower_case(line.substr(0, 4)) != "sep=") return std::nullopt;
  const char delimiter = line[4];
  if (std::string_view(",;\t| ").find(delimiter) == std::string_view::npos) {
    refuse_line(reader.name(), 1, "{} names a delimiter that is not read. Save it with commas.",
                shown(line));
  }
  reader.skip_line();
  return delimiter;
}

bool has_digit(std::string_view text) { return std::ranges::any_of(text, is_digit); }

/// Judges the records at the top of a table by those below them.
class HeaderSearch {
 public:
  HeaderSearch(const TableLayout& layout, const TableHints& hints)
      : layout_(layout), sample_(layout.sample), hints_(hints) {}

  /// How many records are titles, and whether a header follows them.
  std::pair<Index, bool> find() const {
    const Index reach = std::min(kMostTitleRecords, std::ssize(sample_));
    if (hints_.header == false) return {0, false};
    for (Index i = 0; i < reach; ++i) {
      if (named_columns(sample_[i], hints_) > 0 && (i == 0 || sample_[i].size() > 1) &&
          votes_for(i) >= 0)
        return {i, true};
    }
    if (layout_.width == 1 || !hints_.first_header.empty())
      return {0, hints_.header.value_or(false)};
    Index top = 0;
    while (top + 1 < reach && is_title(top, reach)) ++top;
    return {top, hints_.header ? true : is_header(top)};
  }

 private:
  Sample below(Index i) const { return sample_.subspan(i + 1); }

  /// A header that is repeated whole, as in files that were joined, does not count.
  bool recurs(Index i, Index column) const {
    return !sample_[i][column].empty() && std::ranges::any_of(below(i), [&](auto& other) {
      return other[column] == sample_[i][column] && other.fields != sample_[i].fields;
    });
  }

  /// Whether a word stands above numbers, above codes with digits, or above names that all repeat.
  bool stands_out(Index i, Index column) const {
    constexpr Index kFewestToRepeat = 20;
    const std::string_view top = sample_[i][column];
    std::map<std::string_view, Index> counts;
    Index filled = 0;
    Index unlike = 0;
    for (const SampleRecord& other : below(i)) {
      const std::string_view cell = other[column];
      if (means_missing(cell) || cell == top) continue;
      ++filled;
      ++counts[cell];
      unlike += is_numeral(cell) || (number_in(cell) && !number_in(top)) ||
                        (has_digit(cell) && !has_digit(top))
                    ? 1
                    : 0;
    }
    return (filled > 0 && 10 * unlike >= 9 * filled) ||
           (filled >= kFewestToRepeat &&
            std::ranges::all_of(counts, [](auto& count) { return count.second > 1; }));
  }

  /// Above 0 if more of its cells look like headings than like data.
  Index votes_for(Index i) const {
    Index votes = 0;
    for (Index column = 0; column < sample_[i].size(); ++column) {
      const std::string_view cell = sample_[i][column];
      if (cell.empty()) continue;
      if (means_missing(cell) || recurs(i, column)) {
        --votes;
      } else if (is_numeral(cell) || real_from<double>(cell)) {
        votes -= named_columns(sample_[i], hints_) > 0 ? 0 : 1;  // Years may head columns.
      } else if (is_id_heading(cell) || ends_in_word(cell, kLabelWords) || stands_out(i, column)) {
        ++votes;
      }
    }
    return votes;
  }

  bool is_title(Index i, Index reach) const {
    const SampleRecord& record = sample_[i];
    const std::string_view start = record[0];
    if (is_numeral(start) || recurs(i, 0) || start.empty()) return false;
    if (record.size() == 1 &&
        (!has_digit(start) || start.find_first_of(" #%:") != std::string_view::npos))
      return true;
    for (Index later = i + 1; later < reach; ++later) {
      if (sample_[later].size() <= record.size()) continue;
      return std::ranges::none_of(sample_[later].fields, is_numeral) && votes_for(later) > 1;
    }
    return false;
  }

  /// pandas numbers the columns that have no names, and leaves its index unnamed.
  static bool is_numbered(const SampleRecord& record) {
    const Index first = record[0].empty() ? 1 : 0;
    for (Index k = first; k < record.size(); ++k) {
      if (record[k] != std::to_string(k - first)) return false;
    }
    return record.size() >= (first == 1 ? 2 : 4);
  }

  bool is_header(Index i) const {
    const SampleRecord& record = sample_[i];
    if (is_numbered(record)) return true;
    if (const Index votes = votes_for(i); votes != 0) return votes > 0;
    const Index records_below = std::ssize(below(i));
    if (recurs(i, 0) || std::ranges::any_of(record.fields, has_digit) || records_below == 0 ||
        hints_.rows == records_below + 1)
      return false;
    if (hints_.rows == records_below || record[0].empty()) return true;
    layout_.refuse_at(record.line,
                      "{} and {} could be a header or data. Give --header or --no-header or, in a "
                      "file of labels, start with a header such as id,label.",
                      shown(record[0]), shown(record[1]));
  }

  const TableLayout& layout_;
  Sample sample_;
  const TableHints& hints_;
};

void take_header(TableLayout& layout, const TableHints& hints) {
  const auto [titles, has_header] = HeaderSearch(layout, hints).find();
  if (has_header) layout.header = layout.sample[titles];
  layout.sample.erase(layout.sample.begin(), layout.sample.begin() + titles + (has_header ? 1 : 0));
  std::erase_if(layout.sample, [&, has = has_header](const SampleRecord& record) {
    return has && record.fields == layout.header.fields &&
           !std::ranges::all_of(record.fields, is_numeral);
  });
  SampleRecord& header = layout.header;
  if (!has_header) {
    header.fields = hints.first_header;
    layout.width = std::max(layout.width, header.size());
    return;
  }
  // R's write.table puts nothing above the names of the rows, and quotes both.
  const auto has_row_name = [&](const SampleRecord& record) {
    return record.size() == header.written + 1 && record.has_quoted_id;
  };
  if (header.has_quoted_id && !layout.sample.empty() &&
      std::ranges::all_of(layout.sample, has_row_name)) {
    header.fields.insert(header.fields.begin(), "");
    ++header.written;
  }
  layout.width = header.written;
}

std::string dialect_in_words(const TableLayout& layout) {
  const std::map<char, std::string_view> names{
      {',', "commas"},        {'\t', "tabs"},     {';', "semicolons"},
      {kAnySpaces, "spaces"}, {kTwoColons, "::"}, {kSingleColumn, "no delimiter"}};
  const auto named = names.find(layout.delimiter);
  return fmt::format(
      "{} and {}",
      named != names.end() ? std::string(named->second) : shown({&layout.delimiter, 1}),
      layout.header.line > 0 ? fmt::format("a header on line {}", layout.header.line)
                             : "no header");
}

}  // namespace

TableLayout sniff_dialect(TextReader& reader, const TableHints& hints) {
  const std::optional<char> stated = take_stated_delimiter(reader);
  const TextBlock head = head_of_table(reader);
  TableLayout layout{reader.name(), reader.describe("delimited text")};
  layout.delimiter = hints.delimiter ? *hints.delimiter
                     : stated        ? *stated
                                     : find_delimiter(head, hints);
  layout.sample = sample_records(head, layout.delimiter, kSampleRecords);
  if (!layout.sample.empty()) {
    layout.width = std::max<Index>(usual_width(layout.sample).first, 1);
    if (layout.width > kMostColumns) layout.name_columns();
    if (hints.has_free_text)
      layout.sample = sample_records(head, layout.delimiter, kSampleRecords, layout.width);
    take_header(layout, hints);
  }
  if (layout.sample.empty()) {
    refuse_no_rows(reader.name(), "it has no data{}. Save it again.",
                   layout.has_header() ? " below its header" : ", only blank lines or comments");
  }
  layout.dialect = dialect_in_words(layout);
  layout.name_columns();
  return layout;
}

}  // namespace sparsetrain::parsing
