#pragma once

#include <string_view>

#include "io/formats/text_reader.hpp"
#include "io/rows_to_write.hpp"

namespace sparsetrain::parsing {

// Each looks at a reader's head().
bool is_matrix_market(std::string_view head);
bool is_libsvm(std::string_view head);
bool has_libsvm_labels(std::string_view head);

FileContents read_matrix_market(TextReader& reader, const ReadOptions& options);
FileContents read_libsvm(TextReader& reader, const ReadOptions& options);

struct Table;

FileContents read_triplets(TextReader& reader, const ReadOptions& options);
FileContents read_table_as_triplets(TextReader& reader, const Table& table);
Labels read_label_table(TextReader& reader, const LabelledRows& rows);

/// The labels that a file's matrix stands for.
Labels matrix_as_labels(const std::string& file, FileContents contents);

/// Indices start from 1, and a comment says so. Without labels, each row has label 0. Throws an
/// InputError for a matrix of labels that is not all ones, or names with spaces, commas, : or #.
void write_libsvm(ByteSink& sink, const RowsToWrite& rows);
void write_matrix_market(ByteSink& sink, const RowsToWrite& rows);

/// Without ids, it writes positions from 0. An empty row or column is kept as an entry of 0.
void write_triplets(ByteSink& sink, const RowsToWrite& rows, char delimiter);

/// With a header, as read_label_table() reads it.
void write_text_labels(ByteSink& sink, const RowsToWrite& rows, char delimiter);

}  // namespace sparsetrain::parsing
