#pragma once

#include <optional>
#include <span>

#include "base/array.hpp"
#include "encoding/table_encoding.hpp"
#include "kernels/math/row_table.hpp"
#include "model/network.hpp"
#include "sparsetrain/predictor.hpp"

namespace sparsetrain::serve {

/// What a Workspace holds for a table's row.
struct EncodedFields {
  Array<Index> places;  ///< [the model's columns] where each is among the caller's fields
  Array<std::int32_t> columns;
  Array<float> values;
};

/// Turns a table's row of named values into features, as TableReader does for a file.
class FieldReader {
 public:
  /// The caller's fields, which C lays out differently.
  struct Fields {
    const void* first;
    Index count;
    Field (*at)(const void* first, Index i);
  };

  explicit FieldReader(const Network& network);

  Index count() const { return names_.size(); }
  const std::string& name(Index field) const;
  void reserve(EncodedFields& room) const;

  /// `sums` has RowReader::room() entries. Counts the cells that the model does not know into
  /// `unknown`. Throws an InputError.
  SparseRow encode(const Fields& fields, std::span<Entry> sums, EncodedFields& room,
                   Index& unknown) const;

 private:
  void find_places(const Fields& fields, std::span<Index> places) const;

  Index features_;
  IdList names_;
  std::optional<CellEncoder> encoder_;
};

}  // namespace sparsetrain::serve
