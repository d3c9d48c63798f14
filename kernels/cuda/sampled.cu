// Moves the candidates of sampled softmax between their tables and the last layer.

#include "kernels/cuda/param_state.cuh"

namespace sparsetrain::cuda {
namespace {

__device__ __forceinline__ Entry candidate_at(const SampledRows& rows, Index line) {
  if (rows.candidates == nullptr) return {static_cast<std::int32_t>(line), 0};
  return rows.candidates[(rows.state->batches_done - rows.first_batch) * rows.count + line];
}

// As in the first layer, the update reads the copy of a row's last step that is made here.
template <int kN>
__global__ void gather_outputs_kernel(SampledRows rows, float* weights, float* bias) {
  const Index inputs = rows.weights.width;
  for_each_element<kN>(rows.count, inputs, [&](Index line, Index column) {
    const Entry candidate = candidate_at(rows, line);
    const Index id = candidate.index;
    (id < 0 ? Pack<kN>{} : caught_up<kN>(rows.weights, *rows.state, id, column))
        .store(weights + line * inputs + column);
    if (column != 0) return;
    bias[line] = candidate.value + (id < 0 ? 0 : caught_up<1>(rows.bias, *rows.state, id, 0).at[0]);
    if (id >= 0 && rows.candidates != nullptr) rows.last_steps[line] = rows.weights.last_steps[id];
  });
}

template <int kN>
__device__ __forceinline__ void update_idle_row(const RowTable& table, const StepState& state,
                                                Index id, Index column, std::int32_t last_step,
                                                const float* gradients) {
  const Index offset = id * table.stride + column;
  ParamState<kN> param = ParamState<kN>::load(table, offset);
  if (state.has_drifted(last_step)) param.drift(state, last_step, id, column);
  param.decay(state, last_step);
  param.step(state.rule, table.penalty, Pack<kN>::load(gradients + column));
  param.store(table, offset);
  if (column == 0) table.last_steps[id] = written_step(state);
}

template <int kN>
__global__ void update_outputs_kernel(SampledRows rows, const float* weight_gradients,
                                      const float* bias_gradients) {
  const Index inputs = rows.weights.width;
  for_each_element<kN>(rows.count, inputs, [&](Index line, Index column) {
    const Index id = candidate_at(rows, line).index;
    if (id < 0) return;
    update_idle_row<kN>(rows.weights, *rows.state, id, column, rows.last_steps[line],
                        weight_gradients + line * inputs);
    if (column != 0) return;
    update_idle_row<1>(rows.bias, *rows.state, id, 0, rows.bias.last_steps[id],
                       bias_gradients + line);
  });
}

}  // namespace

cudaError_t gather_outputs(Launch launch, const SampledRows& rows, float* weights, float* bias) {
  return with_pack_size(rows.weights.width, [&](auto n) {
    return run(launch, grid_for(launch, rows.count, rows.weights.width / n),
               gather_outputs_kernel<decltype(n)::value>, rows, weights, bias);
  });
}

cudaError_t update_outputs(Launch launch, const SampledRows& rows, const float* weight_gradients,
                           const float* bias_gradients) {
  return with_pack_size(rows.weights.width, [&](auto n) {
    return run(launch, grid_for(launch, rows.count, rows.weights.width / n),
               update_outputs_kernel<decltype(n)::value>, rows, weight_gradients, bias_gradients);
  });
}

}  // namespace sparsetrain::cuda
