#pragma once

#include <optional>

#include "dataset/dataset_contents.hpp"

// A streamed data set's rows: what loading concludes from them, and how a network takes them.

namespace sparsetrain {

/// A few labels from which its task and schema follow as they would from all.
Labels digest_of_labels(const StoredParts& parts, std::optional<Task> forced);

/// Throws an InputError unless its weights, if it has any, can weigh the loss.
void require_sound_weights(const StoredParts& parts);

struct StreamedRows {
  RowStream stream;
  Dropped features;
  Dropped outputs;
  bool targets_are_features = false;
};

/// Reads all that could fail to suit the network, and throws an InputError if it does. The stream
/// keeps the rows on disk alive.
StreamedRows stream_for(const Dataset::Contents& data, const Network& network, bool labelled);

}  // namespace sparsetrain
