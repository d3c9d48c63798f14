#pragma once

#include "kernels/cuda/batch.hpp"

// The kernels that reduce a scored shard's outputs to what a Query asks for.

namespace sparsetrain {
struct RowSums;
}

namespace sparsetrain::cuda {

/// The outputs of the shard's real rows.
struct ShardScores {
  float* values;  ///< [rows, width]
  std::int32_t rows;
  std::int32_t width;
  bool is_softmax;
};

/// Some columns for each of those rows.
struct ColumnLists {
  Index* starts;  ///< [rows + 1]
  std::int32_t* columns;
};

cudaError_t sum_rows(Launch launch, const ShardScores& scores, RowSums* sums);

/// Copies the listed values to their positions in the lists.
cudaError_t pick_listed(Launch launch, const ShardScores& scores, ColumnLists lists, float* to);

/// Overwrites the listed values, so that rank_rows() leaves them out.
cudaError_t exclude_listed(Launch launch, const ShardScores& scores, ColumnLists lists);

/// The same for the columns that `barred`, [width], marks in all rows.
cudaError_t exclude_barred(Launch launch, const ShardScores& scores, const std::uint8_t* barred);

/// Fills `best`, [rows, k], as ScoredRows::best says.
cudaError_t rank_rows(Launch launch, const ShardScores& scores, std::int32_t k, Entry* best);

/// Adds to each output's count what half_wins_of() gives against its row of `rivals`.
cudaError_t count_half_wins(Launch launch, const ShardScores& scores, const RowSums* sums,
                            const Csr& rivals, unsigned long long* half_wins);

}  // namespace sparsetrain::cuda
