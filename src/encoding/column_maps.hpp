#pragma once

#include <memory>
#include <vector>

#include "encoding/id_list.hpp"
#include "sparse/remap.hpp"

// From the ids or numbers of a file's columns to those of a model or of another file.

namespace sparsetrain {

/// Takes each of `ids` to its place among `known`.
ColumnMap by_id(const IdList& ids, const IdList& known);

/// For --hash-features: hashes each column's id or, with no ids, its number plus `shift`.
ColumnMap by_hash(const IdList* ids, Index columns, Index shift = 0, bool hashes_spellings = false);

/// `ids` and, after them, those of `more` that are new. Either of them may be null.
std::shared_ptr<const IdList> extended(std::shared_ptr<const IdList> ids, const IdList* more);

/// How many of `ids` are among `known`.
Index count_known(const IdList& ids, const IdList& known);

/// Each id as a number, or nothing unless all are whole numbers of 0 or more.
std::vector<Index> as_whole_numbers(const IdList& ids);

}  // namespace sparsetrain
