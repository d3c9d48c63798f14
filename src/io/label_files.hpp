#pragma once

#include <functional>

#include "io/formats.hpp"

namespace sparsetrain {

/// Throws an InputError if one of their numbers is infinite.
void require_no_infinity(const Labels& labels);

/// Asks for the rows' names in order. An empty one is no label.
Labels named_labels(const std::string& file, Index rows,
                    const std::function<std::string(Index)>& name_of_row);

/// A matrix of one column that is neither a list nor an item becomes a number for each row.
Labels without_lone_column(Labels labels);

// A .npy array of names, of numbers, or a matrix with its zeros.
Labels read_npy_labels(ByteSource source, const Pieces<Labels>& pieces);
void write_npy_labels(ByteSink& sink, const RowsToWrite& rows);

}  // namespace sparsetrain
