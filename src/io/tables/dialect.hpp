#pragma once

#include "io/tables/table_source.hpp"

namespace sparsetrain::parsing {

/// Finds the delimiter of CSV-like text, and the header below any title, where the hints leave them
/// open. The reader of a single column must find its header itself, unless the hints do.
TableLayout sniff_dialect(TextReader& reader, const TableHints& hints);

}  // namespace sparsetrain::parsing
