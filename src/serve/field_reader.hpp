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
  Array<std::int32_t> own_columns;  ///< those of them that each candidate gives
  Array<Entry> candidate;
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

    static Fields of(std::span<const Field> fields) {
      return {fields.data(), std::ssize(fields),
              [](const void* all, Index i) { return static_cast<const Field*>(all)[i]; }};
    }
    Field operator[](Index i) const { return at(first, i); }
  };

  explicit FieldReader(const Network& network);

  Index count() const { return names_.size(); }
  const std::string& name(Index field) const;
  void reserve(EncodedFields& room) const;

  /// `sums` has RowReader::room() entries. Counts the cells that the model does not know into
  /// `unknown`. Throws an InputError.
  SparseRow encode(const Fields& fields, std::span<Entry> sums, EncodedFields& room,
                   Index& unknown) const;

  /// The same for the context of `count` candidates, for which it prepares `room`.
  struct Context {
    std::span<const Entry> entries;  ///< ascending
    Index own_columns;
    Index fields_each;
  };
  Context encode_context(const Fields& context, const Fields& candidates, Index count,
                         std::span<Entry> sums, EncodedFields& room, Index& unknown) const;

  /// The entries of one of those candidates, which lie in `room` until the next. It adds to
  /// `unknown`.
  std::span<const Entry> encode_candidate(const Context& context, const Fields& candidates,
                                          Index candidate, EncodedFields& room,
                                          Index& unknown) const;

 private:
  /// Notes where the first `count` fields are, from `first_place` on.
  void find_places(const Fields& fields, Index count, Index first_place,
                   std::span<Index> places) const;

  /// Returns the new end of the entries in `sums`.
  Entry* add_cell(Index column, const Field& field, std::span<Entry> sums, Entry* end,
                  Index& unknown) const;

  Index features_;
  IdList names_;
  std::optional<CellEncoder> encoder_;
};

}  // namespace sparsetrain::serve
