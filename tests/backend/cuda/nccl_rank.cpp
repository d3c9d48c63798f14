#include "tests/backend/cuda/nccl_rank.hpp"

#include <cmath>
#include <tuple>

#include "backend/cpu/cpu_devices.hpp"
#include "backend/cuda/cuda_backend.hpp"
#include "engine/data_parallel_engine.hpp"
#include "tests/support/problem.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {

float train_as_rank(int ordinal, Shard place, const cuda::NcclId& id, bool graphs) {
  constexpr double kTimeout = 300;
  const auto queue =
      std::make_shared<cuda::Queue>(ordinal, std::make_shared<cuda::QueueGroup>(1, kTimeout));
  Device device{cuda::make_backend(queue, {.graphs = graphs}, place.replicas),
                cuda::make_nccl_collective(queue, place, id, kTimeout)};
  device.collective->connect();
  float largest = 0;
  // With batch norm and clipping, a step also has exchanges in its middle.
  for (const auto& [path, placement, norm] :
       {std::tuple{FirstLayer::kDense, Placement::kMirrored, Norm::kNone},
        {FirstLayer::kTouched, Placement::kMirrored, Norm::kNone},
        {FirstLayer::kTouched, Placement::kSharded, Norm::kBatch}}) {
    const Problem problem({.rows = 165, .hidden = {16, 8}, .dropout = 0.2F, .norm = norm});
    const Batches batches = problem.batches(16);
    const TrainConfig training{{.lr = 1e-2,
                                .epsilon = 1e-4,
                                .first_layer = path,
                                .clip_norm = norm == Norm::kBatch ? 0.5 : 0}};
    Replica replica(device, problem.network, training, placement);
    replica.start_from(InitialWeights(0), 1);
    replica.train({batches, place, Purpose::kTrain, batches.most_nonzeros(),
                   batches.most_nonzeros(problem.targets)});
    DataParallelEngine one_cpu(cpu::make_devices(1, 1), problem.network, training,
                               InitialWeights(0));
    one_cpu.train(batches);
    const std::vector<float> expected = flatten(problem.network, one_cpu);
    const std::vector<float> actual = flatten(problem.network, replica);
    for (Index i = 0; i < std::ssize(actual); ++i) {
      const Index row = i / problem.network.width(0);
      const bool in_shard = placement == Placement::kSharded && row < problem.network.features;
      if (in_shard && row % place.replicas != place.rank) continue;
      const float difference = std::abs(actual[i] - expected[i]);
      largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
    }
  }
  return largest;
}

}  // namespace sparsetrain::testing
