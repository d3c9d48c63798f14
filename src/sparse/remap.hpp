#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "encoding/id_list.hpp"
#include "sparse/sparse_matrix.hpp"

// Moves a matrix's columns and rows to where another file, or a model, has them.

namespace sparsetrain {

/// The new place of a column. One that is out of range drops it.
using ColumnMap = std::function<Index(std::int32_t)>;

struct Dropped {
  Index columns = 0;  ///< of those that have entries
  Index entries = 0;
  Index kept_entries = 0;
  std::int32_t example = 0;  ///< one of those columns
  std::string example_id{};  ///< its name, for labels

  bool is_most() const { return entries > kept_entries; }
};

/// Entries that meet are summed. `file` is for messages.
Dropped move_columns(std::string_view file, SparseMatrix& matrix, Index columns,
                     const ColumnMap& map);

/// The same on a copy.
std::shared_ptr<const SparseMatrix> with_moved_columns(std::string_view file,
                                                       const SparseMatrix& matrix, Index columns,
                                                       const ColumnMap& map,
                                                       Dropped* dropped = nullptr);

/// Takes each of `ids` to its place among `known`.
ColumnMap by_id(const IdList& ids, const IdList& known);

/// For --hash-features: hashes each column's id or, with no ids, its number plus `shift`.
ColumnMap by_hash(const IdList* ids, Index columns, Index shift = 0, bool hashes_spellings = false);

/// Some rows of a matrix, in their order. A row number below 0 gives an empty row.
SparseMatrix take_rows(const SparseMatrix& matrix, std::span<const std::int32_t> rows);

SparseMatrix copy_of(const SparseMatrix& matrix);

/// What brings each row to length 1.
Array<float> unit_scales(const SparseMatrix& matrix);

bool are_equal(const SparseMatrix& a, const SparseMatrix& b);

/// `ids` and, after them, those of `more` that are new. Either of them may be null.
std::shared_ptr<const IdList> extended(std::shared_ptr<const IdList> ids, const IdList* more);

/// How many of `ids` are among `known`.
Index count_known(const IdList& ids, const IdList& known);

/// Each id as a number, or nothing unless all are whole numbers of 0 or more.
std::vector<Index> as_whole_numbers(const IdList& ids);

}  // namespace sparsetrain
