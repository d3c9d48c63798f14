#include "sparse/candidates.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "sparse/row_order.hpp"
#include "tests/support/problem.hpp"

namespace sparsetrain::testing {
namespace {

TEST(SampledOutputs, HoldEachLabelOnceAndTargetsPointAtThem) {
  const Problem problem({.classes = 60, .loss = Loss::kMultinomial});
  const Candidates candidates(problem.batches(7), 9, 0);
  for (Index i = 0; i < candidates.batches().count(); ++i) {
    const Batches batch = candidates.batches().part({i, i + 1});
    std::set<std::int32_t> seen;
    for (const Entry& entry : batch.candidates) {
      EXPECT_TRUE(entry.index == kNoCandidate.index || seen.insert(entry.index).second);
    }
    const SparseMatrix& positions = *batch.examples.targets;
    for (const std::int32_t row : batch.order) {
      ASSERT_EQ(positions.row(row).size(), problem.targets.row(row).size());
      for (Index k = 0; k < positions.row(row).size(); ++k) {
        EXPECT_EQ(batch.candidates[positions.indices[positions.offsets[row] + k]].index,
                  problem.targets.indices[problem.targets.offsets[row] + k]);
      }
    }
  }
}

// The chance that matters is that of meeting a row which lacks the output. The features serve as
// labels here, since some are far commoner than others.
TEST(SampledOutputs, EachLogitIsLoweredByTheLogOfItsChance) {
  Problem problem({.rows = 2000, .features = 30, .most_nonzeros = 3});
  const SparseMatrix& labels = problem.features;
  std::vector<double> met(30);
  std::vector<double> lacking(30);
  std::vector<double> stated(30);
  for (int epoch = 0; epoch < 10; ++epoch) {
    shuffle_rows(problem.order, epoch);
    const Candidates candidates({{&labels, &labels}, problem.order, 4}, 6, epoch);
    for (Index i = 0; i < candidates.batches().count(); ++i) {
      const Batches batch = candidates.batches().part({i, i + 1});
      const Range row = labels.row(batch.order[0]);
      const std::set own(labels.indices.data() + row.begin, labels.indices.data() + row.end);
      for (std::int32_t id = 0; id < 30; ++id) lacking[id] += own.contains(id) ? 0 : 1;
      for (const auto& [id, added] : batch.candidates) {
        if (id == kNoCandidate.index || own.contains(id)) continue;
        ++met[id];
        stated[id] = std::exp(-added);
      }
    }
  }
  for (int id = 0; id < 30; ++id) {
    const double deviation = std::sqrt(stated[id] * (1 - stated[id]) / lacking[id]);
    EXPECT_NEAR(met[id] / lacking[id], stated[id], 4 * deviation) << id;
  }
  EXPECT_GT(stated[0], 3 * stated[29]);
}

}  // namespace
}  // namespace sparsetrain::testing
