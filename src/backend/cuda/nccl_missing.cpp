// Stands in for nccl_collective.cpp where NCCL is not installed, so that one GPU still works.

#include "backend/cuda/nccl_collective.hpp"
#include "base/errors.hpp"

namespace sparsetrain::cuda {

std::vector<std::unique_ptr<Collective>> make_nccl_collectives(
    const std::vector<std::shared_ptr<Queue>>& queues, const Settings& settings) {
  if (settings.transport != nullptr) {
    refuse("ranks on GPUs need NCCL, which this build lacks. Install it and build again.");
  }
  refuse(
      "--gpus {} needs NCCL, which this build lacks. Install it and build again, or use --gpus 1.",
      queues.size());
}

}  // namespace sparsetrain::cuda
