#pragma once

#include "io/file_contents.hpp"
#include "io/formats/npy.hpp"
#include "io/rows_to_write.hpp"

namespace sparsetrain {

/// The finished matrix of an array of shape (rows, columns) or, as one column, (rows,). Its zeros
/// never take memory.
SparseMatrix read_dense_rows(NpyReader& array);
FileContents read_dense_npy(ByteSource source, const ReadOptions& options);

/// Writes float32 [rows, columns], zeros included.
void write_dense_npy(ByteSink& sink, const RowsToWrite& rows);

}  // namespace sparsetrain
