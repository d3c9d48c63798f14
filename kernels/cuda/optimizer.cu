// Measuring and applying stored gradients, and the bookkeeping between steps.

#include "kernels/cuda/param_state.cuh"

namespace sparsetrain::cuda {
namespace {

template <int kN>
__global__ void measure_kernel(RowTable flat, const float* gradients, const StepState* state,
                               Measure* parts) {
  Measure part;
  for_each_line(flat.width / kN, [&](Index i) {
    add_to_measure(state->rule, flat.penalty, Pack<kN>::load(flat.weights + i * kN),
                   Pack<kN>::load(gradients + i * kN), part);
  });
  store_block_sum(part, parts);
}

template <int kN, class Cell>
__global__ void penalty_kernel(ChosenRows rows, Measure* parts) {
  const RowTable& table = rows.table;
  Measure part;
  for_each_element<kN>(rows.count, table.width, [&](Index row, Index column) {
    const Pack<kN> weights = Pack<kN>::load(rows.weights<Cell>(row) + column);
    for (const float weight : weights.at) part.penalty += scalar::penalty_of(table.penalty, weight);
  });
  store_block_sum(part, parts);
}

/// One block.
__global__ void add_parts_kernel(Measuring measuring, Index count) {
  Measure sum;
  for_each_line(count, [&](Index i) {
    sum.squared_norm += measuring.parts[i].squared_norm;
    sum.penalty += measuring.parts[i].penalty;
  });
  store_block_sum(sum, measuring.into);
}

/// One thread.
__global__ void clip_and_check_kernel(StepState* state, const Measure* measures, int count,
                                      const BatchCounts* counts, TiedStep tied) {
  clip_and_check_step(*state, measures, count,
                      tied.layout.users > 0 ? tied.real_users() : counts->real_rows);
}

template <int kN>
__global__ void update_kernel(RowTable table, const float* gradients, const StepState* state) {
  const OptimizerParams rule = state->rule;
  for_each_line(table.rows * table.width / kN, [&](Index i) {
    const Index row = table.rows == 1 ? 0 : i * kN / table.width;
    const Index offset = i * kN + row * (table.stride - table.width);
    ParamState<kN> param = ParamState<kN>::load(table, offset);
    param.step(rule, table.penalty, Pack<kN>::load(gradients + i * kN));
    param.store(table, offset);
  });
}

/// One block.
__global__ void advance_kernel(StepState* state) {
  for_each_line(open_gaps(*state),
                [&](Index i) { extend_gap(*state, static_cast<std::int32_t>(i + 1)); });
  __syncthreads();
  if (threadIdx.y == 0) close_step(*state);
}

}  // namespace

cudaError_t measure(Launch launch, const RowTable& flat, const float* gradients,
                    const StepState* state, Measuring measuring) {
  return with_pack_size(flat.width, [&](auto n) {
    const Grid grid = grid_of_parts(launch, flat.width / n);
    const bool alone = grid.block_count() == 1;
    SPARSETRAIN_TRY(run(launch, grid, measure_kernel<decltype(n)::value>, flat, gradients, state,
                        alone ? measuring.into : measuring.parts));
    return alone ? cudaSuccess : add_parts(launch, measuring, grid.block_count());
  });
}

cudaError_t measure_penalty(Launch launch, const ChosenRows& rows, Measuring measuring) {
  return with_pack_of(rows.table, [&](auto n, auto cell) {
    const Grid grid = grid_of_parts(launch, rows.count, rows.table.width / n);
    SPARSETRAIN_TRY(run(launch, grid, penalty_kernel<decltype(n)::value, decltype(cell)>, rows,
                        measuring.parts));
    return add_parts(launch, measuring, grid.block_count());
  });
}

cudaError_t add_parts(Launch launch, Measuring measuring, Index count) {
  return run(launch, grid_for(launch, 1), add_parts_kernel, measuring, count);
}

cudaError_t clip_and_check(Launch launch, StepState* state, const Measure* measures, int count,
                           const BatchCounts* counts, const TiedStep& tied) {
  return run(launch, Grid{}, clip_and_check_kernel, state, measures, count, counts, tied);
}

cudaError_t update(Launch launch, const RowTable& table, const float* gradients,
                   const StepState* state) {
  return with_pack_size(table.width | table.stride, [&](auto n) {
    return run(launch, grid_for(launch, table.rows * table.width / n),
               update_kernel<decltype(n)::value>, table, gradients, state);
  });
}

cudaError_t advance(Launch launch, StepState* state) {
  return run(launch, grid_for(launch, 1), advance_kernel, state);
}

}  // namespace sparsetrain::cuda
