// Sizes and values at which the CUDA kernels work otherwise than in the engine's suite.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "backend/cpu/cpu_devices.hpp"
#include "backend/cuda/batch_feed.hpp"
#include "reference/formats.hpp"
#include "sparse/reorder.hpp"
#include "tests/support/job.hpp"
#include "tests/support/targets.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {
namespace {

constexpr OptimizerOptions kPlainSgd{
    .lr = 0.1, .first_layer = FirstLayer::kDense, .kind = Optimizer::kSgd};

void expect_float64s_outcome(const Job& job) {
  expect_close(job, run_engine(job, {targets().front().make_devices(1)}), run_float64(job), 1e-4);
}

// A block shares a row of over 256 packs, which hold four floats where the width allows it.
TEST(CudaKernels, WideRowsFollowFloat64) {
  for (const Index width : {301, 1028}) {
    SCOPED_TRACE(width);
    Job job{{.rows = 5, .features = 20, .hidden = {4}, .classes = width, .loss = Loss::kSoftmax},
            kPlainSgd,
            {.label_smoothing = 0.1F}};
    job.batch_size = 3;
    expect_float64s_outcome(job);
    job.sizes = {.rows = 5, .features = 20, .hidden = {width}, .norm = Norm::kLayer};
    job.optimizer.lr = 2;  // So that gamma moves far beyond its own rounding.
    job.optimizer.clip_norm = 1;
    expect_float64s_outcome(job);
  }
}

TEST(CudaKernels, TallBatchesAreNormalisedAsInFloat64) {
  Job job{{.rows = 700, .features = 20, .hidden = {12, 5}, .norm = Norm::kBatch}, kPlainSgd};
  job.batch_size = 600;
  expect_float64s_outcome(job);
}

// Four outputs or fewer are multiplied inside the loss kernel, by a team that suits the layer
// before.
TEST(CudaKernels, NarrowLastLayersFollowFloat64) {
  for (const auto& [hidden, classes] : {std::pair{std::vector<Index>{1}, 4},
                                        {{5, 132}, 2},
                                        {{3, 301}, 3},
                                        {{4, 1028}, 4},
                                        {{8, 8}, 5}}) {
    SCOPED_TRACE(hidden.back());
    Job job{{.rows = 5,
             .features = 20,
             .hidden = hidden,
             .classes = classes,
             .activation = Activation::kGelu,
             .dropout = 0.2F},
            kPlainSgd};
    job.batch_size = 3;
    expect_float64s_outcome(job);
  }
}

// The columns begin and end inside chunks and runs, and the first holds several runs.
TEST(CudaKernels, HotColumnsAreSummedAsInFloat64) {
  for (const FirstLayer path : {FirstLayer::kDense, FirstLayer::kTouched}) {
    for (const Index width : {3, 8}) {
      Job job{{.rows = 1700, .features = 30, .most_nonzeros = 12, .hidden = {}, .classes = width},
              kPlainSgd};
      job.optimizer.first_layer = path;
      job.batch_size = 1500;
      expect_float64s_outcome(job);
    }
  }
}

// The fullest batch decides how many warps gather a row, and how many batches are sorted together.
TEST(CudaKernels, TheRoomForABatchChangesNoBit) {
  const Problem problem({.rows = 70, .features = 300, .most_nonzeros = 20, .hidden = {8}});
  const auto train_with_room_for = [&](Index nonzeros) {
    DataParallelEngine engine(targets().front().make_devices(1), problem.network,
                              TrainConfig{{.first_layer = FirstLayer::kTouched}}, Edited());
    Batches batches = problem.batches(10);
    batches.known_most_nonzeros = nonzeros;
    engine.train(batches);
    return flatten(problem.network, engine);
  };
  ASSERT_LT(problem.batches(10).most_nonzeros(), 160);
  EXPECT_EQ(train_with_room_for(0), train_with_room_for(700));
}

// A sort's key holds the batch and the slot, so here two batches fill its 32 bits.
TEST(CudaKernels, TheLargestTablesColumnsAreListed) {
  constexpr std::int32_t kLast = std::numeric_limits<std::int32_t>::max() - 1;
  const std::vector<std::int32_t> rows{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  std::vector<std::int32_t> columns(rows.size());
  for (const std::int32_t row : rows) columns[row] = row % 2 == 0 ? kLast - row / 4 : row;
  const SparseMatrix matrix = group_by_row(10, kLast + 1, rows, columns, std::vector<float>(10, 1));
  std::int32_t never_read = 0;
  const NetworkView network{
      .layers = {{.weights = {.last_steps = &never_read, .rows = kLast + 1}}}};
  const Pass pass{.batches = {{&matrix, &matrix}, rows, 2}, .most_nonzeros = 2, .most_targets = 2};
  const cuda::Queue queue(0, std::make_shared<cuda::QueueGroup>(1, 600));
  cuda::BatchFeed feed(queue, {}, 1);
  feed.plan(network, pass);
  feed.start();
  for (Index batch = 0; batch < 5; ++batch) {
    std::array<std::int32_t, 2> slots{};
    queue.download(feed.side(feed.prepare(batch)).slots, std::as_writable_bytes(std::span(slots)));
    EXPECT_EQ(slots, (std::array{columns[2 * batch + 1], columns[2 * batch]}));
  }
}

/// Row r has a target in every (r + 1)^3-th column, so rows run from full to nearly empty.
SparseMatrix thinning_targets(Index rows, Index width) {
  std::vector<std::int32_t> row_of;
  std::vector<std::int32_t> column_of;
  std::vector<float> values;
  for (std::int32_t row = 0; row < rows; ++row) {
    for (std::int32_t column = row; column < width; column += (row + 1) * (row + 1) * (row + 1)) {
      row_of.push_back(row);
      column_of.push_back(column);
      values.push_back(static_cast<float>(column % 5 + 1) / 5);
    }
  }
  return group_by_row(rows, width, row_of, column_of, values);
}

TEST(CudaKernels, EveryTargetOfARowIsFoundHoweverManyItHas) {
  for (const auto& [loss, width] :
       {std::pair{Loss::kMultinomial, 299}, {Loss::kSigmoid, 1100}, {Loss::kHuber, 600}}) {
    Problem problem({.rows = 7, .features = 20, .hidden = {4}, .classes = width, .loss = loss});
    problem.targets = thinning_targets(7, width);
    const auto step = [&](std::vector<Device>&& devices) {
      DataParallelEngine engine(std::move(devices), problem.network, TrainConfig{kPlainSgd},
                                Edited());
      return std::pair(engine.train(problem.batches(7)).loss, flatten(problem.network, engine));
    };
    const auto [expected_loss, expected] = step(cpu::make_devices(1, 1));
    const auto [actual_loss, actual] = step(targets().front().make_devices(1));
    EXPECT_NEAR(actual_loss, expected_loss, 1e-5 * expected_loss);
    for (std::size_t i = 0; i < expected.size(); ++i)
      ASSERT_NEAR(actual[i], expected[i], 2e-5) << i;
  }
}

// Buffers and grids are sized by a pass's fullest batch.
TEST(CudaKernels, WhereAnEpochIsCutChangesNoBitOfAClippedModel) {
  const Problem problem({.rows = 120, .features = 2000, .most_nonzeros = 30, .hidden = {33}});
  const Batches batches = problem.batches(10);
  const auto train_in_parts_of = [&](Index length) {
    DataParallelEngine engine(targets().front().make_devices(1), problem.network,
                              TrainConfig{{.first_layer = FirstLayer::kTouched, .clip_norm = 0.1}},
                              Edited());
    for (Index part = 0; part < divide_up(batches.count(), length); ++part) {
      engine.train(batches.part(piece(batches.count(), length, part)));
    }
    return flatten(problem.network, engine);
  };
  EXPECT_EQ(train_in_parts_of(1), train_in_parts_of(12));
}

// Its sums are the bias alone, millions of deviations from the mean of this batch.
TEST(CudaKernels, PaddingFarFromTheBatchDoesNotOverflowFp16) {
  Problem problem(
      {.rows = 1, .hidden = {4}, .activation = Activation::kLeakyRelu, .norm = Norm::kBatch});
  problem.features = group_by_row(1, 200, std::vector{0}, std::vector{0}, std::vector{1e7F});
  DataParallelEngine engine(targets().front().make_devices(1), problem.network,
                            TrainConfig{kPlainSgd}, Edited(), Placement::kMirrored,
                            Precision::kFp16);
  engine.train(problem.batches(2));
  EXPECT_EQ(engine.read_optimizer_state().counters.steps_done, 1);
}

double from_16_bits(Precision format, std::uint16_t bits) {
  if (format == Precision::kBf16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  const int exponent = bits >> 10 & 31;
  const int mantissa = (bits & 1023) + (exponent > 0 ? 1024 : 0);
  const double size = exponent == 31 ? INFINITY : std::ldexp(mantissa, std::max(exponent, 1) - 25);
  return bits >> 15 != 0 ? -size : size;
}

TEST(CudaKernels, SixteenBitOperandsAreRoundedToNearestEven) {
  std::vector<float> values;
  for (const int exponent : {-26, -25, -24, -15, -14, 0, 15, 16}) {
    for (const double fraction :
         {0.0, 0x1p-11, 0x3p-11, 0x1.01p-11, 0x1p-8, 0x3p-8, 0.5, 1 - 0x1p-11}) {
      values.push_back(static_cast<float>(std::ldexp(1 + fraction, exponent)));
      values.push_back(-values.back());
    }
  }
  const Index count = std::ssize(values);
  const cuda::Queue queue(0, std::make_shared<cuda::QueueGroup>(1, 600));
  cuda::DeviceBuffer floats;
  cuda::DeviceBuffer halves;
  queue.upload(std::as_bytes(std::span(values)), floats.reserve(4 * count));
  const RowTable row{.weights = reinterpret_cast<float*>(floats.data()), .rows = 1, .width = count};
  for (const Precision format : {Precision::kBf16, Precision::kFp16}) {
    cuda::check(
        cuda::round_rows(queue.launch(), row, {halves.reserve(2 * count), count, format, format}));
    std::vector<std::uint16_t> bits(count);
    queue.download(halves.data(), std::as_writable_bytes(std::span(bits)));
    for (Index i = 0; i < count; ++i) {
      EXPECT_EQ(from_16_bits(format, bits[i]), reference::round_to(format, values[i])) << values[i];
    }
  }
}

// Last steps travel as floats, among which they are denormals and, once settled, NaNs.
TEST(CudaKernels, RowsMoveBitForBit) {
  const std::vector<Device> devices = targets().front().make_devices(1);
  Backend& backend = *devices.front().backend;
  const std::vector<std::int32_t> steps{0, 1, -1, 1 << 22, -(1 << 22) - 1, -(1 << 23) + 1};
  const DeviceMemory memory = backend.allocate(64);
  const DeviceMemory state = backend.allocate(sizeof(StepState));
  const RowTable view{
      .weights = static_cast<float*>(memory.get()), .rows = 6, .width = 1, .stride = 1};
  std::vector<float> floats(6);
  std::memcpy(floats.data(), steps.data(), 24);
  backend.write_rows(floats, view, 0);
  std::vector<float> back(6);
  backend.read_rows(view, static_cast<const StepState*>(state.get()), 0, back);
  for (std::size_t i = 0; i < 6; ++i) EXPECT_EQ(std::bit_cast<std::int32_t>(back[i]), steps[i]);
}

}  // namespace
}  // namespace sparsetrain::testing
