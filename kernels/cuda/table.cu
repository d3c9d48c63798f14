// The passes of the sparse first layer.
//
// An idle row catches up in registers, once as the gather reads it and again in its update. That
// moves fewer bytes than a pass that wrote it back in between, and saves a launch.

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/param_state.cuh"
#include "kernels/cuda/row_groups.cuh"

namespace sparsetrain::cuda {
namespace {

/// A row's entries go to this many partial sums in turn, which are then added in order. One warp
/// may keep them all or each warp one, and no bit depends on which.
constexpr int kPartialSums = 8;

/// Calls `finish(line, column, sum)` with the sum of `part(line, column, split)` over kSplits
/// threads along y. Every thread of a block makes the same trips, as the barriers require.
template <int kN, int kSplits, class Part, class Finish>
__device__ __forceinline__ void for_each_split_element(Index lines, Index width, const Part& part,
                                                       const Finish& finish) {
  __shared__ Pack<kN> parts[kBlockThreads];
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int split = static_cast<int>(threadIdx.y % kSplits);
  const Index block_lines = blockDim.y / kSplits;
  const Index block_columns = Index{blockDim.x} * kN;
  for (Index top = blockIdx.x * block_lines; top < lines; top += gridDim.x * block_lines) {
    for (Index left = blockIdx.y * block_columns; left < width; left += gridDim.y * block_columns) {
      const Index line = top + threadIdx.y / kSplits;
      const Index column = left + Index{threadIdx.x} * kN;
      const bool inside = line < lines && column < width;
      Pack<kN> sum = inside ? part(line, column, split) : Pack<kN>{};
      parts[thread] = sum;
      __syncthreads();
      if (inside && split == 0) {
        for (int other = 1; other < kSplits; ++other)
          sum.add(1, parts[thread + other * blockDim.x]);
        finish(line, column, sum);
      }
      __syncthreads();
    }
  }
}

/// Sums every kStride-th entry of [begin, end) times its row of the table. The loads of several
/// rows are all under way before the first is used.
template <int kN, class Cell, bool kDrifting, int kStride>
__device__ __forceinline__ Pack<kN> sum_table_rows(const Entry* entries, Index begin, Index end,
                                                   const RowTable& table, const StepState* state,
                                                   Index column) {
  constexpr int kAtOnce = 4;
  constexpr int kSums = kPartialSums / kStride;
  constexpr int kTrip = kSums > kAtOnce ? kSums : kAtOnce;
  Pack<kN> sums[kSums]{};
  for (Index k = begin; k < end; k += Index{kTrip} * kStride) {
#pragma unroll
    for (int first = 0; first < kTrip; first += kAtOnce) {
      Entry taken[kAtOnce];
      std::int32_t last_steps[kAtOnce];
      bool drifts[kAtOnce];
      ParamState<kN, Cell> params[kAtOnce]{};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const Index place = k + Index{first + i} * kStride;
        taken[i] = place < end ? entries[place] : Entry{-1, 0};
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const bool may_drift = kDrifting && taken[i].index >= 0;
        last_steps[i] = may_drift ? table.last_steps[taken[i].index] : 0;
        drifts[i] = may_drift && state->has_drifted(last_steps[i]);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (taken[i].index < 0) continue;
        params[i] =
            ParamState<kN, Cell>::load(table, taken[i].index * table.stride + column, drifts[i]);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (drifts[i])
          params[i].drift(*state, last_steps[i], table.ownership.id(taken[i].index), column);
        sums[(first + i) % kSums].add(taken[i].value, params[i].weights);
      }
    }
  }
#pragma unroll
  for (int i = 1; i < kSums; ++i) sums[0].add(1, sums[i]);
  return sums[0];
}

template <int kN, class Cell, bool kDrifting>
__global__ void __launch_bounds__(kBlockThreads, 2)
    gather_short_kernel(CsrView rows, RowTable table, Outputs outputs) {
  for_each_element<kN>(rows.most, table.width, [&](Index row, Index column) {
    store_outputs(
        outputs, row, column,
        sum_table_rows<kN, Cell, kDrifting, 1>(rows.entries, rows.starts[row], rows.starts[row + 1],
                                               table, outputs.state, column));
  });
}

template <int kN, class Cell, bool kDrifting>
__global__ void __launch_bounds__(kBlockThreads, 2)
    gather_long_kernel(CsrView rows, RowTable table, Outputs outputs) {
  const auto part = [&](Index row, Index column, int split) {
    return sum_table_rows<kN, Cell, kDrifting, kPartialSums>(
        rows.entries, Index{rows.starts[row]} + split, rows.starts[row + 1], table, outputs.state,
        column);
  };
  const auto finish = [&](Index row, Index column, const Pack<kN>& sums) {
    store_outputs(outputs, row, column, sums);
  };
  for_each_split_element<kN, kPartialSums>(rows.most, table.width, part, finish);
}

/// The update overwrites a row's last step while other threads are still at work on the row, so it
/// reads this copy.
__device__ __forceinline__ void copy_last_steps(const Batch& batch, const RowTable& table) {
  if (table.last_steps == nullptr || blockIdx.y != 0) return;
  const Index first = (Index{blockIdx.x} * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  for (Index line = first; line < batch.counts->columns; line += Index{gridDim.x} * kBlockThreads) {
    batch.last_steps[line] = table.last_steps[batch.slots[line]];
  }
}

template <int kN>
__global__ void catch_up_kernel(Batch batch, RowTable table, const StepState* state) {
  copy_last_steps(batch, table);
  for_each_element<kN>(batch.counts->columns, table.width, [&](Index line, Index column) {
    const Index slot = batch.slots[line];
    if (!state->has_drifted(table.last_steps[slot])) return;
    caught_up<kN>(table, *state, slot, column).store(table.weights + slot * table.stride + column);
  });
}

template <int kN>
__device__ __forceinline__ void add_deltas(const TableGradients& job, unsigned begin, unsigned end,
                                           Index column, Pack<kN>& sum) {
#pragma unroll 4
  for (unsigned k = begin; k < end; ++k) {
    const Entry entry = job.batch.column_entries[k];
    sum.add(entry.value, Pack<kN>::load(job.deltas + entry.index * job.table.width + column));
  }
}

/// Whether these chunks are full, and lie in one column.
__device__ __forceinline__ bool is_one_column(const Batch& batch, Index first_chunk, Index chunks) {
  const Index end = (first_chunk + chunks) * kChunkEntries;
  return end <= batch.row_starts[batch.rows] &&
         batch.column_keys[first_chunk * kChunkEntries] == batch.column_keys[end - 1];
}

/// Sums each run of chunks that lies in one column, into its first chunk's place, and each other
/// chunk that does.
template <int kN>
__global__ void sum_chunks_kernel(TableGradients job) {
  copy_last_steps(job.batch, job.table);
  const Index width = job.table.width;
  const auto part = [&](Index run, Index column, int split) {
    const Index chunk = run * kRunChunks + split;
    Pack<kN> sum{};
    if (!is_one_column(job.batch, chunk, 1)) return sum;
    add_deltas(job, chunk * kChunkEntries, (chunk + 1) * kChunkEntries, column, sum);
    if (!is_one_column(job.batch, run * kRunChunks, kRunChunks)) {
      sum.store(job.chunk_sums + chunk * width + column);
    }
    return sum;
  };
  const auto finish = [&](Index run, Index column, const Pack<kN>& sum) {
    if (!is_one_column(job.batch, run * kRunChunks, kRunChunks)) return;
    sum.store(job.chunk_sums + run * kRunChunks * width + column);
  };
  const Index chunks = job.batch.row_starts[job.batch.rows] / kChunkEntries;
  for_each_split_element<kN, kRunChunks>((chunks + kRunChunks - 1) / kRunChunks, width, part,
                                         finish);
}

template <int kStep, int kN>
__device__ __forceinline__ void add_chunk_sums(const TableGradients& job, unsigned begin,
                                               unsigned end, Index column, Pack<kN>& sum) {
#pragma unroll 4
  for (unsigned chunk = begin; chunk < end; chunk += kStep) {
    sum.add(1, Pack<kN>::load(job.chunk_sums + chunk * job.table.width + column));
  }
}

/// A column is loose entries, whole chunks, whole runs, and then chunks and entries again.
/// Positions are 32-bit, which keeps the update within its registers.
template <int kN>
__device__ __forceinline__ Pack<kN> sum_column(const TableGradients& job, Index line,
                                               Index column) {
  if (job.sums != nullptr) return Pack<kN>::load(job.sums + line * job.table.width + column);
  const unsigned end = job.batch.column_starts[line + 1];
  unsigned next = job.batch.column_starts[line];
  unsigned chunk = (next + kChunkEntries - 1) / kChunkEntries;
  const unsigned end_chunk = end / kChunkEntries;
  Pack<kN> sum{};
  if (chunk < end_chunk) {
    add_deltas(job, next, chunk * kChunkEntries, column, sum);
    const unsigned runs_begin = (chunk + kRunChunks - 1) / kRunChunks * kRunChunks;
    const unsigned runs_end = end_chunk / kRunChunks * kRunChunks;
    if (runs_begin < runs_end) {
      add_chunk_sums<1>(job, chunk, runs_begin, column, sum);
      add_chunk_sums<kRunChunks>(job, runs_begin, runs_end, column, sum);
      chunk = runs_end;
    }
    add_chunk_sums<1>(job, chunk, end_chunk, column, sum);
    next = end_chunk * kChunkEntries;
  }
  add_deltas(job, next, end, column, sum);
  return sum;
}

/// Calls `body(line, slot, column)` across each of the batch's columns.
template <int kN, class Body>
__device__ __forceinline__ void for_each_touched_element(const TableGradients& job,
                                                         const Body& body) {
  for_each_element<kN>(job.batch.counts->columns, job.table.width, [&](Index line, Index column) {
    body(line, Index{job.batch.slots[line]}, column);
  });
}

template <int kN>
__global__ void store_table_kernel(TableGradients job, float* to) {
  for_each_touched_element<kN>(job, [&](Index line, Index slot, Index column) {
    sum_column<kN>(job, line, column).store(to + slot * job.table.width + column);
  });
}

template <int kN, class Cell>
__global__ void measure_table_kernel(TableGradients job, Measure* parts) {
  const RowTable& table = job.table;
  Measure part;
  for_each_touched_element<kN>(job, [&](Index line, Index slot, Index column) {
    const Pack<kN> weights = job.has_caught_up()
                                 ? Pack<kN>::load(table.weights + slot * table.stride + column)
                                 : caught_up<kN, Cell>(table, *job.state, slot, column);
    add_to_measure(job.state->rule, table.penalty_of_row(slot), weights,
                   sum_column<kN>(job, line, column), part);
  });
  store_block_sum(part, parts);
}

/// Some weights of one of the batch's columns, caught up, with their gradients.
template <int kN, class Cell>
struct TouchedWeights {
  ParamState<kN, Cell> param;
  Pack<kN> gradients;

  static __device__ __forceinline__ TouchedWeights load(const TableGradients& job, Index line,
                                                        Index slot, Index column) {
    const RowTable& table = job.table;
    const StepState& state = *job.state;
    // The row travels from memory while the gradient's chain of loads runs.
    auto param = ParamState<kN, Cell>::load(table, slot * table.stride + column);
    const std::int32_t last_step = table.last_steps != nullptr ? job.batch.last_steps[line] : 0;
    const Pack<kN> gradients = sum_column<kN>(job, line, column);
    if (table.last_steps != nullptr) {
      if (!job.has_caught_up() && state.has_drifted(last_step))
        param.drift(state, last_step, table.ownership.id(slot), column);
      param.decay(state, last_step);
    }
    return {param, gradients};
  }

  /// `rule` is a copy, or each weight would load it again.
  __device__ __forceinline__ void update(const TableGradients& job, const OptimizerParams rule,
                                         Index slot, Index column) {
    const RowTable& table = job.table;
    param.step(rule, table.penalty_of_row(slot), gradients);
    param.round(*job.state, table.ownership.id(slot), column);
    param.store(table, slot * table.stride + column);
    if (table.last_steps != nullptr && column == 0)
      table.last_steps[slot] = written_step(*job.state);
  }
};

template <int kN, class Cell>
__global__ void __launch_bounds__(kBlockThreads, 2) update_table_kernel(TableGradients job) {
  for_each_touched_element<kN>(job, [&](Index line, Index slot, Index column) {
    TouchedWeights<kN, Cell>::load(job, line, slot, column)
        .update(job, job.state->rule, slot, column);
  });
}

/// Row-wise Adagrad needs a row's whole gradient first. Each thread keeps the first of its packs
/// meanwhile, and loads any others twice.
template <int kN, class Cell>
__global__ void __launch_bounds__(kLargestRowGroup, 1) update_rowwise_kernel(TableGradients job) {
  using Touched = TouchedWeights<kN, Cell>;
  const RowTable& table = job.table;
  for_each_line(job.batch.counts->columns, [&](Index line) {
    const Index slot = job.batch.slots[line];
    const Index first_column = Index{threadIdx.x} * kN;
    const float before = table.row_moments[slot];
    Touched first{};
    Measure part;
    for_each_column<kN>(table.width, [&](Index column) {
      const Touched some = Touched::load(job, line, slot, column);
      add_to_measure(job.state->rule, table.penalty_of_row(slot), some.param.weights,
                     some.gradients, part);
      if (column == first_column) first = some;
    });
    const float moment =
        job.state->rule.row_moment_after(before, row_group_sum(part.squared_norm), table.width);
    sync_row_group();
    if (threadIdx.x == 0) table.row_moments[slot] = moment;
    for_each_column<kN>(table.width, [&](Index column) {
      (column == first_column ? first : Touched::load(job, line, slot, column))
          .update(job, job.state->rule.for_row(moment), slot, column);
    });
  });
}

__device__ __forceinline__ void write_cell(const RowTable& table, Index offset, float value) {
  table.is_bf16 ? narrow_into(cells<Bf16>(table.weights)[offset], value)
                : narrow_into(table.weights[offset], value);
}

__global__ void write_rows_kernel(const float* from, RowTable table, Index first_row, Index rows) {
  for_each_element<1>(rows, table.width, [&](Index row, Index column) {
    write_cell(table, (first_row + row) * table.stride + column,
               from == nullptr ? 0 : from[row * table.width + column]);
  });
}

template <int kN, class Cell>
__global__ void read_rows_kernel(ChosenRows from, const StepState* state, ChosenRows to) {
  for_each_element<kN>(from.count, from.table.width, [&](Index row, Index column) {
    const Pack<kN> weights = caught_up<kN, Cell>(from.table, *state, from.slot(row), column);
    to.table.is_bf16 ? weights.store(to.weights<Bf16>(row) + column)
                     : weights.store(to.weights<float>(row) + column);
  });
}

}  // namespace

cudaError_t catch_up_columns(Launch launch, const Batch& batch, const RowTable& table,
                             const StepState* state) {
  return with_pack_size(table.width, [&](auto n) {
    return run(launch, grid_for(launch, batch.most_columns, table.width / n),
               catch_up_kernel<decltype(n)::value>, batch, table, state);
  });
}

cudaError_t gather_rows(Launch launch, const CsrView& rows, Index mean_length,
                        const RowTable& table, const Outputs& outputs) {
  return with_pack_of(table, [&](auto n, auto cell) {
    constexpr int kN = decltype(n)::value;
    using Cell = decltype(cell);
    const bool drifts = table.last_steps != nullptr;
    // Eight warps shorten a row's chain of loads, for two barriers. That pays for a long row, and
    // for a middling one where a warp for each row would leave most of the GPU idle.
    const Grid grid = grid_for(launch, rows.most, table.width / kN);
    const bool fills_gpu = 4 * grid.block_count() >= launch.most_blocks;
    if (mean_length < Index{fills_gpu ? 8 : 2} * kPartialSums) {
      return run(
          launch, grid,
          drifts ? gather_short_kernel<kN, Cell, true> : gather_short_kernel<kN, Cell, false>, rows,
          table, outputs);
    }
    return run(launch, grid_for(launch, rows.most, table.width / kN, kPartialSums),
               drifts ? gather_long_kernel<kN, Cell, true> : gather_long_kernel<kN, Cell, false>,
               rows, table, outputs);
  });
}

cudaError_t sum_chunks(Launch launch, const TableGradients& job) {
  const Index runs = job.batch.capacity / (kChunkEntries * kRunChunks) + 1;
  return with_pack_size(job.table.width, [&](auto n) {
    return run(launch, grid_for(launch, runs, job.table.width / n, kRunChunks),
               sum_chunks_kernel<decltype(n)::value>, job);
  });
}

cudaError_t store_table_gradients(Launch launch, const TableGradients& job, float* gradients) {
  return with_pack_size(job.table.width, [&](auto n) {
    return run(launch, grid_for(launch, job.batch.most_columns, job.table.width / n),
               store_table_kernel<decltype(n)::value>, job, gradients);
  });
}

cudaError_t measure_table(Launch launch, const TableGradients& job, Measuring measuring) {
  return with_pack_of(job.table, [&](auto n, auto cell) {
    const Grid grid = grid_of_parts(launch, job.batch.most_columns, job.table.width / n);
    SPARSETRAIN_TRY(run(launch, grid, measure_table_kernel<decltype(n)::value, decltype(cell)>, job,
                        measuring.parts));
    return add_parts(launch, measuring, grid.block_count());
  });
}

cudaError_t update_table(Launch launch, const TableGradients& job) {
  return with_pack_of(job.table, [&](auto n, auto cell) {
    constexpr int kN = decltype(n)::value;
    const Index lines = job.batch.most_columns;
    const Index units = job.table.width / kN;
    if (job.table.row_moments != nullptr)
      return run(launch, grid_of_row_groups(launch, lines, units),
                 update_rowwise_kernel<kN, decltype(cell)>, job);
    return run(launch, grid_for(launch, lines, units), update_table_kernel<kN, decltype(cell)>,
               job);
  });
}

cudaError_t write_rows(Launch launch, const float* from, const RowTable& table, Index first_row,
                       Index rows) {
  return run(launch, grid_for(launch, rows, table.width), write_rows_kernel, from, table, first_row,
             rows);
}

cudaError_t read_rows(Launch launch, const ChosenRows& from, const StepState* state,
                      const ChosenRows& to) {
  return with_pack_of(from.table, [&](auto n, auto cell) {
    return run(launch, grid_for(launch, from.count, from.table.width / n),
               read_rows_kernel<decltype(n)::value, decltype(cell)>, from, state, to);
  });
}

}  // namespace sparsetrain::cuda
