#pragma once

#include "dataset/dataset_info.hpp"
#include "io/file_contents.hpp"

// Repeats, zeros, negative values and missing ids, which real logs have.

namespace sparsetrain {

/// Gives a log's matrix the values that its model takes, keeps the pairs that are only seen, and
/// says what it counted.
void settle_log(DatasetInfo& data, FileContents& file, const DataOptions& options,
                bool is_own_labels);

/// The same for a log of labels, which cannot be negative unless they are amounts.
void settle_log_of_labels(DatasetInfo& data, Labels& labels, const DataOptions& options);

}  // namespace sparsetrain
