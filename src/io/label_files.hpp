#pragma once

#include <filesystem>
#include <functional>

#include "io/formats/text_files.hpp"

namespace sparsetrain {

/// Reads any format, which the file's contents tell.
Labels read_labels(const std::filesystem::path& path, const LabelledRows& rows = {},
                   const Pieces<Labels>& pieces = {});

/// Throws an InputError if one of their numbers is infinite.
void require_no_infinity(const Labels& labels);

/// Asks for the rows' names in order. An empty one is no label.
Labels named_labels(const std::string& file, Index rows,
                    const std::function<std::string(Index)>& name_of_row);

/// A matrix of one column that is neither a list nor an item becomes a number for each row.
Labels without_lone_column(Labels labels);

/// Writes a .npy array, atomically: of names, of numbers, or a matrix with its zeros.
void write_npy_labels(const std::filesystem::path& path, const Labels& labels);

}  // namespace sparsetrain
