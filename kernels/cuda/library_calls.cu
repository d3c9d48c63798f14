#include <algorithm>
#include <bit>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "kernels/cuda/library_calls.hpp"

namespace sparsetrain::cuda {
namespace {

// With no memory in the scratch, these only set its size.
cudaError_t sort(cudaStream_t stream, GroupScratch& scratch, const BatchGroup& group) {
  const int bits = static_cast<int>(std::bit_width(std::uint64_t{group.last_key()}));
  return cub::DeviceRadixSort::SortPairs(scratch.library, scratch.library_bytes, scratch.keys,
                                         group.column_keys, scratch.pairs, group.column_entries,
                                         group.capacity(), 0, bits, stream);
}

cudaError_t scan(cudaStream_t stream, GroupScratch& scratch, const std::int32_t* from,
                 std::int32_t count, std::int32_t* to) {
  return cub::DeviceScan::ExclusiveSum(scratch.library, scratch.library_bytes, from, to, count,
                                       stream);
}

}  // namespace

cudaError_t reserve_library_bytes(const BatchGroup& group, GroupScratch& scratch) {
  GroupScratch query{};
  SPARSETRAIN_TRY(sort(nullptr, query, group));
  scratch.library_bytes = std::max(scratch.library_bytes, query.library_bytes);
  for (const std::int32_t count : {group.rows() + 1, group.capacity() + 1}) {
    SPARSETRAIN_TRY(scan(nullptr, query, nullptr, count, nullptr));
    scratch.library_bytes = std::max(scratch.library_bytes, query.library_bytes);
  }
  return cudaSuccess;
}

cudaError_t sort_by_key(Launch launch, const GroupScratch& scratch, const BatchGroup& group) {
  GroupScratch given = scratch;
  return sort(launch.stream, given, group);
}

cudaError_t exclusive_sum(Launch launch, const GroupScratch& scratch, const std::int32_t* from,
                          std::int32_t count, std::int32_t* to) {
  GroupScratch given = scratch;
  return scan(launch.stream, given, from, count, to);
}

}  // namespace sparsetrain::cuda
