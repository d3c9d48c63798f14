#pragma once

#include <string_view>

#include "io/formats/libsvm_dialect.hpp"
#include "io/formats/text_reader.hpp"
#include "io/rows_to_write.hpp"

namespace sparsetrain::parsing {

/// Looks at a reader's head().
bool is_matrix_market(std::string_view head);

/// Throws an InputError that names the format, if it is one that is known and not read. Unless the
/// text `is_table`, that includes near misses of LIBSVM's.
void refuse_foreign(const std::string& file, std::string_view head, bool is_table);

FileContents read_matrix_market(TextReader& reader, const ReadOptions& options);
FileContents read_libsvm(TextReader& reader, const ReadOptions& options);

/// Indices start from 1, and a comment says so. Without labels, each row has label 0. Throws an
/// InputError for a matrix of labels that is not all ones, or names with spaces, commas, : or #.
void write_libsvm(ByteSink& sink, const RowsToWrite& rows);
void write_matrix_market(ByteSink& sink, const RowsToWrite& rows);

/// Without ids, it writes positions from 0. An empty row or column is kept as an entry of 0.
void write_triplets(ByteSink& sink, const RowsToWrite& rows, char delimiter);

/// With a header, as read_label_table() reads it.
void write_text_labels(ByteSink& sink, const RowsToWrite& rows, char delimiter);

}  // namespace sparsetrain::parsing
