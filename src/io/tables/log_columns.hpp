#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/tables/table_source.hpp"

// Which columns of a log are its user, its item, its value and its time.

namespace sparsetrain::parsing {

struct LogColumns {
  Index user = 0;
  Index item = 1;
  std::optional<Index> value{};
  std::optional<Index> time{};      ///< if it is to be read
  std::optional<char> separator{};  ///< where a cell lists several items
  bool are_named = false;           ///< by flags or by a model

  std::vector<ColumnSummary> fields{};
  std::vector<std::string> warnings{};
};

/// Those that are not empty, less any that only number the lines.
std::vector<Index> columns_after_indexes(const TableLayout& layout);

/// Why a table is not plainly lines of row, column and value. Empty if it is.
std::string why_not_log(const TableLayout& layout);

/// Those that the options name or, where that is plain, the first. Otherwise it throws an
/// InputError that ends in a command to try: NotFeatures if the file could hold labels.
LogColumns choose_log_columns(const TableLayout& layout, const ReadOptions& options);

}  // namespace sparsetrain::parsing
