#pragma once

#include <memory>

#include "io/tables/table_source.hpp"

// Text that is read as a table. The reader must outlive the source.

namespace sparsetrain::parsing {

/// CSV, TSV and their like.
std::unique_ptr<TableSource> open_delimited(TextReader& reader, const TableHints& hints);

inline constexpr std::string_view kListsFormat = "lists of items";

/// Lines of "user item item ...", as the columns user and items.
std::unique_ptr<TableSource> open_lists(TextReader& reader, const TableHints& hints);

/// Vowpal Wabbit's text, as the columns label, weight, tag and features.
std::unique_ptr<TableSource> open_vw(TextReader& reader, const TableHints& hints);
bool is_vw(std::string_view head);

}  // namespace sparsetrain::parsing
