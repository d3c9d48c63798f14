#pragma once

#include <memory>
#include <string_view>

#include "dataset/dataset_info.hpp"
#include "sparse/remap.hpp"

// Brings a data set's columns into line with a model's features.

namespace sparsetrain {

/// What to add to the columns of data whose index base was a guess, so that they are the model's.
/// Throws an InputError where nothing tells.
Index base_correction(std::string_view file, const Encoding& data, Index columns,
                      const Schema& schema);

/// Takes the data's columns to the model's features. Null if they serve as they are. Throws an
/// InputError.
ColumnMap feature_map(const DatasetInfo& data, const Schema& schema);

/// In words: the likely cause of some features being dropped, if one shows. Otherwise empty.
std::string hint_at_unknown_features(const DatasetInfo& data, const Schema& schema);

}  // namespace sparsetrain
