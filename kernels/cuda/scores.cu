#include "kernels/cuda/scores.hpp"

#include "kernels/cuda/row_groups.cuh"

// After the CUDA qualifiers are set.
#include "kernels/math/row_sums.hpp"

namespace sparsetrain::cuda {
namespace {

constexpr Largest kNothing{-INFINITY, kNoColumn};

__device__ __forceinline__ float* row_of(const ShardScores& scores, Index row) {
  return scores.values + row * scores.width;
}

/// The largest in this thread's share of a row.
template <int kN>
__device__ __forceinline__ Largest largest_of_share(const float* values, Index width) {
  Largest own = kNothing;
  for_each_column<kN>(width, [&](Index column) {
    const Pack<kN> pack = Pack<kN>::load(values + column);
    for (int i = 0; i < kN; ++i) own.take({pack.at[i], static_cast<std::int32_t>(column + i)});
  });
  return own;
}

// Logarithms in float64 need more registers than other kernels of row groups.
__global__ void __launch_bounds__(kLargestRowGroup, 1)
    sum_rows_kernel(ShardScores scores, RowSums* sums) {
  for_each_line(scores.rows, [&](Index row) {
    const float* logits = row_of(scores, row);
    const float largest = row_group_largest(largest_of_share<1>(logits, scores.width)).value;
    double total = 0;
    std::int32_t above_zero = 0;
    for_each_column<1>(scores.width, [&](Index column) {
      total += total_term(scores.is_softmax, logits[column], largest);
      above_zero += logits[column] > 0 ? 1 : 0;
    });
    total = row_group_sum(total);
    above_zero = row_group_sum(above_zero);
    if (threadIdx.x == 0) sums[row] = finish_sums(scores.is_softmax, largest, above_zero, total);
  });
}

/// Calls `body(position in the lists, value)`.
template <class Body>
__device__ __forceinline__ void for_each_listed(const ShardScores& scores, ColumnLists lists,
                                                const Body& body) {
  for_each_line(scores.rows, [&](Index row) {
    for (Index k = lists.starts[row] + threadIdx.x; k < lists.starts[row + 1]; k += blockDim.x) {
      body(k, row_of(scores, row)[lists.columns[k]]);
    }
  });
}

__global__ void pick_listed_kernel(ShardScores scores, ColumnLists lists, float* to) {
  for_each_listed(scores, lists, [&](Index k, float value) { to[k] = value; });
}

__global__ void exclude_listed_kernel(ShardScores scores, ColumnLists lists) {
  for_each_listed(scores, lists, [](Index, float& value) { value = -INFINITY; });
}

__global__ void exclude_barred_kernel(ShardScores scores, const std::uint8_t* barred) {
  for_each_element<1>(scores.rows, scores.width, [&](Index row, Index column) {
    if (barred[column] != 0) row_of(scores, row)[column] = -INFINITY;
  });
}

/// A tournament. Each thread holds the best that is left of its share of the row. When that wins a
/// place, the whole row group searches the share for its successor. So the row is read once, and a
/// further share for each place, whatever k is.
template <int kN>
SPARSETRAIN_ROW_GROUP_KERNEL rank_rows_kernel(ShardScores scores, std::int32_t k, Entry* best) {
  const Index share_step = Index{blockDim.x} * kN;
  for_each_line(scores.rows, [&](Index row) {
    const float* values = row_of(scores, row);
    Largest own = largest_of_share<kN>(values, scores.width);
    std::int32_t place = 0;
    for (; place < k; ++place) {
      const Largest winner = row_group_largest(own);
      if (!(winner.value > -INFINITY)) break;
      if (threadIdx.x == 0) best[row * k + place] = {winner.column, winner.value};

      const unsigned holder = winner.column / kN % blockDim.x;
      Largest next = kNothing;
      for (Index column = Index{holder} * kN + threadIdx.x * share_step; column < scores.width;
           column += blockDim.x * share_step) {
        const Pack<kN> pack = Pack<kN>::load(values + column);
        for (int i = 0; i < kN; ++i) {
          const Largest other{pack.at[i], static_cast<std::int32_t>(column + i)};
          if (winner.beats(other)) next.take(other);
        }
      }
      next = row_group_largest(next);
      if (threadIdx.x == holder) own = next;
    }
    for_each_column<1>(k - place, [&](Index i) { best[row * k + place + i] = {kNoOutput, NAN}; });
  });
}

__global__ void half_wins_kernel(ShardScores scores, const RowSums* sums, Csr rivals,
                                 unsigned long long* half_wins) {
  for (Index column = Index{blockIdx.y} * blockDim.x + threadIdx.x; column < scores.width;
       column += Index{gridDim.y} * blockDim.x) {
    const Index first = rivals.offsets[column];
    const Index count = rivals.offsets[column + 1] - first;
    unsigned long long own = 0;
    for_each_line(count == 0 ? 0 : scores.rows, [&](Index row) {
      const float logit = row_of(scores, row)[column];
      own += half_wins_of(rivals.values + first, count,
                          comparable_score(scores.is_softmax, logit, sums[row]));
    });
    if (own > 0) atomicAdd(half_wins + column, own);
  }
}

}  // namespace

cudaError_t sum_rows(Launch launch, const ShardScores& scores, RowSums* sums) {
  return run(launch, grid_of_row_groups(launch, scores.rows, scores.width), sum_rows_kernel, scores,
             sums);
}

cudaError_t pick_listed(Launch launch, const ShardScores& scores, ColumnLists lists, float* to) {
  return run(launch, grid_for(launch, scores.rows, kWarp), pick_listed_kernel, scores, lists, to);
}

cudaError_t exclude_listed(Launch launch, const ShardScores& scores, ColumnLists lists) {
  return run(launch, grid_for(launch, scores.rows, kWarp), exclude_listed_kernel, scores, lists);
}

cudaError_t exclude_barred(Launch launch, const ShardScores& scores, const std::uint8_t* barred) {
  return run(launch, grid_for(launch, scores.rows, scores.width), exclude_barred_kernel, scores,
             barred);
}

cudaError_t rank_rows(Launch launch, const ShardScores& scores, std::int32_t k, Entry* best) {
  return with_pack_size(scores.width, [&](auto n) {
    return run(launch, grid_of_row_groups(launch, scores.rows, scores.width / n),
               rank_rows_kernel<decltype(n)::value>, scores, k, best);
  });
}

cudaError_t count_half_wins(Launch launch, const ShardScores& scores, const RowSums* sums,
                            const Csr& rivals, unsigned long long* half_wins) {
  return run(launch, grid_for(launch, scores.rows, scores.width), half_wins_kernel, scores, sums,
             rivals, half_wins);
}

}  // namespace sparsetrain::cuda
