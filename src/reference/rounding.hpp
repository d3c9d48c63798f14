#pragma once

#include "model/weights.hpp"
#include "sparse/batches.hpp"
#include "sparsetrain/options.hpp"
#include "sparsetrain/parity.hpp"

namespace sparsetrain {

/// What a back end computes for the first training step, before any update.
struct Probe {
  std::vector<std::vector<float>> outputs;  ///< for each layer; the last one's are logits

  /// For each of Network::tensors(), with no penalty or loss scale. Empty if it is not trained.
  std::vector<std::vector<float>> gradients;
  float loss_scale = 1;
};

}  // namespace sparsetrain

namespace sparsetrain::reference {

/// Compares what probe_first_step() found for these arguments with float64, and works out how much
/// of a difference rounding explains.
DeviceParity compare(const Probe& probe, const Network& network, const WeightSource& weights,
                     const Batches& batch, std::uint64_t seed, const ObjectiveOptions& objective,
                     Precision precision = Precision::kFp32);

}  // namespace sparsetrain::reference
