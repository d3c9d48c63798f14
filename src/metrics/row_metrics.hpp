#pragma once

#include <cstdint>
#include <span>

#include "kernels/math/row_sums.hpp"
#include "kernels/math/row_table.hpp"

// What one row adds to each metric that is a mean over rows.

namespace sparsetrain {

/// A row's targets that are not 0, by ascending column.
struct RowLabels {
  std::span<const std::int32_t> columns;
  std::span<const float> values;
  std::span<const float> logits{};  ///< of those columns
  std::span<const float> missed{};  ///< the values of labels that are none of the model's outputs

  Index count() const { return std::ssize(values) + std::ssize(missed); }
};

double softmax_log_loss(const RowSums& sums, RowLabels labels);
double sigmoid_log_loss(const RowSums& sums, RowLabels labels);  ///< a sum over outputs

/// Of the labels above a half: how many there are, and how many have logits above 0.
std::pair<Index, Index> labels_and_hits(RowLabels labels);

/// NDCG's, at a place that counts from 0.
double discounted(double gain, Index place);

// Of the first `k` outputs in a ranking.

Index hits_at(Index k, std::span<const Entry> ranking, RowLabels labels);
double reciprocal_rank_at(Index k, std::span<const Entry> ranking, RowLabels labels);
double ndcg_at(Index k, std::span<const Entry> ranking, RowLabels labels);

}  // namespace sparsetrain
