#pragma once

#include "io/part_files.hpp"
#include "io/tables/table_plan.hpp"
#include "sparsetrain/dataset.hpp"

namespace sparsetrain {

/// What load_dataset() does in one process. With `table`, that stands in for the data's files.
Dataset load_files(const DataFiles& files, const DataOptions& options,
                   std::optional<parsing::TableParts> table = {});

}  // namespace sparsetrain
