#pragma once

#include <string>
#include <string_view>

#include "io/file_contents.hpp"

// What was read of a file, as bytes for another rank of the same program.

namespace sparsetrain {

/// Whether packed() keeps all of it: it is a matrix whose rows and columns go by position.
bool can_be_packed(const FileContents& piece);

std::string packed(const FileContents& piece);
FileContents unpacked_piece(std::string_view bytes);

}  // namespace sparsetrain
