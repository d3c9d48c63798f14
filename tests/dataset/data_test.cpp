#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>
#include <ranges>

#include "dataset/history_splits.hpp"
#include "dataset/splits.hpp"
#include "dataset/targets.hpp"
#include "sparse/batches.hpp"
#include "sparse/entry_sets.hpp"
#include "sparse/reorder.hpp"
#include "sparse/row_order.hpp"
#include "tests/support/problem.hpp"

namespace sparsetrain {
namespace {

using ::testing::ElementsAre;

std::vector<std::int32_t> listed(const Array<std::int32_t>& rows) {
  return {rows.begin(), rows.end()};
}

TEST(Reorder, AgreesWithAnOrderedMapOnShortAndLongRows) {
  std::mt19937 random(3);
  for (const Index columns : {Index{1}, Index{50}, Index{5000}, kLargestDimension}) {
    for (const int count : {0, 40, 3000}) {
      std::vector<std::int32_t> row_of(count);
      std::vector<std::int32_t> column_of(count);
      std::vector<float> values(count);
      std::map<std::pair<Index, Index>, float> expected;
      for (int i = 0; i < count; ++i) {
        row_of[i] = static_cast<std::int32_t>(random() % 3 * 2);
        column_of[i] = static_cast<std::int32_t>(random() % columns);
        values[i] = static_cast<float>(random() % 5) - 2;
        expected[{row_of[i], column_of[i]}] += values[i];
      }
      std::erase_if(expected, [](const auto& entry) { return entry.second == 0; });

      SparseMatrix matrix = group_by_row(6, columns, row_of, column_of, values);
      make_canonical(matrix);
      std::vector<std::pair<const std::pair<Index, Index>, float>> actual;
      for (Index row = 0; row < matrix.rows; ++row) {
        for (Index k = matrix.offsets[row]; k < matrix.offsets[row + 1]; ++k) {
          actual.emplace_back(std::pair<Index, Index>{row, matrix.indices[k]}, matrix.values[k]);
        }
      }
      EXPECT_TRUE(std::ranges::equal(actual, expected)) << columns << " " << count;
    }
  }
}

/// The training and the validation chunk.
std::pair<Chunk, Chunk> sides_of(const Source& training) {
  return {training->read(0, Need::kAll), training->held_out()->read(0, Need::kAll)};
}

Source all_of(const SparseMatrix& features, const SparseMatrix* targets = nullptr) {
  return testing::source_of({{&features, targets}, all_rows(features.rows)});
}

TEST(RowOrder, ATailSplitKeepsTheFirstRows) {
  const auto [training, validation] = sides_of(split_rows(*all_of({7, 1}), 0.3, false, 0));
  EXPECT_THAT(listed(*training.order), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(listed(*validation.order), ElementsAre(4, 5, 6));
}

TEST(RowOrder, EveryOrderAndEverySplitIsAsLikely) {
  std::map<std::vector<std::int32_t>, int> orders;
  std::map<std::vector<std::int32_t>, int> splits;
  for (std::uint64_t seed = 0; seed < 6000; ++seed) {
    Array<std::int32_t> order = all_rows(3);
    shuffle_rows(order, seed);
    ++orders[listed(order)];
    const auto [training, validation] = sides_of(split_rows(*all_of({4, 1}), 0.5, true, seed));
    ASSERT_EQ((*training.order)[0] + (*training.order)[1] + (*validation.order)[0] +
                  (*validation.order)[1],
              6);
    ++splits[listed(*validation.order)];
  }
  for (const auto& counts : {orders, splits}) {
    EXPECT_EQ(counts.size(), 6U);
    for (const auto& [rows, count] : counts) EXPECT_NEAR(count, 1000, 120);
  }
}

/// Row i has i % 12 entries.
SparseMatrix ragged_rows(Index rows, Index columns, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<std::int32_t> row_of;
  std::vector<std::int32_t> column_of;
  std::vector<float> values;
  for (std::int32_t row = 0; row < rows; ++row) {
    Array<std::int32_t> order = all_rows(columns);
    shuffle_rows(order, random());
    for (int i = 0; i < row % 12; ++i) {
      row_of.push_back(row);
      column_of.push_back(order[i]);
      values.push_back(static_cast<float>(1 + random() % 9));
    }
  }
  SparseMatrix matrix = group_by_row(rows, columns, row_of, column_of, values);
  make_canonical(matrix);
  return matrix;
}

std::map<std::int32_t, float> row_entries(const SparseMatrix& matrix, Index row) {
  std::map<std::int32_t, float> entries;
  for (Index k = matrix.offsets[row]; k < matrix.offsets[row + 1]; ++k) {
    entries[matrix.indices[k]] = matrix.values[k];
  }
  return entries;
}

std::pair<Chunk, Chunk> split_sides(const SparseMatrix& features, const SparseMatrix& labels,
                                    const HistorySplit& split) {
  const EncodedData data(
      testing::dataset_of(features, &labels),
      {{features.columns, Task::kMultilabel, {}, labels.columns}, Loss::kMultinomial}, true);
  return sides_of(split_histories(*data.rows(), data, split));
}

TEST(HistorySplit, PartsEachRowsLabelsAndHidesTheHeldOutFromTheFeatures) {
  const SparseMatrix features = ragged_rows(120, 20, 1);
  const SparseMatrix labels = ragged_rows(120, 20, 2);
  for (const HistorySplit& split : {HistorySplit{0.3}, {0.99}, {.fraction = 0.3, .seed = 0}}) {
    const auto [training, validation] = split_sides(features, labels, split);
    const SparseMatrix& held_out = *validation.targets;
    const auto all = static_cast<double>(labels.nonzeros());
    EXPECT_NEAR(held_out.nonzeros(), split.fraction * all, 0.05 * all);
    for (Index row = 0; row < labels.rows; ++row) {
      auto kept = row_entries(labels, row);
      auto shown = row_entries(features, row);
      for (const auto& [item, value] : row_entries(held_out, row)) {
        EXPECT_EQ(kept.at(item), value);
        kept.erase(item);
        shown.erase(item);
      }
      EXPECT_EQ(row_entries(*training.targets, row), kept);
      EXPECT_EQ(row_entries(*training.features, row), shown);
      shown.merge(kept);
      EXPECT_TRUE(std::ranges::equal(validation.seen->columns_of(row), std::views::keys(shown)));
    }
  }
}

// Otherwise a model that is retrained every day would be validated on what it has learnt.
TEST(HistorySplit, KeepsEachPairOnItsSideAsTheDataGrows) {
  const SparseMatrix earlier = ragged_rows(120, 20, 1);
  const SparseMatrix later = either_of(earlier, ragged_rows(120, 20, 2));
  const Chunk first = split_sides(earlier, earlier, {0.3, 0.5}).second;
  const Chunk second = split_sides(later, later, {0.3, 0.5}).second;
  EXPECT_NEAR(first.order->size(), 40, 15);
  for (Index row = 0; row < earlier.rows; ++row) {
    for (const std::int32_t item : earlier.columns_of(row))
      EXPECT_EQ(row_entries(*first.targets, row).count(item),
                row_entries(*second.targets, row).count(item));
  }
}

TEST(Targets, SparseLabelsAreNotCopied) {
  const Labels labels{.matrix = std::make_shared<SparseMatrix>(ragged_rows(12, 20, 1))};
  const Schema schema = {5, Task::kMultilabel, {}, 20};
  EXPECT_EQ(targets_for(labels, schema, Loss::kMultinomial), labels.matrix);
}

TEST(Shards, CoverEachRealRowOnceAndPadTheRest) {
  const auto real_rows = [](Index rows) {
    std::vector<Index> sizes;
    Index next = 0;
    for (int rank = 0; rank < 4; ++rank) {
      const Range part = Shard{rank, 4}.real_part(10, rows);
      EXPECT_EQ(part.begin, std::exchange(next, part.end));
      sizes.push_back(part.size());
    }
    return sizes;
  };
  EXPECT_THAT(real_rows(10), ElementsAre(3, 3, 3, 1));
  EXPECT_THAT(real_rows(4), ElementsAre(3, 1, 0, 0));
}

}  // namespace
}  // namespace sparsetrain
