#pragma once

#include <functional>

#include "io/bytes/byte_sink.hpp"
#include "io/formats/spreadsheet.hpp"
#include "io/labels.hpp"

namespace sparsetrain {

/// A matrix, its labels or both, which a writer may read as often as it needs, a chunk at a time.
struct RowsToWrite {
  struct Chunk {
    std::shared_ptr<const SparseMatrix> matrix;
    std::shared_ptr<const Labels> labels{};
  };

  Index rows = 0;
  Index columns = 0;
  Index nonzeros = 0;
  std::function<Chunk(Index chunk)> read{};
  Index chunks = 1;
  const IdList* row_ids = nullptr;
  const IdList* column_ids = nullptr;
  FormulaMarker* formulas = nullptr;  ///< for CSV and TSV

  /// Calls `visit(chunk, first_row)`.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (Index i = 0, first = 0; i < chunks; ++i) {
      const Chunk chunk = read(i);
      visit(chunk, first);
      first += chunk.matrix ? chunk.matrix->rows : chunk.labels->rows();
    }
  }

  bool any_label(const std::function<bool(long double)>& is_such) const {
    bool found = false;
    for_each([&](const Chunk& chunk, Index) {
      found = found || std::ranges::any_of(chunk.labels->numbers, is_such);
    });
    return found;
  }
};

}  // namespace sparsetrain
