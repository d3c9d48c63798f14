#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sparsetrain/types.hpp"

// How tables and logs are read. See docs/reference/tables.md.

namespace sparsetrain {

/// For files whose contents do not tell what they are.
enum class DataFormat {
  kTable,     ///< a row for each example
  kTriplets,  ///< row, column and value, in that order
  kLists,     ///< a user and then items, on each line
  kLibsvm,    ///< also with libffm's fields
  kXgboost,   ///< LIBSVM text whose lines start with label:weight
  kVw,        ///< Vowpal Wabbit's text
};

/// A column is a heading, or a number from 1. Lists of them also take ranges, such as "2-14".
struct ColumnOptions {
  std::optional<DataFormat> format{};
  std::optional<bool> header{};
  std::optional<char> delimiter{};  ///< A space stands for any run of spaces and tabs.

  // Of a table. The kinds of its other columns are inferred.
  std::vector<std::string> target{};
  std::vector<std::string> categorical{};
  std::vector<std::string> numeric{};
  std::vector<std::string> lists{};
  std::vector<std::string> text{};
  std::vector<std::string> ignore{};
  std::string id{};  ///< is carried into predictions, and matches rows to a file of labels
  std::string weight{};
  std::string group{};
  std::string time{};   ///< of a log too
  Index min_count = 0;  ///< Rarer values share one feature. If 0, it follows the number of rows.

  // Of a log. With no file of labels, they make it its own labels.
  std::string user{};
  std::string item{};
  std::string value{};  ///< "none" makes every pair 1

  /// The time in which an event's weight halves, such as "30d", or a number in the time column's
  /// own units. If empty: a model's, or else none.
  std::string half_life{};
  bool keeps_times = false;  ///< for Split::kTime, even if `time` does not name their column
};

/// What became of one column of a table or a log.
struct ColumnSummary {
  std::string name{};
  std::string role{};    ///< such as "categorical", "target", "item" or "ignored"
  std::string reason{};  ///< why it is ignored, unless that was asked for
  Index features = 0;    ///< of its own, where that is known
};

}  // namespace sparsetrain
