#pragma once

#include <filesystem>

#include "io/bytes/byte_source.hpp"
#include "io/file_contents.hpp"

namespace sparsetrain {

/// Reads a file of scipy.sparse.save_npz, which starts with kZipMagic. A 1-D array is one column.
/// Only CSR can be read in pieces.
FileContents read_npz(ByteSource source, const Pieces<FileContents>& pieces = {});

/// Writes a CSR array as save_npz does.
void write_npz(const std::filesystem::path& path, const SparseMatrix& matrix);

}  // namespace sparsetrain
