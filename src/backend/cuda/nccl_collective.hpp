#pragma once

#include <array>
#include <memory>
#include <vector>

#include "backend/collective.hpp"
#include "backend/cuda/module.hpp"
#include "backend/cuda/queue.hpp"
#include "sparse/batches.hpp"

namespace sparsetrain::cuda {

/// This process's ends of an exchange between GPUs, one for each queue.
std::vector<std::unique_ptr<Collective>> make_nccl_collectives(
    const std::vector<std::shared_ptr<Queue>>& queues, const Settings& settings);

/// NCCL's name for a group of ranks. One rank makes it, and passes it to the others.
using NcclId = std::array<char, 128>;
NcclId make_nccl_id();

/// One end, for ranks that may be in different processes.
std::unique_ptr<Collective> make_nccl_collective(std::shared_ptr<Queue> queue, Shard place,
                                                 const NcclId& id, double timeout,
                                                 Transport* transport = nullptr);

}  // namespace sparsetrain::cuda
