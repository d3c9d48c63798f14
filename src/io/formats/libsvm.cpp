#include <algorithm>
#include <vector>

#include "base/checksum.hpp"
#include "io/formats/numbers.hpp"
#include "io/formats/text_column.hpp"
#include "io/formats/text_formats.hpp"
#include "io/no_rows.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain::parsing {
namespace {

/// What the lines above the first row say.
struct LibsvmHeader {
  std::optional<int> commented_base{};
  Index comment_line = 0;

  // From the Extreme Classification Repository's "rows features labels".
  std::optional<Index> rows{};
  Index features = 0;
  Index labels = 0;
};

LibsvmHeader read_libsvm_header(TextReader& reader) {
  LibsvmHeader header;
  for (std::string_view head; !(head = reader.head()).empty(); reader.skip_line()) {
    std::string_view line = take_line(head);
    if (line.empty()) continue;
    if (!trimmed(line).starts_with('#')) {
      std::vector<Index> counts;
      line = without_comment(line);
      for (std::string_view word; !(word = take_word(line)).empty();) {
        const std::optional<std::uint64_t> count = whole_from(word);
        if (!count || counts.size() == 3) return header;
        counts.push_back(static_cast<Index>(std::min<std::uint64_t>(*count, INT64_MAX)));
      }
      if (counts.size() < 2) return header;
      counts.resize(3);
      header.rows = counts[0];
      header.features = counts[1];
      header.labels = counts[2];
      if (header.features == 0 || header.labels > kLargestDimension) {
        refuse_line(reader.name(), reader.line(),
                    "the header must give the rows, 1 or more features, and at most {} labels.",
                    kLargestDimension);
      }
      reader.skip_line();
      break;
    }
    // As scikit-learn writes it.
    for (const int base : {0, 1}) {
      if (trimmed(line) == fmt::format("# Column indices are {}-based", base ? "one" : "zero")) {
        header.commented_base = base;
        header.comment_line = reader.line();
      }
    }
  }
  return header;
}

/// Where an index goes.
struct IndexRule {
  std::uint64_t base = 0;   ///< 0 while it is unknown
  std::uint64_t limit = 0;  ///< the greatest index less `base`
  Index hash_features = 0;
  bool limit_is_stated = false;
  bool has_fields = false;   ///< libffm's, which a network has no use for
  bool has_weights = false;  ///< XGBoost's
};

/// A line without a label or a feature, which the rest of the file may show to be a row.
struct BlankLine {
  Index rows_above;
  bool is_one_space;
};

/// Parses one block's lines into rows.
class LibsvmRows {
 public:
  struct Row {
    std::string_view label;
    Index line;
    Index end;  ///< among the block's entries
    float weight = 1;
    std::uint64_t group = kNoGroup;
  };

  LibsvmRows(std::string_view file, const IndexRule& rule) : file_(file), rule_(rule) {}

  void parse(TextBlock block) {
    rows.clear();
    blanks.clear();
    entries = 0;
    least = UINT64_MAX;
    greatest = 0;
    end_ = block.text.data() + block.text.size();
    // No entry is shorter than "1:1 ", so the loop need not check for room.
    const std::size_t most = block.text.size() / 4;
    if (indices.size() < most) {
      require_memory_to_read(file_, 8 * static_cast<double>(most), "a line");
      indices.resize(most);
      values.resize(most);
    }
    line_ = block.first_line;
    for (const char* at = block.text.data(); at != end_; ++line_) {
      at = parse_line(at);
      while (!is_line_end(*at)) ++at;
      at += at[0] == '\r' && at + 1 != end_ && at[1] == '\n' ? 2 : 1;
    }
  }

  std::vector<Row> rows;
  std::vector<BlankLine> blanks;
  std::vector<std::int32_t> indices;
  std::vector<float> values;
  Index entries = 0;
  std::uint64_t least = UINT64_MAX;
  std::uint64_t greatest = 0;

 private:
  static bool ends_row(char c) { return is_line_end(c) || c == '#'; }
  static bool ends_word(char c) { return is_space(c) || ends_row(c); }

  static const char* past_spaces(const char* at) {
    while (is_space(*at)) ++at;
    return at;
  }

  static std::string_view word_at(const char* at) {
    const char* end = at;
    while (!ends_word(*end)) ++end;
    return {at, end};
  }

