#include <algorithm>
#include <vector>

#include "io/formats/coordinates.hpp"
#include "io/formats/numbers.hpp"
#include "io/formats/text_formats.hpp"
#include "io/no_rows.hpp"

namespace sparsetrain::parsing {
namespace {

struct MarketHeader {
  bool is_array = false;
  bool is_pattern = false;
  float mirror = 0;  ///< what an entry is multiplied by across the diagonal, or 0
  Index rows = 0;
  Index columns = 0;
  std::uint64_t entries = 0;

  /// An array holds its columns from this row down.
  Index first_row(Index column) const { return mirror == 0 ? 0 : column + (mirror < 0 ? 1 : 0); }
};

struct MarketEntry {
  std::int32_t row;
  std::int32_t column;
  float value;
};

bool is_market_comment(std::string_view line) { return trimmed(line).starts_with('%'); }

bool is_market_banner(std::string_view line) {
  // Even a damaged one, since the lines below it would pass for triplets.
  const std::string lower = in_lower_case(line);
  return lower.find("%matrixmarket") != std::string::npos || lower.starts_with("%% matrixmarket");
}

/// Skips to the next line that is `wanted`, and takes it. It is empty if there is none.
template <class Wanted>
std::string take_market_line(TextReader& reader, const Wanted& wanted) {
  for (std::string_view head; !(head = reader.head()).empty();) {
    const std::string line(take_line(head));
    reader.skip_line();
    if (wanted(line)) return line;
  }
  return "";
}

MarketHeader read_market_banner(TextReader& reader) {
  const std::string banner = in_lower_case(take_market_line(reader, is_market_banner));
  std::string_view words = banner;
  words.remove_prefix(std::min(words.find("matrixmarket"), words.size()));
  take_word(words);
  const auto choose = [&](std::initializer_list<std::string_view> choices) {
    const std::string_view word = take_word(words);
    if (word == "complex") {
      refuse_file(reader.name(),
                  "its values are complex, but a network's inputs are real. Save the real part or "
                  "the magnitude.");
    }
    if (std::ranges::count(choices, word) == 0) {
      refuse_line(reader.name(), reader.line() - 1,
                  "the banner has {} where a word such as \"{}\" belongs. It should read like "
                  "\"%%MatrixMarket matrix coordinate real general\".",
                  shown(word), *choices.begin());
    }
    return word;
  };
  MarketHeader header;
  choose({"matrix"});
  header.is_array = choose({"coordinate", "array"}) == "array";
  header.is_pattern =
      choose({"real", "double", "integer", "unsigned-integer", "pattern"}) == "pattern";
  const std::string_view symmetry = choose({"general", "symmetric", "skew-symmetric", "hermitian"});
  if (symmetry != "general") header.mirror = symmetry == "skew-symmetric" ? -1 : 1;
  if (header.is_array && header.is_pattern) {
    refuse_line(reader.name(), reader.line() - 1,
                "an array cannot be a pattern. Correct the banner.");
  }
  return header;
}

MarketHeader read_market_header(TextReader& reader) {
  MarketHeader header = read_market_banner(reader);
  const std::string sizes = take_market_line(reader, [](std::string_view line) {
    return !trimmed(line).empty() && !is_market_comment(line);
  });
  const Index line = reader.line() - 1;
  std::string_view words = sizes;
  const std::optional<std::uint64_t> rows = whole_from(take_word(words));
  const std::optional<std::uint64_t> columns = whole_from(take_word(words));
  const std::optional<std::uint64_t> entries = header.is_array ? 0 : whole_from(take_word(words));
  if (!rows || !columns || !entries || !take_word(words).empty()) {
    refuse_line(reader.name(), line, "{} should give the numbers of {}. Start any comment with %.",
                shown(sizes), header.is_array ? "rows and columns" : "rows, columns and entries");
  }
  if (*rows == 0) {
    refuse_no_rows(reader.name(), "line {}: the matrix has 0 rows. Save it again.", line);
  }
  if (*columns == 0 || std::max(*rows, *columns) > kLargestDimension) {
    refuse_line(reader.name(), line,
                "the matrix has {} rows and {} columns, but each must be from 1 to {}. Save one "
                "within those limits.",
                *rows, *columns, kLargestDimension);
  }
  if (header.mirror != 0 && *rows != *columns) {
    refuse_line(reader.name(), line,
                "a matrix of {} rows and {} columns cannot be symmetric. Write \"general\" in the "
                "banner.",
                *rows, *columns);
  }
  header.rows = static_cast<Index>(*rows);
  header.columns = static_cast<Index>(*columns);
  header.entries = *entries;
  if (header.is_array) {
    const std::uint64_t longest = header.rows - header.first_row(0);
    header.entries = header.mirror == 0 ? *rows * *columns : longest * (longest + 1) / 2;
  }
  return header;
}

void parse_market_block(std::string_view file, const MarketHeader& header, TextBlock block,
                        std::vector<MarketEntry>& entries) {
  entries.clear();
  for (Index line = block.first_line; !block.text.empty(); ++line) {
    std::string_view words = take_line(block.text);
    std::string_view word = take_word(words);
    if (word.empty() || word.front() == '%') continue;
    if (header.is_array) {
      for (; !word.empty(); word = take_word(words)) {
        entries.push_back({0, 0, finite_value(file, line, word)});
      }
      continue;
    }
    const auto position = [&](std::string_view text, Index size, std::string_view noun) {
      const std::uint64_t number = whole_from(text).value_or(0);
      if (number == 0 || number > static_cast<std::uint64_t>(size)) {
        refuse_line(
            file, line,
            "the {} index {} is not a whole number from 1 to {}, the declared size. Correct "
            "the entry or the size.",
            noun, shown(text), size);
      }
      return static_cast<std::int32_t>(number - 1);
    };
    const std::int32_t row = position(word, header.rows, "row");
    const std::int32_t column = position(take_word(words), header.columns, "column");
    entries.push_back(
        {row, column, header.is_pattern ? 1 : finite_value(file, line, take_word(words))});
    if (word = take_word(words); !word.empty() && word.front() != '%') {
      refuse_line(file, line, "{} follows a whole entry. Remove it, or correct the banner.",
                  shown(word));
    }
  }
}

}  // namespace

bool is_matrix_market(std::string_view head) {
  // A title above the banner does no harm.
  for (int line = 0; line < 20 && !head.empty(); ++line) {
    if (is_market_banner(take_line(head))) return true;
  }
  return false;
}

FileContents read_matrix_market(TextReader& reader, const ReadOptions& /*options*/) {
  const MarketHeader header = read_market_header(reader);
  Coordinates coordinates(reader.name());
  std::uint64_t count = 0;
  Index row = header.first_row(0) - 1;
  Index column = 0;
  reader.parse_blocks(
      std::vector<MarketEntry>(),
      [&](TextBlock block, std::vector<MarketEntry>& entries) {
        parse_market_block(reader.name(), header, block, entries);
      },
      [&](const std::vector<MarketEntry>& entries) {
        for (const MarketEntry& entry : entries) {
          if (++count > header.entries) continue;
          if (!header.is_array) {
            row = entry.row;
            column = entry.column;
          } else if (++row == header.rows) {
            row = header.first_row(++column);
          }
          coordinates.add(row, column, entry.value);
          if (row != column) coordinates.add(column, row, header.mirror * entry.value);
        }
      });
  if (count != header.entries) {
    refuse_file(reader.name(), "its header gives {} entries, but {} follow. {}", header.entries,
                count,
                count < header.entries ? "It may be truncated: copy or save it again."
                                       : "Correct the header.");
  }
  return {.format = reader.describe("Matrix Market"),
          .matrix = coordinates.finish(header.rows, header.columns),
          .is_dense = header.is_array};
}

}  // namespace sparsetrain::parsing
