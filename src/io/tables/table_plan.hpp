#pragma once

#include <functional>
#include <memory>

#include "encoding/encoding.hpp"
#include "io/tables/table_source.hpp"
#include "sparsetrain/dataset.hpp"

namespace sparsetrain::parsing {

using TableUse = std::function<void(TableSource&)>;

/// The parts of a table, which can be opened any number of times.
struct TableParts {
  std::string name;
  Index count = 1;

  /// Throws NoRows for a part that has none.
  std::function<void(Index part, const TableHints&, const TableUse&)> open{};
};

/// What each column of a table is for, and how those that give features are encoded.
struct TablePlan {
  /// Reads the whole table, unless the options have a model whose encoding serves as it is.
  TablePlan(const TableParts& parts, const DataOptions& options);

  /// Where the columns lie in a part: those of the encoding, the targets, and any weight, group,
  /// time and id.
  std::vector<Index> columns_in(const TableLayout& layout) const;

  TableHints hints;
  Encoding encoding;
  Index features = 0;

  // As this table names them.
  std::vector<std::string> inputs;  ///< [the encoding's columns]
  std::vector<std::string> targets;
  std::string weight;
  std::string group;
  std::string time;
  std::string id;

  std::vector<ColumnSummary> fields;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

}  // namespace sparsetrain::parsing
