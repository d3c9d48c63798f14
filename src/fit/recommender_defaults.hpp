#pragma once

#include "dataset/dataset_info.hpp"
#include "fit/defaults.hpp"

// The options that a fit chooses for a recommender, as flags.

namespace sparsetrain {

/// For a network that has no weights yet: which kind it is, and its layers. Empty where the data is
/// no recommender's, or the options ask for layers of their own.
Settings choose_layers(const AllOptions& given, const Network& network, const DatasetInfo& data);

/// The batch, the learning rate and the epochs over which it falls. `is_warm` under --init.
Settings choose_recommender_run(const AllOptions& given, const DatasetInfo& data, bool is_warm);

/// Spaces the validations of a split of histories out, where a step scores only a sample of the
/// items and a validation all of them.
Settings choose_validation_period(const AllOptions& settled, const Network& network,
                                  const DatasetInfo& data);

}  // namespace sparsetrain
