#pragma once

#include "dataset/dataset_info.hpp"

// LIBSVM indices and hashed ids always land on some feature, so a file that numbers its features
// differently has nothing unknown to show for it. What shows is how often each feature occurs.

namespace sparsetrain {

/// From a sample of the training data. Empty for a network
/// whose features cannot be mistaken.
Landmarks find_landmarks(const DatasetInfo& data, const Schema& schema);

/// Throws an InputError if the data is LIBSVM text that seems to be one column off the model's.
void require_same_numbering(const DatasetInfo& data, const Schema& schema);

/// Throws an InputError if the model hashes, and the data seems to have other ids than it knows.
void require_same_hashed_ids(const DatasetInfo& data, const Schema& schema);

}  // namespace sparsetrain
