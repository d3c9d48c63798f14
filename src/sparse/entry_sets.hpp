#pragma once

#include "sparse/sparse_matrix.hpp"

// Matrices of one shape, as sets of entries.

namespace sparsetrain {

/// Of the same shape, with entries for the caller to fill.
SparseMatrix with_offsets(const SparseMatrix& like, Array<Index> offsets);

/// The entries of `matrix` where `mask` has none.
SparseMatrix without(const SparseMatrix& matrix, const SparseMatrix& mask);

/// Has an entry wherever either has one.
SparseMatrix either_of(const SparseMatrix& first, const SparseMatrix& second);

/// Gives `ratings` an entry wherever `passed` has one. A sparse matrix cannot hold a rating of 0,
/// so the least normal float stands for it.
void state_zeros(SparseMatrix& ratings, const SparseMatrix& passed);

/// Returns how many entries it removed.
Index drop_negatives(SparseMatrix& matrix);

}  // namespace sparsetrain
