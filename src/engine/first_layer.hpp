#pragma once

#include <string>

#include "distributed/process_group.hpp"
#include "engine/train_config.hpp"
#include "sparse/batches.hpp"

namespace sparsetrain {

struct FirstLayerChoice {
  FirstLayer path = FirstLayer::kDense;
  std::string reason;
  bool sharding_pays = false;  ///< given several replicas
  double touched_share = 1;    ///< of the features, by one batch's worth of rows
};

/// Settles FirstLayer::kAuto by the share of the features that a batch touches. The choice does
/// not depend on the hardware. If `sharers` divide the features, all call it, and must shard.
FirstLayerChoice choose_first_layer(const TrainConfig& training, const Batches& batches,
                                    ProcessGroup* sharers = nullptr);

}  // namespace sparsetrain