  const char* parse_line(const char* start) {
    const char* first = past_spaces(start);
    if (ends_row(*first)) {
      if (*first != '#' && !rule_.has_weights)
        blanks.push_back({std::ssize(rows), first == start + 1 && *start == ' '});
      return first;
    }
    if (rule_.has_weights) return parse_weighted_row(word_at(first));
    const char* label_end = first;
    do {  // "1, 2" is one list
      const std::string_view word = word_at(past_spaces(label_end));
      if (word.empty() || word.find(':') != std::string_view::npos) break;
      label_end = word.data() + word.size();
    } while (label_end[-1] == ',');
    const char* row_end = parse_entries(past_spaces(label_end));
    rows.push_back({{first, label_end}, line_, entries, 1, std::exchange(group_, kNoGroup)});
    return row_end;
  }

  const char* parse_weighted_row(std::string_view first) {
    const std::size_t colon = first.find(':');
    const float weight =
        colon == std::string_view::npos ? 1 : finite_value(file_, line_, first.substr(colon + 1));
    const char* row_end = parse_entries(past_spaces(first.data() + first.size()));
    rows.push_back(
        {first.substr(0, colon), line_, entries, weight, std::exchange(group_, kNoGroup)});
    return row_end;
  }

  const char* past_field(const char* at) const {
    const std::string_view word = word_at(at);
    if (std::ranges::count(word, ':') != 2) {
      refuse_line(file_, line_,
                  "{} is not field:index:value, as in the libffm text around it. Correct it.",
                  shown(word));
    }
    return at + word.find(':') + 1;
  }

  const char* parse_entries(const char* at) {
    // Copies, which the compiler knows that no store changes.
    const IndexRule rule = rule_;
    Index count = entries;
    for (; !ends_row(*at); at = past_spaces(at)) {
      if (rule.has_fields) at = past_field(at);
      const char* word = at;
      std::uint64_t index = 0;
      for (; is_digit(*at); ++at) index = 10 * index + (*at - '0');
      if (*at != ':' || at == word || at - word > std::numeric_limits<std::uint64_t>::digits10) {
        const std::string_view unusual = word_at(word);
        if (is_query_id(unusual)) {
          group_ = hash_of(std::as_bytes(std::span(unusual)));
          at = word + unusual.size();
          continue;
        }
        index = unusual_index(unusual);
        at = word + unusual.find(':');
      }
      float value = 0;
      const char* number = at + 1;
      at = scan_real(number, end_, value);
      if (!at || !ends_word(*at) || !std::isfinite(value)) {
        refuse_value(file_, line_, word_at(number));
      }
      if (index < rule.base || index - rule.base > rule.limit) refuse_index(index);
      index -= rule.base;
      least = std::min(least, index);
      greatest = std::max(greatest, index);
      indices[count] = rule.hash_features > 0 ? hashed_column(index, rule.hash_features)
                                              : static_cast<std::int32_t>(index);
      values[count++] = value;
    }
    entries = count;
    return at;
  }

  static bool is_query_id(std::string_view word) {
    return word.starts_with("qid:") && word.size() > 4 && word.rfind(':') == 3;
  }

  std::uint64_t unusual_index(std::string_view word) const {
    const std::size_t colon = word.find(':');
    if (colon == std::string_view::npos) {
      refuse_line(file_, line_,
                  "{} is not index:value. A line of LIBSVM text reads like \"1 4:0.5 9:2\"; start "
                  "any other with #.",
                  shown(word));
    }
    const std::optional<std::uint64_t> index = whole_from(word.substr(0, colon));
    if (!index) {
      refuse_line(file_, line_,
                  "the index in {} is not a whole number from 0 to 2^64 - 1. Number the features, "
                  "or save Vowpal Wabbit's text, whose names may be any words.",
                  shown(word));
    }
    return *index;
  }

  [[noreturn]] void refuse_index(std::uint64_t index) const {
    if (index < rule_.base) {
      refuse_line(file_, line_,
                  "it has index 0, but indices were said to start from 1, by --index-base, a "
                  "comment or the model's training file. If they start from 0, train with "
                  "--index-base 0.");
    }
    if (rule_.limit_is_stated) {
      refuse_line(file_, line_,
                  "index {} is beyond the header's {} features, counted from {}. Correct the "
                  "header{}.",
                  index, rule_.limit + 1, rule_.base,
                  rule_.base == 0 ? ", or give --index-base 1" : "");
    }
    refuse_line(file_, line_,
                "index {} is beyond the limit of {} features. Fold the indices into fewer columns, "
                "as with --hash-features 1000000.",
                index, kLargestDimension);
  }

  std::string_view file_;
  IndexRule rule_;
  const char* end_ = nullptr;
  Index line_ = 0;
  std::uint64_t group_ = kNoGroup;  ///< of the line under way
};

/// Gathers the blocks' rows.
struct LibsvmFile {
  explicit LibsvmFile(const std::string& name)
      : labels(name), offsets(name), indices(name), values(name), blanks(name), weights(name) {
    offsets.push_back(0);
  }

