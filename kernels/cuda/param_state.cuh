#pragma once

#include "kernels/cuda/grid.cuh"

// After the CUDA qualifiers are set.
#include "kernels/math/advance.hpp"

// What the optimizer does to weights while they are in registers.

namespace sparsetrain::cuda {

/// Some weights of a table's row, with their moments.
template <int kN, class Cell = float>
struct ParamState {
  static constexpr bool kRounds = std::is_same_v<Cell, Bf16>;

  Pack<kN> weights;
  Pack<kN> firsts;
  Pack<kN> seconds;

  static __device__ __forceinline__ ParamState load(const RowTable& table, Index offset,
                                                    bool with_moments = true) {
    ParamState param{Pack<kN>::load(cells<Cell>(table.weights) + offset), {}, {}};
    if (with_moments && table.first_moments != nullptr)
      param.firsts = Pack<kN>::load(cells<Cell>(table.first_moments) + offset);
    if (with_moments && table.second_moments != nullptr)
      param.seconds = Pack<kN>::load(cells<Cell>(table.second_moments) + offset);
    return param;
  }

  /// In a bf16 table, round() comes first.
  __device__ __forceinline__ void store(const RowTable& table, Index offset) const {
    weights.store(cells<Cell>(table.weights) + offset);
    if (table.first_moments != nullptr) firsts.store(cells<Cell>(table.first_moments) + offset);
    if (table.second_moments != nullptr) seconds.store(cells<Cell>(table.second_moments) + offset);
  }

  /// Catches up the weights of a row that has_drifted(). It comes before decay().
  __device__ __forceinline__ void drift(const StepState& state, std::int32_t last_step,
                                        Index feature, Index column) {
    const Gap gap = state.gap_since(last_step);
    for (int i = 0; i < kN; ++i) {
      weights.at[i] = scalar::drifted(gap, weights.at[i], firsts.at[i], seconds.at[i]);
    }
    if constexpr (kRounds) {
      const std::uint32_t noise = state.row_noise(last_step, feature);
      for (int i = 0; i < kN; ++i)
        weights.at[i] =
            scalar::rounded_after_drift(roundable(weights.at[i]), unit_noise(noise, column + i));
    }
  }

  /// Catches up the moments.
  __device__ __forceinline__ void decay(const StepState& state, std::int32_t last_step) {
    const Gap gap = state.decays_since(last_step);
    for (int i = 0; i < kN; ++i) scalar::decay_moments(gap, firsts.at[i], seconds.at[i]);
  }

  __device__ __forceinline__ void step(const OptimizerParams& rule, Penalty penalty,
                                       const Pack<kN>& gradients) {
    if (rule.formula() == Formula::kAdam) return step_by<Formula::kAdam>(rule, penalty, gradients);
    step_by<Formula::kGeneral>(rule, penalty, gradients);
  }

  /// After step().
  __device__ __forceinline__ void round(const StepState& state, Index feature, Index column) {
    if constexpr (kRounds) {
      const std::uint32_t noise = state.row_noise(written_step(state), feature);
#pragma unroll
      for (int i = 0; i < kN; ++i) {
        const std::uint32_t own = unit_noise(noise, column + i);
        weights.at[i] = scalar::rounded_after_update(roundable(weights.at[i]), own);
        firsts.at[i] = scalar::rounded_after_update(roundable(firsts.at[i]), own);
        seconds.at[i] = scalar::rounded_after_update(roundable(seconds.at[i]), own);
      }
    }
  }

  template <Formula kFormula>
  __device__ __forceinline__ void step_by(const OptimizerParams& rule, Penalty penalty,
                                          const Pack<kN>& gradients) {
#pragma unroll
    for (int i = 0; i < kN; ++i)
      scalar::step_by<kFormula>(rule, penalty, gradients.at[i], weights.at[i], firsts.at[i],
                                seconds.at[i]);
  }

  static __device__ __forceinline__ std::uint32_t unit_noise(std::uint32_t noise, Index unit) {
    return noise + static_cast<std::uint32_t>(unit) * scalar::kNoiseStep;
  }

  /// A GPU's NaN has all its bits set, so noise would carry it over into 0.
  static __device__ __forceinline__ float roundable(float x) {
    return std::isnan(x) ? scalar::float_of(0x7FC00000) : x;
  }
};

/// Of a table of floats without idle rows, this only copies bits, so it serves arrays of any kind.
template <int kN, class Cell = float>
__device__ __forceinline__ Pack<kN> caught_up(const RowTable& table, const StepState& state,
                                              Index slot, Index column) {
  const bool drifts = table.last_steps != nullptr && state.has_drifted(table.last_steps[slot]);
  auto param = ParamState<kN, Cell>::load(table, slot * table.stride + column, drifts);
  if (drifts) param.drift(state, table.last_steps[slot], table.ownership.id(slot), column);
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
