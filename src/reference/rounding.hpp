#pragma once

#include "engine/probe.hpp"
#include "model/weights.hpp"
#include "sparse/batches.hpp"
#include "sparsetrain/parity.hpp"

namespace sparsetrain::reference {

/// Compares what probe_first_step() found for these arguments with float64, and works out how much
/// of a difference rounding explains.
DeviceParity compare(const Probe& probe, const Network& network, const WeightSource& weights,
                     const Batches& batch, const TrainConfig& training,
                     Precision precision = Precision::kFp32);

}  // namespace sparsetrain::reference
