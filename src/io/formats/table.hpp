#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/formats/numbers.hpp"
#include "io/formats/records.hpp"

namespace sparsetrain::parsing {

struct SampleRecord {
  std::vector<std::string> fields;  ///< up to the last that is not empty
  Index line = 0;
  bool has_quoted_id = false;

  Index size() const { return std::ssize(fields); }
  std::string_view operator[](Index i) const {
    return i < size() ? std::string_view(fields[i]) : "";
  }
};

/// How CSV or TSV is laid out, as its first records show.
struct Table {
  char delimiter = kSingleColumn;
  Index margin = 0;  ///< Empty columns on the left. Nothing else here counts them.
  Index width = 0;
  SampleRecord header{};             ///< It has no fields if there is none.
  std::vector<SampleRecord> sample;  ///< the first records of data, of which there is one at least

  bool has_header() const { return !header.fields.empty(); }

  /// 1 if the first column is a data frame's index, which comes before two more; otherwise 0.
  Index index_columns() const;

  /// Whether the header calls this column something like user_id or item.
  bool names_ids(Index column) const;

  bool all_numbers(Index column) const;
  bool has_fractions(Index column) const;  ///< among nothing but numbers
};

/// Whether spaces may part fields of any kind. In a column of labels they may be part of a name.
enum class Spaces { kPartAnything, kPartNumbers };

/// Finds the delimiter, and the header below any title. In a single column it looks for neither of
/// those. `rows`, if it is known, settles whether the first line is a header where nothing else
/// does.
Table sniff_dialect(TextReader& reader, Spaces spaces, std::optional<Index> rows = {});

/// Whether a heading is one of these words, in any case and with any plural s.
bool is_heading_for(std::string_view heading, std::string_view words);

inline constexpr std::string_view kLabelHeadings =
    "label class classe category target y outcome response";

/// One block of a table's data: some fields of each record as text, and some as numbers.
struct TablePiece {
  Records records;
  std::vector<Index> lines{};
  std::vector<std::string_view> texts{};  ///< [lines, text fields]
  std::vector<float> numbers{};           ///< [lines, number fields]
  DecimalMarks marks{};
};

struct TableFields {
  Range texts;
  Range numbers;
  Index ids = 0;  ///< how many of the texts may not be empty
};

/// Reads the data on all cores, and calls `merge` for each block in order.
void read_table(TextReader& reader, const Table& table, const TableFields& fields,
                const std::function<void(const TablePiece&)>& merge);

/// Why a table of three columns or more is not triplets, if its sample shows that.
std::optional<std::string> why_not_triplets(const Table& table);

}  // namespace sparsetrain::parsing