  Index rows() const { return labels.positions.size(); }

  void append(const LibsvmRows& block, bool keep_every_blank, bool has_weights) {
    for (const BlankLine& blank : block.blanks) {
      if (blank.is_one_space || keep_every_blank) {
        blanks.push_back({rows() + blank.rows_above, blank.is_one_space});
      }
    }
    for (const LibsvmRows::Row& row : block.rows) {
      if (row.group != kNoGroup) {
        groups.resize(rows(), kNoGroup);
        groups.push_back(row.group);
      }
      labels.add(row.label, row.line);
      if (has_weights) weights.push_back(row.weight);
      offsets.push_back(indices.size() + row.end);
    }
    indices.append(std::span(block.indices).first(block.entries));
    values.append(std::span(block.values).first(block.entries));
    least = std::min(least, block.least);
    greatest = std::max(greatest, block.greatest);
  }

  /// Makes empty rows of the first `count` blank lines that hold one space, or of any kind.
  void insert_blank_rows(Index count, bool any_kind) {
    const std::span all(blanks.data(), blanks.size());
    if (!any_kind) std::ignore = std::ranges::remove(all, false, &BlankLine::is_one_space);
    const std::int32_t no_label = labels.distinct.add("");
    if (no_label == labels.first_lines.size()) labels.first_lines.push_back(0);
    Index from = rows();
    labels.positions.extend(count);
    offsets.extend(count);
    if (!groups.empty()) groups.resize(rows(), kNoGroup);
    for (Index to = rows(); count > 0; --to) {
      offsets[to] = offsets[from];
      const bool is_blank = all[count - 1].rows_above == from;
      if (!groups.empty()) groups[to - 1] = is_blank ? kNoGroup : groups[from - 1];
      if (is_blank) {
        labels.positions[to - 1] = no_label;
        --count;
      } else {
        labels.positions[to - 1] = labels.positions[--from];
      }
    }
  }

  TextColumn labels;
  GrowingArray<Index> offsets;
  GrowingArray<std::int32_t> indices;
  GrowingArray<float> values;
  GrowingArray<BlankLine> blanks;
  GrowingArray<long double> weights;
  std::vector<std::uint64_t> groups;  ///< up to the last row that has a qid
  std::uint64_t least = UINT64_MAX;
  std::uint64_t greatest = 0;
};

[[noreturn]] void refuse_row_count(std::string_view file, Index stated, Index found) {
  refuse_file(file,
              "its header gives {} rows, but {} follow. If the file is whole, correct the header.",
              stated, found);
}

/// scikit-learn writes a row with neither labels nor features as one space, and other programs as
/// an empty line. Only a header's count can tell that one from a line that was left blank.
void settle_blank_lines(LibsvmFile& file, std::optional<Index> stated_rows, bool may_lack_labels) {
  const std::span blanks(file.blanks.data(), file.blanks.size());
  const Index spaces = std::ranges::count_if(blanks, &BlankLine::is_one_space);
  if (!stated_rows) {
    if (may_lack_labels && spaces > 0) file.insert_blank_rows(spaces, false);
    return;
  }
  const Index missing = *stated_rows - file.rows();
  const Index inner = std::ranges::count_if(
      blanks, [&](const BlankLine& blank) { return blank.rows_above < file.rows(); });
  if (missing == 0) return;
  if (missing == spaces) return file.insert_blank_rows(missing, false);
  if (missing >= inner && missing <= std::ssize(blanks)) {
    return file.insert_blank_rows(missing, true);
  }
  refuse_row_count(file.labels.file, *stated_rows, file.rows());
}

/// A title of one word would pass for a row of that class.
void refuse_title_as_row(const LibsvmFile& file) {
  const IdList& labels = file.labels.distinct;
  if (labels.size() < 2 || file.offsets[1] > 0 || means_missing(labels[0])) return;
  const auto is_numeric = [](std::string_view label) {
    return is_numeral(label.substr(0, label.find(',')));
  };
  for (Index i = 1; i < labels.size(); ++i) {
    if (!labels[i].empty() && !is_numeric(labels[i])) return;
  }
  const std::span rest(file.labels.positions.data() + 1, file.rows() - 1);
  if (is_numeric(labels[0]) || std::ranges::count(rest, 0) > 0) return;
  refuse_line(file.labels.file, file.labels.first_lines[0],
              "{} seems to be a title, not a row. Remove it, or start it with #.",
              shown(labels[0]));
}

/// Of the file or a piece of it. It may have no rows.
FileContents contents_of(LibsvmFile& file, const LibsvmHeader& header, std::optional<int> base,
                         Index hash_features, bool is_whole) {
  const std::string& name = file.labels.file;
  const IdList& texts = file.labels.distinct;
  const bool has_labels = header.labels > 0 || !texts.text().empty();
  const bool has_lists = header.labels > 0 || texts.text().find(',') != std::string::npos;
  const bool may_lack_labels = has_lists || texts.find("") != IdList::kUnknown;
  const bool skips_spaces = !may_lack_labels && !header.rows &&
                            std::ranges::any_of(std::span(file.blanks.data(), file.blanks.size()),
                                                &BlankLine::is_one_space);
  if (!file.groups.empty()) file.groups.resize(file.rows(), kNoGroup);
  settle_blank_lines(file, is_whole ? header.rows : std::nullopt, may_lack_labels);
  if (file.rows() == 0) return {};

  if (!base) {
    base = file.least == 0 || file.indices.empty() ? 0 : 1;
    if (*base == 1) {
      for (std::int32_t& index : std::span(file.indices.data(), file.indices.size())) --index;
      --file.greatest;
    }
  }
  const bool hashed = hash_features > 0;
  const Index columns = hashed        ? hash_features
                        : header.rows ? header.features
                                      : static_cast<Index>(file.greatest) + 1;
  if (std::max(file.rows(), columns) > kLargestDimension) {
    refuse_file(name,
                "it has {} rows and {} features, but each must be from 1 to {}. --hash-features "
                "folds features into fewer columns.",
                file.rows(), columns, kLargestDimension);
  }
  FileContents contents{.matrix = {file.rows(), columns, file.offsets.take(), file.indices.take(),
                                   file.values.take()},
                        .index_base = base,
                        .is_hashed = hashed,
                        .states_width = hashed || header.rows,
                        .states_base = header.rows || header.commented_base,
                        .skipped_spaces = skips_spaces,
                        .groups = std::move(file.groups)};
  finish_matrix(name, contents.matrix);
  if (has_labels) {
    contents.labels =
        has_lists ? listed_labels(file.labels, header.labels) : single_labels(file.labels);
  }
  return contents;
}

}  // namespace

