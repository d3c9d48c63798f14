#pragma once

#include <string>

#include "hardware/engine_plan.hpp"

namespace sparsetrain {

/// A warning where so many GPUs are unlikely to train much faster than one, which names the batch
/// size at which they would. Otherwise it is empty. `rows` are those of an epoch.
std::string scaling_warning(const EnginePlan& plan, const TrainConfig& training, Index rows,
                            double touched_share, int gpus);

}  // namespace sparsetrain
