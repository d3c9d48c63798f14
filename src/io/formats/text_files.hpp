#pragma once

#include <limits>
#include <optional>

#include "base/machine.hpp"
#include "io/bytes/byte_sink.hpp"
#include "io/bytes/byte_source.hpp"
#include "io/file_contents.hpp"
#include "io/formats/spreadsheet.hpp"
#include "sparsetrain/errors.hpp"

namespace sparsetrain {

/// How the parsing of text is shared out. None of it changes what a file is read as.
struct TextSplit {
  int threads = usable_cores();
  Index block_bytes = Index{1} << 18;
  Index blocks_a_piece = std::numeric_limits<Index>::max();  ///< of LIBSVM text

  /// For Pieces::bytes.
  static TextSplit into_pieces(Index bytes);
};

/// Text that cannot be features, such as a single column, but which read_text_labels() may take.
class NotFeatures : public InputError {
 public:
  using InputError::InputError;
};

/// Reads LIBSVM text, Matrix Market or triplets, whichever the first lines show it to be. Bytes
/// that are not text are refused with a list of the formats that are read, so try the binary ones
/// first.
FileContents read_text(ByteSource& source, const ReadOptions& options, const TextSplit& split = {});

/// What is known of the data whose labels are read.
struct LabelledRows {
  std::optional<Index> count{};  ///< It tells whether the first of a column of names is a header.
  bool have_ids = false;         ///< Then the first of several fields is a row's id.
};

/// Reads a label a line, id,label pairs, a table of numbers, triplets (if the rows have ids), the
/// labels of LIBSVM text, or Matrix Market. A matrix may have a single column. The caller still
/// checks the number of rows. A first field that only numbers the lines gives no `row_ids`.
Labels read_text_labels(ByteSource& source, const LabelledRows& rows, const TextSplit& split = {},
                        const std::function<void(Labels)>& take_piece = nullptr);

// The writers leave commit() to the caller.

/// Indices start from 1, and a comment says so. Without labels, each row has label 0. Throws an
/// InputError for labels that the format cannot hold: a matrix that is not all ones, or names with
/// spaces, commas, : or #.
void write_libsvm(ByteSink& sink, const SparseMatrix& matrix, const Labels* labels);

void write_matrix_market(ByteSink& sink, const SparseMatrix& matrix);

/// Without ids, it writes positions from 0. An empty row or column is kept as an entry of 0.
void write_triplets(ByteSink& sink, const SparseMatrix& matrix, const IdList* row_ids,
                    const IdList* column_ids, char delimiter, FormulaMarker& formulas);

/// CSV or TSV with a header, as read_text_labels() reads it.
void write_text_labels(ByteSink& sink, const Labels& labels, char delimiter,
                       FormulaMarker& formulas);

}  // namespace sparsetrain
