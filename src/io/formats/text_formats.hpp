#pragma once

#include <string_view>

#include "io/formats/text_reader.hpp"

namespace sparsetrain::parsing {

// Each judges by a reader's head().
bool is_matrix_market(std::string_view head);
bool is_libsvm(std::string_view head);
bool has_libsvm_labels(std::string_view head);

FileContents read_matrix_market(TextReader& reader);
FileContents read_libsvm(TextReader& reader, const ReadOptions& options);

struct Table;

FileContents read_triplets(TextReader& reader, const Table& table);
Labels read_label_table(TextReader& reader, const LabelledRows& rows);

/// The labels that a file's matrix stands for.
Labels matrix_as_labels(const std::string& file, FileContents contents);

}  // namespace sparsetrain::parsing
