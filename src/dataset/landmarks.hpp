#pragma once

#include "dataset/dataset_contents.hpp"

// LIBSVM indices and hashed ids always land on some feature, so a file that numbers its features
// differently has nothing unknown to show for it. What shows is how often each feature occurs.

namespace sparsetrain {

/// From a sample of the training data, the same whether or not it is streamed. Empty for a network
/// whose features cannot be mistaken.
Landmarks find_landmarks(const Dataset::Contents& data, const Network& network);

/// Throws an InputError if the data is LIBSVM text that seems to be one column off the model's.
void require_same_numbering(const Dataset::Contents& data, const Network& network);

/// Throws an InputError if the model hashes, and the data seems to have other ids than it knows.
void require_same_hashed_ids(const Dataset::Contents& data, const Network& network);

}  // namespace sparsetrain
