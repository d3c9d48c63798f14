#include <algorithm>
#include <map>
#include <span>

#include "io/formats/table.hpp"
#include "io/no_rows.hpp"

namespace sparsetrain::parsing {
namespace {

using Sample = std::span<const SampleRecord>;

constexpr Index kDelimiterRecords = 100;
constexpr Index kSampleRecords = 2000;
constexpr Index kMostTitleRecords = 12;

constexpr std::string_view kIdHeadings =
    "id uid iid sid row column col user item movie film customer product source target src dst "
    "from to document doc word term feature sample session basket sku artist song track book isbn "
    "node gene cell tag";

std::vector<SampleRecord> sample_records(TextBlock head, char delimiter, Index most) {
  std::vector<SampleRecord> sample;
  Records records(delimiter);
  for (records.start(head); std::ssize(sample) < most && records.next();) {
    if (records.has_stray_quote() && !sample.empty()) break;
    sample.push_back({{records.fields().begin(), records.fields().end()},
                      records.line(),
                      records.has_quoted_id()});
  }
  return sample;
}

/// The commonest number of fields, and how many records have it. Later records win a tie, since
/// titles come first.
std::pair<Index, Index> usual_width(Sample sample) {
  std::map<Index, Index> counts;
  std::pair<Index, Index> best{0, 0};
  for (const SampleRecord& record : sample) {
    const Index count = ++counts[record.size()];
    if (count >= best.second) best = {record.size(), count};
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

char find_delimiter(TextBlock head, Spaces spaces) {
  char best = kSingleColumn;
  Index best_score = 0;
  // Of those that part the records equally well, the first is the least likely within a field.
  for (const char delimiter : {'\t', kTwoColons, ';', ',', '|', kAnySpaces}) {
    if (delimiter == kAnySpaces && best != kSingleColumn) break;
    std::vector<SampleRecord> sample = sample_records(head, delimiter, kDelimiterRecords);
    const Index records = std::ssize(sample);
    std::erase_if(sample, [&](const SampleRecord& record) {
      const bool only_numbers = delimiter == kAnySpaces && spaces == Spaces::kPartNumbers;
      return !is_well_parted(record, delimiter) ||
             (only_numbers && !std::ranges::all_of(record.fields, is_numeral));
    });
    const Index score = std::ssize(sample) + usual_width(sample).second;
    if (2 * std::ssize(sample) >= records && score > best_score) {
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

bool is_id_heading(std::string_view heading) {
  if (has_digit(heading)) return false;
  const std::string lower = in_lower_case(heading);
  for (const std::string_view ending : {"id", "ids", "idx", "index", "name"}) {
    if (!lower.ends_with(ending) || lower == ending) continue;
    // user_id, userId and userid, but neither David nor DAVID.
    const std::string_view stem = heading.substr(0, heading.size() - ending.size());
    const bool is_camel = stem.back() >= 'a' && heading[stem.size()] < 'a';
    if (is_camel || std::string_view("_- .").find(stem.back()) != std::string_view::npos ||
        is_heading_for(stem, kIdHeadings)) {
      return true;
    }
  }
  return is_heading_for(heading, kIdHeadings);
}

/// Judges the records at the top of a table by those below them.
class HeaderSearch {
 public:
  HeaderSearch(std::string_view file, Sample sample, Index width, std::optional<Index> rows)
      : file_(file), sample_(sample), width_(width), rows_(rows) {}

  /// How many records come before the data, and whether the last of them is a header.
  std::pair<Index, bool> find() const {
    const Index reach = std::min(kMostTitleRecords, std::ssize(sample_));
    Index titles = 0;
    for (Index i = 0; i < reach; ++i) {
      if (is_surely_header(i)) return {i + 1, true};
      if (is_surely_data(i)) break;
    }
    while (titles + 1 < reach && is_title(titles)) ++titles;
    if (width_ == 2) {
      return heads_two_columns(titles) ? std::pair(titles + 1, true) : std::pair(titles, false);
    }
    Index wordy = titles;
    while (wordy < reach && !is_surely_data(wordy) && !has_value(sample_[wordy])) ++wordy;
    if (wordy == reach && reach > titles + 1) wordy = titles + 1;
    if (wordy > titles && sample_[wordy - 1].size() > 1 && !lacks_value(sample_[wordy - 1])) {
      return {wordy, true};
    }
    return {titles, false};
  }

 private:
  Sample below(Index i) const { return sample_.subspan(i + 1); }

  static bool has_value(const SampleRecord& record) {
    return record.size() > 2 &&
           std::any_of(record.fields.begin() + 2, record.fields.end(), is_numeral);
  }
  static bool lacks_value(const SampleRecord& record) {
    return means_missing(record[2]) || real_from<double>(record[2]);
  }

  /// A header that is repeated whole, as in files that were joined, does not count.
  bool recurs(Index i, Index column) const {
    return !sample_[i][column].empty() && std::ranges::any_of(below(i), [&](auto& other) {
      return other[column] == sample_[i][column] && other.fields != sample_[i].fields;
    });
  }

  bool is_surely_data(Index i) const {
    const SampleRecord& record = sample_[i];
    return is_numeral(record[0]) || recurs(i, 0) || recurs(i, 1) ||
           (record.size() >= width_ && (is_numeral(record[1]) || has_value(record)));
  }

  bool is_surely_header(Index i) const {
    const SampleRecord& record = sample_[i];
    if (record.size() < 2) return false;
    if (record[0].empty()) {
      // pandas leaves its index unnamed, and numbers columns that have no names.
      bool is_numbered = true;
      for (Index k = 1; k < record.size(); ++k) is_numbered &= record[k] == std::to_string(k - 1);
      return is_numbered || (!is_surely_data(i) && (width_ > 2 || !has_digit(record[1])));
    }
    return is_id_heading(record[0]) && !has_value(record) && !recurs(i, 0) &&
           (is_id_heading(record[1]) || is_heading_for(record[1], kLabelHeadings));
  }

  bool is_title(Index i) const {
    const std::string_view text = sample_[i][0];
    return sample_[i].size() == 1 && !recurs(i, 0) && !is_numeral(text) &&
           (!has_digit(text) || text.find_first_of(" #%") != std::string_view::npos);
  }

  bool heads_two_columns(Index i) const {
    const SampleRecord& record = sample_[i];
    if (record.size() < 2 || is_surely_data(i)) return false;
    bool has_digits = false;
    for (const Index column : {0, 1}) {
      const std::string_view text = record[column];
      if (means_missing(text)) return false;
      const auto all_below = [&](const auto& test) {
        return !below(i).empty() &&
               std::ranges::all_of(below(i), [&](auto& other) { return test(other[column]); });
      };
      if (is_id_heading(text) || is_heading_for(text, kLabelHeadings) || all_below(is_numeral) ||
          (!has_digit(text) && all_below(has_digit))) {
        return true;
      }
      has_digits = has_digits || has_digit(text);
    }
    const Index records_below = std::ssize(below(i));
    if (has_digits || records_below == 0 || rows_ == records_below + 1) return false;
    if (rows_ == records_below) return true;
    refuse_line(file_, record.line,
                "{} and {} could be a header or data. Make the first line a header with plain "
                "names, such as row,column or id,label.",
                shown(record[0]), shown(record[1]));
  }

  std::string_view file_;
  Sample sample_;
  Index width_;
  std::optional<Index> rows_;
};

/// Removes the columns on the left that are empty in every record, and returns how many.
Index remove_margin(std::vector<SampleRecord>& sample) {
  Index margin = 0;
  const auto is_empty = [&](auto& record) {
    return record.size() > margin && record[margin].empty();
  };
  while (std::ranges::all_of(sample, is_empty)) ++margin;
  for (SampleRecord& record : sample) {
    record.fields.erase(record.fields.begin(), record.fields.begin() + margin);
  }
  return margin;
}

}  // namespace

bool is_heading_for(std::string_view heading, std::string_view words) {
  const std::string lower = in_lower_case(heading.substr(heading.starts_with('#') ? 1 : 0));
  for (std::string_view word; !(word = take_word(words)).empty();) {
    if (lower == word || (lower.ends_with('s') && lower.substr(0, lower.size() - 1) == word)) {
      return true;
    }
  }
  return false;
}

Index Table::index_columns() const {
  if (!has_header() || width < 3) return 0;
  const bool two_ids_follow = names_ids(1) && names_ids(2);
  if (header[0].empty() || header[0] == "Unnamed: 0") {
    return width > 3 || two_ids_follow ||
           (names_ids(1) && is_heading_for(header[2], kLabelHeadings));
  }
  return two_ids_follow && is_heading_for(header[0], "id index");
}

bool Table::names_ids(Index column) const { return is_id_heading(header[column]); }

bool Table::all_numbers(Index column) const {
  return std::ranges::all_of(sample, [&](auto& record) { return is_numeral(record[column]); });
}

bool Table::has_fractions(Index column) const {
  return all_numbers(column) && std::ranges::any_of(sample, [&](const SampleRecord& record) {
           const std::optional<double> number = real_from<double>(record[column]);
           return !number || *number != std::floor(*number);
         });
}

Table sniff_dialect(TextReader& reader, Spaces spaces, std::optional<Index> rows) {
  const std::optional<char> stated = take_stated_delimiter(reader);
  const TextBlock head{reader.head(), reader.line()};
  Table table{.delimiter = stated ? *stated : find_delimiter(head, spaces)};
  table.sample = sample_records(head, table.delimiter, kSampleRecords);
  if (!table.sample.empty()) {
    table.margin = remove_margin(table.sample);
    table.width = std::max<Index>(usual_width(table.sample).first, 1);
  }
  if (table.width > 1) {
    const auto [above, has_header] =
        HeaderSearch(reader.name(), table.sample, table.width, rows).find();
    if (has_header) {
      table.header = table.sample[above - 1];
      table.width = table.header.size();
    }
    table.sample.erase(table.sample.begin(), table.sample.begin() + above);
    std::erase_if(table.sample, [&](const SampleRecord& record) {
      return has_header && record.fields == table.header.fields;
    });
  }
  if (table.sample.empty()) {
    refuse_no_rows(reader.name(), "it has no data{}. Save it again.",
                   table.has_header() ? " below its header" : ", only blank lines or comments");
  }
  return table;
}

}  // namespace sparsetrain::parsing
