#pragma once

#include "io/bytes/byte_source.hpp"
#include "io/bytes/codec.hpp"

namespace sparsetrain {

/// The bytes that `packed` holds. Files of gzip or bzip2 may be several joined, as pigz, bgzip and
/// pbzip2 write them.
ByteSource decompress(ByteSource packed, Compression compression);

}  // namespace sparsetrain
