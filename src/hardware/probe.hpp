#pragma once

#include "backend/device.hpp"
#include "engine/train_config.hpp"
#include "reference/rounding.hpp"

namespace sparsetrain {

/// `batch` is a single one, and `device` a lone one. Of `training`, only the seed and the loss's
/// smoothing and offset matter. In fp16 the loss scale is the first that does not overflow.
Probe probe_first_step(Device& device, const Network& network, const WeightSource& weights,
                       const Batches& batch, const TrainConfig& training,
                       Precision precision = Precision::kFp32);

}  // namespace sparsetrain
