#pragma once

#include "kernels/cuda/grid.cuh"

// After the CUDA qualifiers are set.
#include "kernels/math/advance.hpp"

// What the optimizer does to weights while they are in registers.

namespace sparsetrain::cuda {

/// Some weights of a table, with their moments.
template <int kN>
struct ParamState {
  Pack<kN> weights;
  Pack<kN> firsts;
  Pack<kN> seconds;

  static __device__ __forceinline__ ParamState load(const RowTable& table, Index offset,
                                                    bool with_moments = true) {
    ParamState param{Pack<kN>::load(table.weights + offset), {}, {}};
    if (with_moments && table.first_moments != nullptr)
      param.firsts = Pack<kN>::load(table.first_moments + offset);
    if (with_moments && table.second_moments != nullptr)
      param.seconds = Pack<kN>::load(table.second_moments + offset);
    return param;
  }

  __device__ __forceinline__ void store(const RowTable& table, Index offset) const {
    weights.store(table.weights + offset);
    if (table.first_moments != nullptr) firsts.store(table.first_moments + offset);
    if (table.second_moments != nullptr) seconds.store(table.second_moments + offset);
  }

  /// Catches up the weights of a row that has_drifted(). It comes before decay().
  __device__ __forceinline__ void drift(const StepState& state, std::int32_t last_step) {
    const Gap gap = state.gap_since(last_step);
    for (int i = 0; i < kN; ++i) {
      weights.at[i] = scalar::drifted(gap, weights.at[i], firsts.at[i], seconds.at[i]);
    }
  }

  /// Catches up the moments.
  __device__ __forceinline__ void decay(const StepState& state, std::int32_t last_step) {
    const Gap gap = state.decays_since(last_step);
    for (int i = 0; i < kN; ++i) scalar::decay_moments(gap, firsts.at[i], seconds.at[i]);
  }

  __device__ __forceinline__ void step(const OptimizerParams& rule, Penalty penalty,
                                       const Pack<kN>& gradients) {
    if (rule.is_plain_adam) {
#pragma unroll
      for (int i = 0; i < kN; ++i) {
        scalar::plain_adam_step(rule, penalty.l2, gradients.at[i], weights.at[i], firsts.at[i],
                                seconds.at[i]);
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      scalar::optimizer_step(rule, penalty, gradients.at[i], weights.at[i], firsts.at[i],
                             seconds.at[i]);
    }
  }
};

/// Of a table without idle rows, this only copies bits, so it serves arrays of any kind.
template <int kN>
__device__ __forceinline__ Pack<kN> caught_up(const RowTable& table, const StepState& state,
                                              Index slot, Index column) {
  const Index offset = slot * table.stride + column;
  if (table.last_steps == nullptr || !state.has_drifted(table.last_steps[slot])) {
    return Pack<kN>::load(table.weights + offset);
  }
  ParamState<kN> param = ParamState<kN>::load(table, offset);
  param.drift(state, table.last_steps[slot]);
  return param.weights;
}

template <int kN>
__device__ __forceinline__ void add_to_measure(const OptimizerParams& rule, Penalty penalty,
                                               const Pack<kN>& weights, const Pack<kN>& gradients,
                                               Measure& measure) {
  for (int i = 0; i < kN; ++i) {
    const float whole = scalar::whole_gradient(rule, penalty, gradients.at[i], weights.at[i]);
    measure.squared_norm += whole * whole;
    measure.penalty += scalar::penalty_of(penalty, weights.at[i]);
  }
}

/// Replicas must reach the same verdict on unlike GPUs, so a measure's grid ignores the device.
inline Grid grid_of_parts(Launch launch, Index lines, Index units = 1) {
  return grid_for({launch.stream, kMostParts}, lines, units);
}

/// Sets the block's place in `parts` to the sum over its threads. A grid with room for more lines
/// only appends zeros, so no bit depends on the other batches of the pass.
__device__ __forceinline__ void store_block_sum(Measure own, Measure* parts) {
  __shared__ Pack<2> threads[kBlockThreads];
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  threads[thread] = {{own.squared_norm, own.penalty}};
  __syncthreads();
  if (thread != 0) return;
  Pack<2> sum{};
#pragma unroll 8
  for (const Pack<2>& each : threads) sum.add(1, each);
  parts[blockIdx.x * gridDim.y + blockIdx.y] = {sum.at[0], sum.at[1]};
}

}  // namespace sparsetrain::cuda
