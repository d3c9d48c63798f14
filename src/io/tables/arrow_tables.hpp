#pragma once

#include <functional>
#include <memory>

#include "io/tables/arrow_abi.hpp"
#include "io/tables/table_source.hpp"

namespace sparsetrain::parsing {

inline constexpr std::string_view kParquetMagic = "PAR1";

/// Apache Arrow reads it, in a module that is loaded at the first call.
std::unique_ptr<TableSource> open_parquet(ByteSource source);

/// Takes the stream over and holds its batches, with no copy, so that they can be read again.
std::function<std::unique_ptr<TableSource>()> hold_stream(const std::string& name,
                                                          ArrowArrayStream* stream);

}  // namespace sparsetrain::parsing
