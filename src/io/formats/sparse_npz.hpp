#pragma once

#include "io/bytes/byte_source.hpp"
#include "io/file_contents.hpp"
#include "io/rows_to_write.hpp"

namespace sparsetrain {

/// Reads a file of scipy.sparse.save_npz, which starts with kZipMagic. A 1-D array is one column.
/// Only CSR can be read in pieces.
FileContents read_npz(ByteSource source, const ReadOptions& options = {});

/// Writes a CSR array as save_npz does.
void write_npz(ByteSink& sink, const RowsToWrite& rows);

}  // namespace sparsetrain
