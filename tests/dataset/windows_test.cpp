#include "dataset/windows.hpp"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "base/errors.hpp"
#include "dataset/stream_splits.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

/// Each row takes one byte, and has its own number as its only column.
RowStream numbered_stream(Index rows, Index longest_chunk, std::mt19937& random) {
  RowStream stream{.memory_limit = 16 * longest_chunk};
  for (Index first = 0; first < rows; first = stream.chunks.back().place.end) {
    const Index length = std::min(1 + static_cast<Index>(random()) % longest_chunk, rows - first);
    stream.chunks.push_back({{first, first + length}, length, length});
  }
  stream.read = [chunks = stream.chunks, rows](Index chunk, Need, const Rows::Visit& visit) {
    const Range place = chunks[chunk].place;
    SparseMatrix matrix{place.size(), rows, Array<Index>(place.size() + 1),
                        Array<std::int32_t>(place.size()), Array<float>(place.size())};
    std::iota(matrix.offsets.begin(), matrix.offsets.end(), 0);
    std::iota(matrix.indices.begin(), matrix.indices.end(), place.begin);
    const Array<std::int32_t> order = all_rows(place.size());
    visit({{&matrix}, order});
  };
  return stream;
}

void append_numbers(std::vector<std::int32_t>& numbers, const Rows& rows) {
  for (const std::int32_t row : rows.order) {
    numbers.push_back(rows.examples.features->columns_of(row).front());
  }
}

TEST(Windows, HoldEachRowOnceInWholeBatchesWithinTheirBytes) {
  std::mt19937 random(1);
  for (std::uint64_t key = 0; key < 30; ++key) {
    const auto rows = static_cast<Index>(100 + random() % 200);
    const auto batch = static_cast<Index>(1 + random() % 20);
    const RowStream stream = numbered_stream(rows, 9, random);
    Windows windows({stream, 50, batch, key});
    std::vector<std::int32_t> numbers;
    for (Index window = 0; window < windows.plan().count(); ++window) {
      EXPECT_EQ(std::ssize(numbers) % batch, 0);
      EXPECT_EQ(windows.plan().window_holding(std::ssize(numbers)), window);
      const Rows& held = windows.turn_to(window);
      EXPECT_LE(held.count(), 50);
      append_numbers(numbers, held);

      Window alone;
      alone.fill(windows.plan(), window);
      std::vector<std::int32_t> again;
      append_numbers(again, alone.rows());
      EXPECT_TRUE(std::ranges::equal(again, std::span(numbers).last(held.count())));
    }
    EXPECT_FALSE(std::ranges::is_sorted(numbers));
    std::ranges::sort(numbers);
    EXPECT_TRUE(std::ranges::equal(numbers, all_rows(rows)));
  }
}

TEST(Windows, AFaultInReadingAheadIsThrownWhenThatWindowIsWanted) {
  std::mt19937 random(2);
  const RowStream stream =
      numbered_stream(4, 1, random).through([](Index chunk, const Rows& rows, const auto& visit) {
        if (chunk == 2) fail("unreadable");
        visit(rows);
      });
  Windows windows({stream, 2});
  EXPECT_EQ(windows.turn_to(0).count(), 2);
  EXPECT_THROW(windows.turn_to(1), Error);
}

TEST(StreamSplit, HoldsOutTheRowsThatMemoryDoes) {
  std::mt19937 random(3);
  for (const bool at_random : {false, true}) {
    const RowSplit expected = split_rows(123, 0.3, at_random, 7);
    const StreamSplit split = split_stream(numbered_stream(123, 9, random), 0.3, at_random, 7);
    for (const auto& [stream, rows] : {std::pair(&split.training, &expected.training),
                                       std::pair(&split.validation, &expected.validation)}) {
      std::vector<std::int32_t> numbers;
      Rows{.stream = stream}.for_each(Need::kAll,
                                      [&](const Rows& some) { append_numbers(numbers, some); });
      EXPECT_TRUE(std::ranges::equal(numbers, *rows));
      EXPECT_EQ(stream->rows(), rows->size());
    }
  }
}

}  // namespace
}  // namespace sparsetrain
