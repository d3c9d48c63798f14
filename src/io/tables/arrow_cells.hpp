#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/tables/arrow_abi.hpp"
#include "sparsetrain/types.hpp"

namespace sparsetrain::parsing {

/// Spells one element of an array as encoding/cells.hpp reads it, and a null as nothing. The text
/// lies in the array, or at the start of `room`.
using CellSpeller =
    std::function<std::string_view(const ArrowArray& array, Index i, std::string& room)>;

struct ArrowColumn {
  std::string name;
  std::string type;   ///< its format string
  CellSpeller spell;  ///< takes the whole batch; null for a type that is not read
  bool is_vector = false;
};

/// Of a batch's schema. The fields of a struct are columns named as "outer.inner", unless it is one
/// of Spark's vectors.
std::vector<ArrowColumn> columns_of(const ArrowSchema& batch);

}  // namespace sparsetrain::parsing
