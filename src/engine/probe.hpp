#pragma once

#include <vector>

#include "backend/device.hpp"
#include "engine/train_config.hpp"
#include "model/weights.hpp"

namespace sparsetrain {

/// What a back end computes for the first training step, before any update.
struct Probe {
  std::vector<std::vector<float>> outputs;  ///< for each layer; the last one's are logits

  /// For each of Network::tensors(), with no penalty or loss scale. Empty if it is not trained.
  std::vector<std::vector<float>> gradients;
  float loss_scale = 1;
};

/// `batch` is a single one, and `device` a lone one. Of `training`, only the seed and the loss's
/// smoothing and offset matter. In fp16 the loss scale is the first that does not overflow.
Probe probe_first_step(Device& device, const Network& network, const WeightSource& weights,
                       const Batches& batch, const TrainConfig& training,
                       Precision precision = Precision::kFp32);

}  // namespace sparsetrain
