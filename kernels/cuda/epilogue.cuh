#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/cuda/grid.cuh"

// What becomes of sums while they are still in registers. Sparse and dense layers share these.

namespace sparsetrain::cuda {

template <int kN>
struct alignas(2 * kN) HalfPack {
  std::uint16_t at[kN];
};

template <int kN>
__device__ __forceinline__ void store_rounded(const Rounded& to, Index row, Index column,
                                              Pack<kN> values) {
  if (to.values == nullptr) return;
  for (float& value : values.at) value = scalar::rounded(to.precision, value);
  const Index offset = row * to.stride + column;
  if (!is_16_bit(to.format)) return values.store(static_cast<float*>(to.values) + offset);
  HalfPack<kN> halves;
  for (int i = 0; i < kN; ++i) {
    halves.at[i] = to.format == Precision::kFp16
                       ? __half_raw(__float2half(values.at[i])).x
                       : __nv_bfloat16_raw(__float2bfloat16(values.at[i])).x;
  }
  static_cast<HalfPack<kN>*>(to.values)[offset / kN] = halves;
}

template <int kN>
__device__ __forceinline__ void drop_units(const Outputs& outputs, Index row, Index column,
                                           Pack<kN>& values) {
  if (outputs.rule.dropout == 0) return;
  const std::uint64_t key =
      subkey(dropout_key(outputs.state->seed, outputs.state->batches_done, outputs.layer),
             outputs.first_position + row);
  for (int i = 0; i < kN; ++i) {
    const float draw = scalar::uniform(key, static_cast<std::uint32_t>(column + i));
    values.at[i] = scalar::drop(outputs.rule.dropout, draw, values.at[i]);
  }
}

template <int kN>
__device__ __forceinline__ Pack<kN> store_outputs(const Outputs& outputs, Index row, Index column,
                                                  Pack<kN> sums) {
  const Index offset = row * outputs.width + column;
  if (outputs.bias != nullptr) sums.add(1, Pack<kN>::load(outputs.bias + column));
  if (outputs.sums != nullptr) sums.store(outputs.sums + offset);
  if (outputs.rule.hidden) {
#pragma unroll
    for (float& sum : sums.at) sum = scalar::activate(outputs.rule.activation, sum);
    drop_units(outputs, row, column, sums);
  }
  sums.store(outputs.values + offset);
  store_rounded(outputs.rounded, row, column, sums);
  return sums;
}

template <int kN>
__device__ __forceinline__ void store_deltas(const Deltas& deltas, Index width, Index row,
                                             Index column, const Pack<kN>& values) {
  values.store(deltas.values + row * width + column);
  store_rounded(deltas.rounded, row, column, values);
}

/// Carries the deltas of some outputs back through dropout and the activation, and stores them.
template <int kN>
__device__ __forceinline__ void store_sums_deltas(const Outputs& outputs, const Deltas& to,
                                                  Index row, Index column, Pack<kN> deltas) {
  const float* all_kept = outputs.rule.needs_sums() ? outputs.sums : outputs.values;
  const Pack<kN> kept = Pack<kN>::load(all_kept + row * outputs.width + column);
  drop_units(outputs, row, column, deltas);
#pragma unroll
  for (int i = 0; i < kN; ++i) {
    deltas.at[i] = scalar::through_activation(outputs.rule, kept.at[i], deltas.at[i]);
  }
  store_deltas(to, outputs.width, row, column, deltas);
}

}  // namespace sparsetrain::cuda
