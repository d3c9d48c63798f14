#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sparsetrain/columns.hpp"
#include "sparsetrain/types.hpp"

namespace sparsetrain {

struct Encoding;  ///< Internal.

/// What a model takes and gives.
struct Schema {
  Index features = 0;
  Task task = Task::kMulticlass;

  /// For a binary or multi-class task: the user's classes as text, in the outputs' order.
  std::vector<std::string> classes{};
  Index label_columns = 0;  ///< for a multi-label task or a regression: one for each output

  /// The index base, hashing and ids by which files become features and outputs. Null for none.
  std::shared_ptr<const Encoding> encoding{};

  /// UTF-8 text that the model file keeps for its caller. It changes no result.
  std::map<std::string, std::string> metadata{};

  /// The user's class or item id for an output, or else its number.
  std::string output_name(Index output) const;

  /// The columns that the model looks for in a table, a log or a file of labels.
  std::vector<ColumnSummary> fields() const;
};

}  // namespace sparsetrain
