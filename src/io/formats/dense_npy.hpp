#pragma once

#include <filesystem>

#include "io/formats/npy.hpp"
#include "sparse/sparse_matrix.hpp"

namespace sparsetrain {

/// The finished matrix of an array of shape (rows, columns) or, as one column, (rows,). Its zeros
/// never take memory.
SparseMatrix read_dense_rows(NpyReader& array);

/// Writes float32 [rows, columns], zeros included.
void write_dense_npy(const std::filesystem::path& path, const SparseMatrix& matrix);

}  // namespace sparsetrain
