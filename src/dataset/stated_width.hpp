#pragma once

#include <string>

#include "base/errors.hpp"
#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// The number of columns of those parts that state one.
class StatedWidth {
 public:
  /// Throws an InputError if an earlier part stated another.
  void add(const std::string& part, Index columns) {
    if (part_.empty()) {
      part_ = part;
      columns_ = columns;
    }
    if (columns == columns_) return;
    refuse_file(part, "it has {} columns, but {} has {}. Save all parts with the same columns.",
                columns, part_, columns_);
  }

 private:
  std::string part_;
  Index columns_ = 0;
};

}  // namespace sparsetrain
