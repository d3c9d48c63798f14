#pragma once

#include <string>
#include <string_view>

#include "sparsetrain/types.hpp"

// What a spreadsheet does to the names in a CSV file. Quotes prevent none of it; an apostrophe
// before the name does.

namespace sparsetrain {

/// Such as =A1 or @SUM(A1), but not -3 or a lone sign.
bool is_formula(std::string_view name);

/// Such as 007, 1e5, an id beyond a spreadsheet's 15 digits, or the date 3-4.
bool spreadsheet_would_change(std::string_view name);

/// Chooses the names that get an apostrophe, and counts the formulas among them.
struct FormulaMarker {
  bool raw_names = false;
  Index marked = 0;

  bool marks(std::string_view name) {
    const bool chosen = !raw_names && is_formula(name);
    marked += chosen ? 1 : 0;
    return chosen;
  }
};

/// As RFC 4180 has it, with an apostrophe first if it is `marked`.
std::string quoted_field(std::string_view name, bool marked);

}  // namespace sparsetrain
