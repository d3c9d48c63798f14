#pragma once

#include "io/tables/table_source.hpp"

namespace sparsetrain::parsing {

/// Lines of user, item and value, or of row, column and value, as a matrix with ids.
FileContents read_log(TableSource& source, const ReadOptions& options);

/// One label a line, labels by id, a dense matrix, or a log.
Labels read_label_table(TableSource& source, const LabelledRows& rows);

}  // namespace sparsetrain::parsing