FileContents read_libsvm(TextReader& reader, const ReadOptions& options) {
  const std::string& name = reader.name();
  const LibsvmHeader header = read_libsvm_header(reader);
  const bool hashed = options.hash_features > 0;
  std::optional<int> base = options.index_base;
  if (!hashed && base && header.commented_base && base != header.commented_base) {
    refuse_line(name, header.comment_line,
                "it says that indices start from {}, but --index-base or the model's training file "
                "has them start from {}. Save both files alike, or remove the line if it is wrong.",
                *header.commented_base, *base);
  }
  if (!base && !hashed) base = header.commented_base;
  if (!base && (hashed || header.rows)) base = 0;
  if (!hashed && header.features > kLargestDimension) {
    refuse_file(name,
                "its header gives {} features, beyond the limit of {}. Fold them into fewer "
                "columns, as with --hash-features 1000000.",
                header.features, kLargestDimension);
  }
  IndexRule rule{static_cast<std::uint64_t>(base.value_or(0)),
                 hashed ? UINT64_MAX : kLargestDimension - (base ? 1 : 0), options.hash_features,
                 header.rows.has_value()};
  if (header.rows) rule.limit = header.features - 1;
  rule.has_fields = is_libffm(reader.head());
  rule.has_weights = starts_with_weights(name, reader.head(), options);

  for (Index rows = 0;;) {
    LibsvmFile file(name);
    reader.parse_blocks(
        LibsvmRows(name, rule), [](TextBlock block, LibsvmRows& parsed) { parsed.parse(block); },
        [&](const LibsvmRows& parsed) {
          file.append(parsed, header.rows.has_value(), rule.has_weights);
        },
        reader.blocks_a_piece());
    const bool is_last = !reader.has_more();
    if (rows == 0) refuse_title_as_row(file);
    FileContents contents =
        contents_of(file, header, base, options.hash_features, rows == 0 && is_last);
    contents.format = reader.describe(rule.has_fields    ? "libffm text"
                                      : rule.has_weights ? "LIBSVM text with label:weight"
                                                         : "LIBSVM text");
    if (rule.has_weights) contents.weights = {name, file.weights.take()};
    rows += contents.matrix.rows;
    if (is_last) {
      if (header.rows && rows != header.rows) refuse_row_count(name, *header.rows, rows);
      if (contents.matrix.rows == 0) refuse_no_rows(name, "it has 0 rows. Save it again.");
      if (reader.lacks_last_line_end()) contents.cut_line = reader.line() - 1;
      return contents;
    }
    if (contents.matrix.rows > 0) options.pieces.take(std::move(contents));
  }
}

}  // namespace sparsetrain::parsing
