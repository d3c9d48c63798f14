#pragma once

#include <optional>

#include "engine/replica_memory.hpp"

namespace sparsetrain {

/// What an engine is about to be started for.
struct EnginePlan {
  const Network& network;
  Placement placement = Placement::kMirrored;

  // Of one that trains.
  std::optional<TrainConfig> training{};
  Batches batches{};
  bool keeps_best = false;
};

}  // namespace sparsetrain
