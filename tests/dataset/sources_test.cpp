#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <numeric>
#include <random>

#include "base/errors.hpp"
#include "dataset/epoch_loader.hpp"
#include "dataset/spill_source.hpp"
#include "dataset/splits.hpp"
#include "io/bytes/packed_numbers.hpp"
#include "sparse/row_order.hpp"
#include "tests/support/problem.hpp"

namespace sparsetrain {
namespace {

/// Each row has its own number as its only column.
Chunk numbered_rows(Range place, Index rows) {
  SparseMatrix matrix{place.size(), rows, Array<Index>(place.size() + 1),
                      Array<std::int32_t>(place.size()), Array<float>(place.size())};
  std::iota(matrix.offsets.begin(), matrix.offsets.end(), 0);
  std::iota(matrix.indices.begin(), matrix.indices.end(), place.begin);
  return {.features = std::make_shared<SparseMatrix>(std::move(matrix)),
          .order = std::make_shared<Array<std::int32_t>>(all_rows(place.size()))};
}

/// Each row takes one byte, and a window for training 48.
Source on_disk(
    Index rows, Index longest_chunk, std::mt19937& random,
    const std::function<void(Range)>& on_read = [](Range) {}, Index readers = 3) {
  std::vector<RowSource::ChunkInfo> chunks;
  for (Index first = 0; first < rows; first = chunks.back().place.end) {
    const Index length = std::min(1 + static_cast<Index>(random()) % longest_chunk, rows - first);
    chunks.push_back({{first, first + length}, length, length});
  }
  const auto read = [=](Range place, Need) {
    on_read(place);
    return numbered_rows(place, rows);
  };
  return spill_source("rows", chunks, read, 128, "", readers);
}

void append_numbers(std::vector<std::int32_t>& numbers, const Examples& examples,
                    std::span<const std::int32_t> order) {
  for (const std::int32_t row : order)
    numbers.push_back(examples.features->columns_of(row).front());
}

/// It asks for `pass` batches at a time.
std::vector<std::int32_t> epoch_of(EpochLoader& loader, Index epoch, Range batches, Index pass) {
  std::vector<std::int32_t> numbers;
  while (batches.size() > 0) {
    const Batches some =
        loader.batches(epoch, {batches.begin, std::min(batches.begin + pass, batches.end)});
    EXPECT_GE(some.most_nonzeros(), some.most_nonzeros(*some.examples.features));
    append_numbers(numbers, some.examples, some.order);
    batches.begin += some.count();
  }
  return numbers;
}

TEST(EpochLoader, GivesEachRowOnceInAnOrderThatNeitherCutsNorWorkingAheadChange) {
  std::mt19937 random(1);
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const auto rows = static_cast<Index>((seed % 3 == 0 ? 4090 : 100) + random() % 200);
    const auto batch = static_cast<Index>(1 + random() % 20);
    const Index steps = divide_up(rows, batch);
    const Source source =
        seed % 2 == 0 ? on_disk(rows, 9, random) : memory_source(numbered_rows({0, rows}, rows));
    EpochLoader ahead(source, {.batch_size = batch, .seed = seed, .end_epoch = 3});
    std::vector<std::int32_t> last;
    for (Index epoch = 0; epoch < 3; ++epoch) {
      std::vector<std::int32_t> numbers = epoch_of(ahead, epoch, {0, steps}, 7);
      EpochLoader resumed(source, {.batch_size = batch, .seed = seed});
      EXPECT_EQ(epoch_of(resumed, epoch, {3, steps}, steps),
                std::vector(numbers.begin() + 3 * batch, numbers.end()));
      EXPECT_NE(numbers, std::exchange(last, numbers));
      std::ranges::sort(numbers);
      EXPECT_TRUE(std::ranges::equal(numbers, all_rows(rows)));
    }
  }
}

TEST(EpochLoader, GivesOneOrderWithAnyNumberOfReaders) {
  const auto order_with = [](Index readers) {
    std::mt19937 random(4);
    EpochLoader loader(on_disk(500, 9, random, [](Range) {}, readers), {.batch_size = 5});
    return epoch_of(loader, 0, {0, 100}, 100);
  };
  EXPECT_EQ(order_with(1), order_with(4));
}

template <class T, bool kAscending>
void expect_packed_whole(const std::vector<T>& all, Index most_bytes) {
  std::mt19937 random(5);
  const auto draw = [&](Index below) { return static_cast<Index>(random()) % below; };
  PackedNumbers<T, kAscending> packed("numbers");
  while (packed.size() < std::ssize(all)) {
    const Index count = std::min(draw(9000), std::ssize(all) - packed.size());
    packed.append(std::span(all).subspan(packed.size(), count));
    packed.spill();
  }
  EXPECT_LE(packed.bytes_on_disk(), most_bytes);
  for (int trial = 0; trial < 50; ++trial) {
    const Index begin = trial == 0 ? 0 : draw(std::ssize(all));
    const Index count = trial == 0 ? std::ssize(all) : draw(std::ssize(all) - begin + 1);
    EXPECT_TRUE(std::ranges::equal(packed.read({begin, begin + count}),
                                   std::span(all).subspan(begin, count),
                                   [](T a, T b) { return a == b || (a != a && b != b); }));
  }
}

TEST(PackedNumbers, GiveBackEachNumberAndTakeAByteForASmallOne) {
  constexpr Index kCount = 30'000;
  constexpr Index kBlock = PackedOffsets::kBlock;
  std::vector<long double> labels(kCount);
  std::vector<Index> offsets(kCount);
  for (Index i = 1; i < kCount; ++i) {
    labels[i] = i % 128;
    offsets[i] = offsets[i - 1] + i % 128;
  }
  expect_packed_whole<long double, false>(labels, kCount);
  expect_packed_whole<Index, true>(offsets, kCount);
  for (const long double odd : {128.0L, -0.5L, 0.1L, 16777217.0L, 1e300L, std::nanl("")}) {
    labels[kBlock] = odd;
    expect_packed_whole<long double, false>(labels, kCount + 15 * kBlock);
  }
  for (const Index length : {Index{1}, Index{1} << 24, Index{1} << 40}) {
    for (Index i = 127; i < kCount; ++i) offsets[i] += length;
    expect_packed_whole<Index, true>(offsets, kCount + 7 * kBlock);
  }
}

TEST(EpochLoader, FindsTheFullestBatchOnAnyNumberOfThreads) {
  for (const Index batch_size : {1, 7, 50}) {
    const testing::Problem problem({.rows = 53});
    const Batches plain = problem.batches(batch_size);
    for (const int threads : {1, 3, 4}) {
      Batches noted = plain;
      note_fullest(noted, threads);
      EXPECT_EQ(noted.known_most_nonzeros, plain.most_nonzeros());
      EXPECT_EQ(noted.known_most_targets, plain.most_targets());
    }
  }
}

TEST(EpochLoader, ReadsAWindowOnceHoweverOftenItsPassIsCut) {
  std::mt19937 random(2);
  std::atomic<Index> read = 0;
  EpochLoader loader(on_disk(200, 1, random, [&](Range place) { read += place.size(); }),
                     {.end_epoch = 1});
  EXPECT_LE(loader.batches(0, {0, 200}).count(), 48);
  epoch_of(loader, 0, {0, 200}, 1);
  EXPECT_EQ(read, 200);
}

TEST(EpochLoader, ThrowsAFaultInReadingAheadWhenThatWindowIsWanted) {
  std::mt19937 random(2);
  const auto fail_at_50 = [](Range place) {
    if (place.begin == 50) fail("unreadable");
  };
  EpochLoader loader(on_disk(60, 1, random, fail_at_50), {.shuffle = false, .end_epoch = 1});
  EXPECT_EQ(loader.batches(0, {0, 60}).count(), 48);
  EXPECT_THROW(loader.batches(0, {48, 60}), Error);
}

TEST(Splits, HoldOutTheSameRowsOfAnySource) {
  std::mt19937 random(3);
  const auto numbers_of = [](const Source& source) {
    std::vector<std::int32_t> numbers;
    source->for_each_window(
        [&](const Rows& some) { append_numbers(numbers, some.examples, some.order); });
    EXPECT_EQ(source->rows(), std::ssize(numbers));
    return numbers;
  };
  for (const bool at_random : {false, true}) {
    const Source expected =
        split_rows(*memory_source(numbered_rows({0, 123}, 123)), 0.3, at_random, 7);
    const Source split = split_rows(*on_disk(123, 9, random), 0.3, at_random, 7);
    EXPECT_EQ(numbers_of(split), numbers_of(expected));
    EXPECT_EQ(numbers_of(split->held_out()), numbers_of(expected->held_out()));
  }
}

}  // namespace
}  // namespace sparsetrain
