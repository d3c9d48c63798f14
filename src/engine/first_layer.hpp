#pragma once

#include <string>

#include "engine/train_config.hpp"
#include "sparse/batches.hpp"

namespace sparsetrain {

struct FirstLayerChoice {
  FirstLayer path = FirstLayer::kDense;
  std::string reason;
  bool sharding_pays = false;  ///< given several replicas
};

/// The share of the features that one batch's worth of rows has.
double touched_share(const Batches& batches);

/// Settles FirstLayer::kAuto by the share of the features that a batch touches. The choice does
/// not depend on the hardware.
FirstLayerChoice choose_first_layer(const TrainConfig& training, const Batches& batches);

}  // namespace sparsetrain
