#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/cpu/cpu_devices.hpp"
#include "engine/data_parallel_engine.hpp"
#include "kernels/cpu/kernels.hpp"
#include "tests/support/job.hpp"
#include "tests/support/targets.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {

// A back end keeps the kernels that were the best when it was made.
std::vector<Target> targets() {
  std::vector<Target> all;
  for (const std::int64_t set : cpu::usable_instruction_sets()) {
    all.push_back({hwy::TargetName(set), [set](int replicas) {
                     hwy::SetSupportedTargetsForTest(set);
                     EXPECT_STREQ(cpu::best_kernels().instruction_set, hwy::TargetName(set));
                     std::vector<Device> devices = cpu::make_devices(replicas, 2);
                     hwy::SetSupportedTargetsForTest(0);
                     return devices;
                   }});
  }
  return all;
}

namespace {

TEST(Cpu, TheBestInstructionSetIsChosen) {
  const std::vector<std::int64_t> sets = cpu::usable_instruction_sets();
  // In Highway, lower bits are better.
  EXPECT_STREQ(cpu::best_kernels().instruction_set,
               hwy::TargetName(*std::min_element(sets.begin(), sets.end())));
}

// At 0 the product of the terms is largest, and far below it 1 + exp(logit) rounds to 1.
TEST(Cpu, AWideSigmoidLossKeepsItsLargestAndSmallestTerms) {
  constexpr Index kWidth = 3 * cpu::kBlockColumns + 23;
  const std::array<Index, 2> no_targets{};
  const float weight = 1;
  for (const std::int64_t set : cpu::usable_instruction_sets()) {
    hwy::SetSupportedTargetsForTest(set);
    for (const float logit : {0.0F, -3.0F, -25.0F, 40.0F}) {
      const std::vector<float> logits(kWidth, logit);
      LossStats stats;
      cpu::best_kernels().losses({0, 1}, {.values = logits.data(),
                                          .width = kWidth,
                                          .objective = {.loss = Loss::kSigmoid},
                                          .targets = {.starts = no_targets.data()},
                                          .weights = &weight,
                                          .row_stats = &stats});
      const double expected = kWidth * std::log1p(std::exp(double{logit}));
      EXPECT_NEAR(stats.loss, expected, 1e-5 * expected) << hwy::TargetName(set) << ' ' << logit;
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

// Thread counts decide the blocks, and each block decides whether its product skips zeros. With
// ReLU about half are, so those choices go both ways.
TEST(Cpu, ThreadsChangeNoBit) {
  for (const FirstLayer path : {FirstLayer::kDense, FirstLayer::kTouched}) {
    const Problem problem({.rows = 330,
                           .features = 500,
                           .most_nonzeros = 40,
                           .hidden = {300, 70},
                           .classes = path == FirstLayer::kDense ? 19 : 2,
                           .activation = Activation::kRelu,
                           .dropout = 0.1F});
    const auto run = [&](int replicas, int threads) {
      DataParallelEngine engine(cpu::make_devices(replicas, threads), problem.network,
                                TrainConfig{{.first_layer = path}}, InitialWeights(0));
      const double loss = engine.train(problem.batches(150)).loss;
      return std::pair(loss, flatten(problem.network, engine));
    };
    const auto one_thread = run(1, 1);
    for (const int threads : {2, 3, 16, 64}) EXPECT_TRUE(run(1, threads) == one_thread) << threads;
    EXPECT_TRUE(run(2, 5) == run(2, 2));
  }
}

TEST(Cpu, ThreadsChangeNoBitOfNormsMeasuresOrManyOutputs) {
  const std::vector<Job> jobs{
      {{.classes = 150,
        .activation = Activation::kGelu,
        .loss = Loss::kSigmoid,
        .norm = Norm::kBatch,
        .input_dropout = 0.2F},
       {.first_layer = FirstLayer::kTouched, .kind = Optimizer::kAdamw, .clip_norm = 0.1},
       {.l2 = 1e-3, .penalize = Penalize::kTouched},
       Precision::kFp16},
      {{.classes = 900,
        .activation = Activation::kRelu,
        .loss = Loss::kMultinomial,
        .transposed = true},
       {.first_layer = FirstLayer::kTouched, .kind = Optimizer::kSgd, .momentum = 0.9},
       {.sampled_softmax = 50},
       Precision::kBf16,
       wavering(1e-2)},
      {{.loss = Loss::kHuber, .norm = Norm::kLayer, .weighted = true},
       {.first_layer = FirstLayer::kDense, .kind = Optimizer::kNadam, .clip_norm = 0.1},
       {.l1 = 1e-4}},
      {{.classes = kFewestWideOutputs + 5, .loss = Loss::kSigmoid, .bf16_table = true},
       {.first_layer = FirstLayer::kTouched}},
      {{.classes = kFewestWideOutputs, .loss = Loss::kMultinomial},
       {.first_layer = FirstLayer::kTouched, .kind = Optimizer::kRowwiseAdagrad}}};
  for (Job job : jobs) {
    job.sizes.rows = 330;
    job.sizes.features = 500;
    job.sizes.most_nonzeros = 40;
    job.sizes.hidden = {140, 70};
    job.batch_size = 150;
    const Outcome one_thread = run_engine(job, {cpu::make_devices(1, 1)});
    for (const int threads : {2, 3, 16}) {
      const Outcome outcome = run_engine(job, {cpu::make_devices(1, threads)});
      EXPECT_TRUE(have_same_weights(outcome, one_thread)) << threads;
      EXPECT_EQ(outcome.all_stats[0].loss, one_thread.all_stats[0].loss) << threads;
    }
  }
}

// A pass of one batch has nothing to look ahead to, so there every row catches up when it is read.
// The long pass takes more than one sweep, and the many short ones run the sweeps' clock over.
TEST(Cpu, LookingAheadChangesNoBit) {
  constexpr Index kRows = 4500;
  struct Case {
    int replicas;
    Placement placement;
    OptimizerOptions optimizer;  ///< At a beta1 of 0.97 a drift outlasts the look ahead.
    Index batch_size;
    LearningRates rates{};
    bool bf16_table = false;
  };
  for (const Case& given :
       {Case{1, Placement::kMirrored, {}, 1},
        {1, Placement::kMirrored, {.beta1 = 0.97}, 5},
        {2, Placement::kMirrored, {.beta1 = 0.5}, 15},
        {2, Placement::kSharded, {}, 15, {}, true},
        {3, Placement::kSharded, {}, 15, wavering(1e-3)},
        {1,
         Placement::kMirrored,
         {.kind = Optimizer::kSgd, .momentum = 0.9, .nesterov = true, .clip_norm = 1},
         15,
         wavering(1e-2)},
        {1, Placement::kMirrored, {.kind = Optimizer::kRmsprop, .momentum = 0.5}, 15}}) {
    const Problem problem({.rows = kRows,
                           .features = 1500,
                           .hidden = {19},
                           .dropout = 0.1F,
                           .bf16_table = given.bf16_table});
    const auto run = [&](Index pass_rows) {
      TrainConfig training{given.optimizer};
      training.optimizer.first_layer = FirstLayer::kTouched;
      DataParallelEngine engine(cpu::make_devices(given.replicas, 1), problem.network, training,
                                InitialWeights(0), given.placement);
      for (Index first = 0; first < kRows; first += pass_rows) {
        engine.train({problem.examples(), std::span(problem.order).subspan(first, pass_rows),
                      given.batch_size},
                     nullptr, given.rates);
      }
      return flatten(problem.network, engine);
    };
    const std::vector<float> expected = run(given.batch_size);
    EXPECT_TRUE(run(kRows) == expected) << given.replicas << " " << given.optimizer.beta1;
    if (given.batch_size == 1) {
      EXPECT_TRUE(run(15) == expected);
    }
  }
}

// Only the pages at the far end of these arrays are touched, so they take no memory.
TEST(Cpu, AddressesMoreThanTwoBillionNonzerosAndWeights) {
  const auto train = [](std::int32_t column, Index first_nonzero) {
    const Index end = first_nonzero + 1;
    SparseMatrix features{2, Index{column} + 1, Array<Index>(3), Array<std::int32_t>(end),
                          Array<float>(end)};
    features.offsets[1] = first_nonzero;
    features.offsets[2] = end;
    features.indices[first_nonzero] = column;
    features.values[first_nonzero] = 2;
    const SparseMatrix targets{2, 64, Array<Index>(std::array<Index, 3>{0, 0, 1}),
                               Array<std::int32_t>(std::array{1}), Array<float>(std::array{1.0F})};
    const std::array order{1, 1};

    Network network{.features = features.columns};
    network.classes.resize(64);
    std::vector<Device> devices = cpu::make_devices(1, 1);
    Replica replica(devices.front(), network, TrainConfig{{.first_layer = FirstLayer::kTouched}});
    replica.train(
        {.batches = {{&features, &targets}, order, 1}, .most_nonzeros = 1, .most_targets = 1});
    std::vector<float> row(64);
    replica.read(network.tensors().front(), column, row);
    return row;
  };
  const std::vector<float> far = train(1 << 25, (Index{1} << 31) + 5);
  EXPECT_NEAR(far[1], 2e-3, 1e-5);
  EXPECT_EQ(far, train(0, 0));
}

// Its rows are many blocks, whose edges fall on no multiple of the replicas.
TEST(Cpu, AShardedTableTakesItsWeightsAndGivesThemBack) {
  const Problem problem({.features = 400'001, .hidden = {7}});
  const InitialWeights start(3);
  const DataParallelEngine engine(cpu::make_devices(3, 3), problem.network, std::nullopt, start,
                                  Placement::kSharded);
  const std::vector<float> expected = flatten(problem.network, start);
  EXPECT_TRUE(flatten(problem.network, engine) == expected);
  const StoredWeights stored(problem.network, engine);
  EXPECT_TRUE(flatten(problem.network, stored) == expected);
  const DataParallelEngine again(cpu::make_devices(4, 8), problem.network, std::nullopt, stored,
                                 Placement::kSharded);
  EXPECT_TRUE(flatten(problem.network, again) == expected);
}

}  // namespace
}  // namespace sparsetrain::testing
