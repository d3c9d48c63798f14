#pragma once

#include "encoding/table_encoding.hpp"
#include "io/stored_ids.hpp"
#include "io/tables/table_plan.hpp"

namespace sparsetrain::parsing {

/// Reads the parts of a table as features, labels and weights, by one plan.
class TableReader {
 public:
  /// Throws an InputError.
  TableReader(TableParts parts, const DataOptions& options);

  const TablePlan& plan() const { return plan_; }

  /// Each part is read once, in order.
  FileContents read(Index part, const Pieces<FileContents>& pieces);

  /// Those of the rows that were read. Null unless the table has a column of ids.
  std::shared_ptr<const StoredIds> ids() const { return ids_; }

  /// Adds how the table was read, and what in it the model does not know.
  void describe(std::vector<std::string>& notes, std::vector<std::string>& warnings) const;

 private:
  struct EncodedRows;
  class Piece;

  /// Of a column's cells that are not missing.
  struct Counts {
    Index known = 0;
    Index unknown = 0;

    void add(CellEncoder::Outcome outcome) {
      known += outcome == CellEncoder::Outcome::kKnown ? 1 : 0;
      unknown += outcome == CellEncoder::Outcome::kUnknown ? 1 : 0;
    }
  };

  /// What a column of numbers gives for one of the small counts.
  struct CountEntries {
    std::array<std::pair<std::int32_t, float>, 4> entries{};
    Index size = 0;
  };

  void encode_small_counts();
  FileContents read(TableSource& source, const Pieces<FileContents>& pieces);

  void encode_categories(Index column, const Cells& cells, Range some, EncodedRows& rows) const;

  /// Returns the first row that cannot be read, or the end.
  Index encode_column(Index column, const Cells& cells, Range some, EncodedRows& rows) const;
  void encode(const TableLayout& layout, const Cells& cells, EncodedRows& rows) const;

  TableParts parts_;
  TablePlan plan_;
  CellEncoder encoder_;
  bool is_for_model_;
  bool wants_lists_;
  std::shared_ptr<StoredIds> ids_;
  std::vector<Counts> counts_;
  std::vector<std::vector<CountEntries>> small_counts_;  ///< [columns, kSmallCounts or none]
  Index empty_records_ = 0;
};

}  // namespace sparsetrain::parsing
