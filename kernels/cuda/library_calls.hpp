#pragma once

#include "kernels/cuda/batch.hpp"

// CUB's sort and scan. They take longer to compile than all else, so they stay in one file.

namespace sparsetrain::cuda {

/// Raises GroupScratch::library_bytes to what a group of these sizes needs.
cudaError_t reserve_library_bytes(const BatchGroup& group, GroupScratch& scratch);

/// Sorts the scratch's keys and pairs into the group, stably.
cudaError_t sort_by_key(Launch launch, const GroupScratch& scratch, const BatchGroup& group);

cudaError_t exclusive_sum(Launch launch, const GroupScratch& scratch, const std::int32_t* from,
                          std::int32_t count, std::int32_t* to);

}  // namespace sparsetrain::cuda
