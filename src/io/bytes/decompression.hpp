#pragma once

#include "io/bytes/byte_source.hpp"
#include "io/bytes/codec.hpp"

namespace sparsetrain {

/// The bytes that `packed` holds. A file may be several streams joined, as pigz, bgzip, pbzip2 and
/// pzstd write them.
ByteSource decompress(ByteSource packed, Compression compression);

}  // namespace sparsetrain
