#pragma once

#include <functional>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/formats/numbers.hpp"
#include "sparsetrain/columns.hpp"

// Delimited text, Parquet files and data frames meet in one form: batches of columns, whose cells
// are text. Tables, logs and labels are all read from that.

namespace sparsetrain::parsing {

inline constexpr Index kMostColumns = Index{1} << 14;
inline constexpr Index kLongestCell = Index{16} << 20;
inline constexpr Index kLongestRecord = Index{64} << 20;

struct SampleRecord {
  std::vector<std::string> fields;  ///< up to the last that is not empty
  Index line = 0;
  Index written = 0;  ///< fields, empty ones included
  bool has_quoted_id = false;

  Index size() const { return std::ssize(fields); }
  std::string_view operator[](Index i) const {
    return i < size() ? std::string_view(fields[i]) : "";
  }
};

/// What a table's first records show of it.
struct TableLayout {
  std::string file;
  std::string format;     ///< in words, such as "Parquet"
  std::string dialect{};  ///< of delimited text, such as "commas and a header on line 1"
  std::string_view record_noun = "line";
  char delimiter = ',';
  Index width = 0;
  SampleRecord header{};               ///< It has no fields if there is none.
  std::vector<SampleRecord> sample{};  ///< the first records of data: one at least
  std::vector<Index> vectors{};        ///< the columns that the format says are vectors

  /// [width] printable and all different. A column with no heading has its number from 1.
  std::vector<std::string> names{};

  /// Sets `names`. Throws an InputError if there are too many columns.
  void name_columns();

  bool has_header() const { return !header.fields.empty(); }

  /// Those with a heading, or with anything in the sample.
  std::vector<Index> filled_columns() const;

  /// The share of the sample's cells that pass the test, of those that are not missing. 0 for none.
  double share_of(Index column, const std::function<bool(std::string_view)>& test) const;
  Index distinct_in(Index column) const;

  /// By its name alone.
  std::optional<Index> find_name(std::string_view name) const;

  /// By its heading or number, or a range of numbers. Throws an InputError that names the flag.
  std::vector<Index> find(std::string_view flag, std::string_view columns) const;
  Index find_one(std::string_view flag, std::string_view column) const;

  /// How a flag names it, as a word for a shell.
  std::string argument_for(Index column) const;

  /// For messages: the first few names.
  std::string listed_names() const;

  /// A sentence on how the file is laid out, and on what each column became.
  std::string reading(const std::vector<ColumnSummary>& fields) const;

  /// The finite number in a cell of the named column, where True is 1. Throws an InputError.
  float number_at(Index line, std::string_view column, std::string_view cell,
                  DecimalMarks& marks) const;

  /// Throws an InputError if the cell is beyond kLongestCell.
  void check_length(Index line, Index column, std::string_view cell) const;

  template <class... Args>
  [[noreturn]] void refuse_at(Index line, fmt::format_string<Args...> message,
                              Args&&... args) const {
    refuse_file(file, "{} {}: {}", record_noun, line,
                fmt::format(message, std::forward<Args>(args)...));
  }
};

/// Some rows of the columns that were asked for. Only a log's quoted ids keep spaces around them.
class Cells {
 public:
  Index rows() const { return std::ssize(lines); }
  void clear(Index width);

  /// A copy that lasts until clear().
  std::string_view keep(std::string_view text);

  std::vector<std::vector<std::string_view>> columns;
  std::vector<Index> lines;  ///< [rows] for messages

 private:
  std::pmr::monotonic_buffer_resource kept_;
};

/// What is done with each batch, as in OrderedWork.
struct CellWork {
  std::vector<Index> columns;
  std::function<void(const Cells&, Index thread)> parse{};
  std::function<void(const Cells&, Index thread, Index stage)> merge{};
  Index stages = 1;
  std::function<bool()> goes_on{};  ///< asked before each batch
};

/// A table that is read once. Every failure is an InputError.
class TableSource {
 public:
  virtual ~TableSource() = default;

  const TableLayout& layout() const { return layout_; }
  virtual Index threads() const = 0;

  /// Returns how many records it skipped because they held delimiters alone.
  virtual Index read(const CellWork& work) = 0;

 protected:
  TableLayout layout_;
};

/// What is known of a table before it is opened.
struct TableHints {
  std::optional<DataFormat> format{};
  std::optional<char> delimiter{};
  std::optional<bool> header{};

  std::vector<std::string> names{};  ///< A line that has one of them is the header.

  /// That of the first part, for a later one that has none of its own.
  std::vector<std::string> first_header{};

  std::optional<Index> rows{};     ///< It may settle whether the first line is a header.
  bool names_have_spaces = false;  ///< as a class's may, so spaces part only numbers
  bool has_free_text = false;      ///< Any line may be a record, and each must have all its fields.
  Index piece_bytes = 0;           ///< as Pieces::bytes
};

/// The hints that the flags give.
TableHints hints_from(const ColumnOptions& options);

}  // namespace sparsetrain::parsing
