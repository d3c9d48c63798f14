#pragma once

#include <cstdint>
#include <vector>

#include "sparsetrain/types.hpp"

// Metrics that rank the rows of each group. Rows with equal scores share their places.

namespace sparsetrain {

struct GroupedRow {
  std::uint64_t group;
  float score;
  float gain;
};

/// Over the groups that have both outcomes, weighted by their rows. A gain above a half is
/// positive.
double group_auc(std::vector<GroupedRow> rows);

/// Over the groups that have some gain.
double group_ndcg(std::vector<GroupedRow> rows, Index k);

}  // namespace sparsetrain
