// Every feature of training, on every back end and several replica counts, against float64.

#include <gtest/gtest.h>

#include <bit>
#include <map>

#include "backend/cpu/cpu_devices.hpp"
#include "tests/support/float64_tied.hpp"
#include "tests/support/job.hpp"
#include "tests/support/targets.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {
namespace {

using enum Activation;
using enum FirstLayer;
using enum Optimizer;
using enum Precision;
using Table = std::map<std::string, Job>;

// clang-format off
Table layers_and_losses() {
  return {
      {"leaky ReLU, dropout for each layer and the input, row scales and weights",
       {{.hidden = {9, 5}, .activation = kLeakyRelu, .layer_dropout = {0.3F, 0.1F},
         .input_dropout = 0.25F, .weighted = true, .scaled = true},
        {.lr = 1e-2, .first_layer = kTouched}}},
      {"GELU, layer norm, smoothed soft labels, a transposed last layer",
       {{.hidden = {19, 5}, .classes = 18, .activation = kGelu, .dropout = 0.2F, .loss = Loss::kSoftmax,
         .norm = Norm::kLayer, .transposed = true},
        {.lr = 1e-2, .first_layer = kDense}, {.label_smoothing = 0.1F}}},
      {"SiLU, batch norm, a smoothed binary task with few of its negatives",
       {{.hidden = {18, 5}, .classes = 2, .activation = kSilu, .dropout = 0.2F,
         .norm = Norm::kBatch, .weighted = true},
        {.lr = 1e-2, .first_layer = kTouched}, {.label_smoothing = 0.2F, .negative_rate = 0.3}}},
      {"sigmoid units, smoothed labels, Nadam",
       {{.classes = 21, .activation = kSigmoid, .dropout = 0.2F, .loss = Loss::kSigmoid},
        {.lr = 1e-2, .epsilon = 1e-3, .first_layer = kDense, .kind = kNadam},
        {.label_smoothing = 0.1F}, kFp32, wavering(1e-2)}},
      {"SiLU, smoothed multinomial loss, input dropout, Adagrad",
       {{.classes = 21, .activation = kSilu, .loss = Loss::kMultinomial, .input_dropout = 0.4F,
         .weighted = true, .scaled = true},
        {.lr = 0.1, .first_layer = kDense, .kind = kAdagrad}, {.label_smoothing = 0.1F}}},
      {"ReLU, batch norm, one MSE, RMSprop, weight decay",
       {{.classes = 1, .activation = kRelu, .loss = Loss::kMse, .norm = Norm::kBatch},
        {.lr = 1e-2, .first_layer = kDense, .kind = kRmsprop, .weight_decay = 0.5}}},
      {"a linear model, MAE, SGD, L1 and L2",
       {{.hidden = {}, .loss = Loss::kMae, .weighted = true},
        {.lr = 0.1, .first_layer = kDense, .kind = kSgd}, {.l1 = 1e-3, .l2 = 1e-2}}},
      {"layer norm, Huber, L2, clipping",
       {{.classes = 17, .loss = Loss::kHuber, .norm = Norm::kLayer},
        {.lr = 1e-2, .first_layer = kDense, .clip_norm = 0.3}, {.l2 = 1e-2}}},
  };
}

Table idle_rows() {
  return {
      {"SGD with momentum and varying rates",
       {{}, {.lr = 0.1, .first_layer = kTouched, .kind = kSgd, .momentum = 0.9}, {}, kFp32,
        wavering(0.1)}},
      {"Nesterov's momentum, weight decay, clipping",
       {{.classes = 2, .activation = kGelu},
        {.lr = 0.1, .first_layer = kTouched, .kind = kSgd, .momentum = 0.8, .nesterov = true,
         .weight_decay = 0.1, .clip_norm = 0.4}, {}, kFp32, wavering(0.1)}},
      {"Adagrad, weight decay, L1 and L2 on touched rows",
       {{.input_dropout = 0.2F},
        {.lr = 0.1, .first_layer = kTouched, .kind = kAdagrad, .weight_decay = 0.1},
        {.l1 = 1e-3, .l2 = 1e-2, .penalize = Penalize::kTouched}}},
      {"Adam, scaled L2",
     {{.classes = 2, .dropout = 0.2F}, {.lr = 1e-2, .first_layer = kTouched}, {.l2 = 1e-2, .penalize = Penalize::kScaled}}},
    {"momentum, scaled L1 and L2, clipping",
     {{.hidden = {}}, {.lr = 0.1, .first_layer = kTouched, .kind = kSgd, .momentum = 0.8, .clip_norm = 0.4},
      {.l1 = 1e-3, .l2 = 1e-2, .penalize = Penalize::kScaled}}},
    {"Adam, scaled L2 where no row idles",
     {{}, {.lr = 1e-2, .first_layer = kDense}, {.l2 = 1e-2, .penalize = Penalize::kScaled}}},
    {"RMSprop with momentum",
       {{.hidden = {}, .classes = 2},
        {.lr = 1e-2, .first_layer = kTouched, .kind = kRmsprop, .momentum = 0.7, .rho = 0.8}}},
      {"AdamW with varying rates and layer norm",
       {{.activation = kRelu, .norm = Norm::kLayer},
        {.lr = 1e-2, .first_layer = kTouched, .kind = kAdamw, .weight_decay = 1}, {}, kFp32,
        wavering(1e-2)}},
      {"sampled softmax, AdamW",
       {{.classes = 90, .dropout = 0.2F, .transposed = true},
        {.lr = 1e-2, .first_layer = kTouched, .kind = kAdamw, .weight_decay = 1},
        {.sampled_softmax = 8}}},
      {"sampled multinomial loss, momentum, L2 on touched rows, clipping",
       {{.classes = 70, .loss = Loss::kMultinomial, .weighted = true, .transposed = true},
        {.lr = 0.1, .first_layer = kTouched, .kind = kSgd, .momentum = 0.9, .clip_norm = 1},
        {.l2 = 1e-2, .penalize = Penalize::kTouched, .sampled_softmax = 5}, kFp32, wavering(0.1)}},
  };
}

Table recommenders() {
  return {
      {"tied, Adam on touched rows, varying rates",
       {{.hidden = {19}, .input_dropout = 0.5F, .weighted = true, .scaled = true, .tied = true},
        {.lr = 1e-2, .epsilon = 1e-4, .first_layer = kTouched}, {.negatives = 17}, kFp32, wavering(1e-2)}},
      {"tied, all items as negatives, dense SGD, L2, clipping",
       {{.hidden = {5}, .input_dropout = 0.4F, .tied = true},
        {.lr = 0.1, .first_layer = kDense, .kind = kSgd, .momentum = 0.8, .clip_norm = 1}, {.l2 = 1e-2}}},
      {"tied, Adagrad, weight decay, clipping of touched rows",
       {{.most_nonzeros = 150, .hidden = {33}, .input_dropout = 0.8F, .tied = true},
        {.lr = 0.1, .first_layer = kTouched, .kind = kAdagrad, .weight_decay = 0.1, .clip_norm = 1}, {.negatives = 5}}},
      {"MSE of stated ratings",
       {{.classes = 21, .loss = Loss::kMse, .weighted = true, .stated_only = true},
        {.lr = 1e-2, .first_layer = kTouched}}},
  };
}

Table small_rows() {
  return {
      {"row-wise Adagrad", {{.hidden = {20, 5}}, {.lr = 0.05, .first_layer = kTouched, .kind = kRowwiseAdagrad}}},
      {"row-wise Adagrad on rows of several blocks, weight decay, scaled L2, clipping",
       {{.hidden = {301}, .classes = 2},
        {.lr = 0.02, .first_layer = kTouched, .kind = kRowwiseAdagrad, .weight_decay = 0.5, .clip_norm = 0.4},
        {.l2 = 1e-3, .penalize = Penalize::kScaled}}},
      {"row-wise Adagrad where no row idles, L2",
       {{.hidden = {}}, {.lr = 0.05, .first_layer = kDense, .kind = kRowwiseAdagrad}, {.l2 = 1e-2}}},
      {"a bf16 table, Adam",
       {{.hidden = {20}, .bf16_table = true}, {.lr = 1e-2, .first_layer = kTouched}, {}, kFp32, wavering(1e-2)}},
      {"a bf16 table of odd width, AdamW, clipping",
       {{.hidden = {19}, .bf16_table = true},
        {.lr = 1e-2, .first_layer = kTouched, .kind = kAdamw, .weight_decay = 1, .clip_norm = 0.3}}},
      {"a bf16 table where no row idles, Nadam, L2",
       {{.hidden = {8}, .bf16_table = true}, {.lr = 1e-2, .first_layer = kDense, .kind = kNadam}, {.l2 = 1e-3}}},
      {"a bf16 table, tied, row-wise Adagrad",
       {{.hidden = {24}, .input_dropout = 0.5F, .tied = true, .bf16_table = true},
        {.lr = 0.03, .first_layer = kTouched, .kind = kRowwiseAdagrad}, {.negatives = 17}}},
  };
}

Table wide_outputs() {
  constexpr Index kWide = kFewestWideOutputs;
  return {
      {"wide, smoothed labels, Adam, scaled L2",
       {{.hidden = {8}, .classes = kWide + 4, .dropout = 0.2F, .loss = Loss::kSigmoid, .weighted = true},
        {.lr = 1e-2, .epsilon = 1e-4, .first_layer = kTouched},
        {.label_smoothing = 0.1F, .l2 = 1e-2, .penalize = Penalize::kScaled}}},
      {"wide, a smoothed softmax, batch norm, momentum",
       {{.hidden = {9, 5}, .classes = kWide + 3, .activation = kGelu, .loss = Loss::kSoftmax, .norm = Norm::kBatch},
        {.lr = 0.5, .first_layer = kDense, .kind = kSgd, .momentum = 0.8}, {.label_smoothing = 0.1F}}},
      {"wide, multinomial, clipping",
       {{.hidden = {5}, .classes = kWide, .loss = Loss::kMultinomial},
        {.lr = 0.5, .first_layer = kTouched, .kind = kSgd, .clip_norm = 0.3}}},
      {"wide, stated ratings, bf16",
       {{.hidden = {6}, .classes = kWide + 1, .loss = Loss::kMse, .stated_only = true},
        {.lr = 0.1, .first_layer = kTouched, .kind = kSgd}, {}, kBf16}},
  };
}

// Adam's usual epsilon would magnify the rounding of the smallest gradients.
Table precisions() {
  return {
      {"tf32, batch norm",
       {{.hidden = {9, 5}, .norm = Norm::kBatch}, {.lr = 0.1, .first_layer = kDense, .kind = kSgd},
        {}, kTf32}},
      {"bf16, sampled softmax",
       {{.classes = 40, .activation = kGelu, .transposed = true},
        {.lr = 1e-2, .epsilon = 1e-2, .first_layer = kDense}, {.sampled_softmax = 8}, kBf16}},
      {"fp16 that overflows, idle rows, weight decay",
       {{.hidden = {9, 5}, .dropout = 0.1F, .weighted = true},
        {.lr = 1e-2, .epsilon = 1e-2, .first_layer = kTouched, .kind = kAdamw, .weight_decay = 1},
        {}, kFp16, wavering(1e-2), {28}}},
      {"fp16 that overflows, sampled softmax, clipping",
       {{.classes = 40, .weighted = true, .transposed = true},
        {.lr = 0.1, .first_layer = kDense, .kind = kSgd, .momentum = 0.9, .clip_norm = 2},
        {.sampled_softmax = 8}, kFp16, nullptr, {1, 49}}},
  };
}
// clang-format on

/// Batches of 10 leave 4 rows for the last, and so some replicas with padding alone.
const Table& feature_table() {
  static const Table table = [] {
    Table all = layers_and_losses();
    all.merge(idle_rows());
    all.merge(recommenders());
    all.merge(small_rows());
    all.merge(wide_outputs());
    all.merge(precisions());
    for (auto& [name, job] : all) {
      job.sizes.rows = 84;
      job.sizes.features = 70;
      job.epochs = 3;
    }
    return all;
  }();
  return table;
}

const Outcome& float64_outcome(const std::string& name) {
  static std::map<std::string, Outcome> known;
  if (!known.contains(name)) known[name] = run_float64(feature_table().at(name));
  return known[name];
}

/// Float64 rounds its operands too, but one near a tie may go the other way: by one spacing. It
/// does not round a bf16 table, each of whose weights gathers up to a spacing in each step.
double tolerance_of(const Job& job) {
  if (job.sizes.bf16_table) return 0.05;
  return job.precision == kFp32 ? 1e-4 : job.precision == kBf16 ? 0x1p-7 : 0x1p-10;
}

class Features : public ::testing::TestWithParam<Target> {
 protected:
  static Replicas on(int replicas, bool sharded = false) {
    return {GetParam().make_devices(replicas),
            sharded ? Placement::kSharded : Placement::kMirrored};
  }
};

TEST_P(Features, FollowFloat64OnOneThreeAndFourReplicas) {
  int sharded = 3;
  for (const auto& [name, job] : feature_table()) {
    const Outcome& expected = float64_outcome(name);
    EXPECT_EQ(expected.counters.steps_done + 1 < expected.counters.batches_done,
              !job.heavy_rows.empty());
    sharded = sharded == 3 ? 4 : 3;
    for (const int replicas : {1, 3, 4}) {
      SCOPED_TRACE(name + ", on " + std::to_string(replicas) +
                   (replicas == sharded ? " shards" : ""));
      expect_close(job, run_engine(job, on(replicas, replicas == sharded)), expected,
                   tolerance_of(job));
    }
  }
}

TEST(FeatureTable, EachClippedRowHasStepsToClip) {
  for (auto [name, job] : feature_table()) {
    if (std::exchange(job.optimizer.clip_norm, 0) == 0) continue;
    EXPECT_GT(distance_between(run_float64(job).tensors[0], float64_outcome(name).tensors[0]), 1e-2)
        << name;
  }
}

TEST_P(Features, AStoppedPassGoesOnFromItsState) {
  bool sharded = false;
  for (const char* name :
       {"SiLU, batch norm, a smoothed binary task with few of its negatives",
        "sigmoid units, smoothed labels, Nadam", "SGD with momentum and varying rates",
        "tied, Adam on touched rows, varying rates", "sampled softmax, AdamW",
        "fp16 that overflows, idle rows, weight decay", "row-wise Adagrad", "a bf16 table, Adam",
        "wide, a smoothed softmax, batch norm, momentum"}) {
    SCOPED_TRACE(name);
    Job job = feature_table().at(name);
    job.batch_size = 5;
    job.epochs = 1;
    job.heavy_rows.assign(job.heavy_rows.size(), 7);
    sharded = !sharded;
    const Outcome whole = run_engine(job, on(2, sharded));
    EXPECT_TRUE(have_same_weights(run_engine(job, on(2, sharded), on(2, sharded)), whole));
    expect_close(job, run_engine(job, {cpu::make_devices(1, 1)}, on(3, !sharded)), whole,
                 tolerance_of(job));
  }
}

// The float64 twin of a tied step rounds nothing, so a lower precision must stay near it and move.
TEST_P(Features, EachPrecisionRoundsATiedModelsProducts) {
  Job job{{.rows = 40, .hidden = {24}, .input_dropout = 0.5F, .tied = true},
          {.lr = 0.1, .first_layer = kTouched, .kind = kSgd},
          {.negatives = 17}};
  job.batch_size = job.sizes.rows;
  const std::vector<double> exact = run_float64(job).tensors[0];
  const double unrounded = distance_between(run_engine(job, on(3, true)).tensors[0], exact);
  for (const Precision precision : {kTf32, kBf16, kFp16}) {
    job.precision = precision;
    const double distance = distance_between(run_engine(job, on(3, true)).tensors[0], exact);
    EXPECT_LT(distance, tolerance_of(job)) << static_cast<int>(precision);
    EXPECT_GT(distance, 4 * unrounded) << static_cast<int>(precision);
  }
}

// One step of SGD at rate 1 subtracts the gradient itself.
TEST_P(Features, ATiedModelsGradientsMatchFiniteDifferences) {
  Job job{{.rows = 11,
           .features = 14,
           .hidden = {6},
           .input_dropout = 0.5F,
           .weighted = true,
           .tied = true},
          {.lr = 1, .kind = kSgd},
          {.negatives = 5}};
  job.batch_size = job.sizes.rows;
  const Problem problem = job.problem();
  const EpochBatches batch(job, problem, 0);
  reference::Tensors start = reference::read_tensors(problem.network, uneven_weights());
  std::vector<std::vector<double>> expected;
  for (reference::Matrix& tensor : start.values) {
    expected.emplace_back();
    for (Index k = 0; k < tensor.size(); ++k) {
      const double weight = tensor(k);
      const auto loss_at = [&](double value) {
        tensor(k) = value;
        return run_tied_batch(problem.network, start, batch.get()).loss;
      };
      expected.back().push_back(weight - (loss_at(weight + 1e-6) - loss_at(weight - 1e-6)) / 2e-6);
      tensor(k) = weight;
    }
    EXPECT_GT(distance_between(expected.back(), {tensor.data(), tensor.data() + tensor.size()}),
              0.1);
  }
  for (const int replicas : {1, 3, 4}) {
    for (const auto& [path, sharded] :
         {std::pair(kDense, false), {kTouched, false}, {kTouched, true}}) {
      job.optimizer.first_layer = path;
      const Outcome actual = run_engine(job, on(replicas, sharded && replicas > 1));
      for (std::size_t i = 0; i < expected.size(); ++i)
        EXPECT_LT(distance_between(actual.tensors[i], expected[i]), 1e-4) << replicas << sharded;
    }
  }
}

// Gaps outlast the window in which momentum still moves a row, and decay goes on after it.
TEST_P(Features, IdleRowsFollowEachOptimizerOverLongGaps) {
  for (OptimizerOptions optimizer :
       {OptimizerOptions{.beta1 = 0.7, .kind = kAdamw, .weight_decay = 0.3},
        {.kind = kSgd, .momentum = 0.7, .nesterov = true},
        {.kind = kRmsprop, .momentum = 0.6, .weight_decay = 0.3}}) {
    optimizer.lr = 2e-2;
    optimizer.first_layer = kTouched;
    const Job job{.sizes = {.rows = 90, .features = 150, .hidden = {}},
                  .optimizer = optimizer,
                  .rates = wavering(2e-2),
                  .batch_size = 1,
                  .epochs = 2};
    expect_close(job, run_engine(job, on(1)), run_float64(job), 1e-5);
  }
}

// One step's distance from float64 with the same rounding, against that rounding's own effect.
TEST_P(Features, EachPrecisionRoundsTheOperandsOfLaterLayers) {
  Job job{{.rows = 40, .hidden = {24, 20}, .classes = 9},
          {.lr = 10, .first_layer = kDense, .kind = kSgd}};
  job.batch_size = job.sizes.rows;
  const Outcome unrounded = run_float64(job);
  for (const Precision precision : {kTf32, kBf16, kFp16}) {
    job.precision = precision;
    const Outcome expected = run_float64(job);
    const Outcome actual = run_engine(job, on(1));
    for (const int matrix : {0, 2, 4}) {
      EXPECT_LT(distance_between(actual.tensors[matrix], expected.tensors[matrix]),
                distance_between(unrounded.tensors[matrix], expected.tensors[matrix]) / 4);
    }
  }
}

// Each step is far below a spacing of bf16, so rounding to the nearest would never move a weight.
TEST_P(Features, ABf16TableFollowsTinyStepsOnAverage) {
  Job job{{.rows = 16, .features = 12, .hidden = {1024}, .bf16_table = true},
          {.lr = 2e-3, .first_layer = kTouched, .kind = kSgd, .momentum = 0.5}};
  job.batch_size = 2;
  job.epochs = 0;
  const std::vector<double> rounded_start = run_engine(job, on(1)).tensors[0];
  const std::vector<double> start = run_float64(job).tensors[0];
  job.epochs = 6;
  const std::vector<double> actual = run_engine(job, on(1)).tensors[0];
  const std::vector<double> expected = run_float64(job).tensors[0];
  double along = 0;
  double squares = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const auto weight = static_cast<float>(actual[i]);
    ASSERT_EQ(std::bit_cast<std::uint32_t>(weight) & 0xFFFF, 0);
    along += (actual[i] - rounded_start[i]) * (expected[i] - start[i]);
    squares += std::pow(expected[i] - start[i], 2);
  }
  EXPECT_LT(std::sqrt(squares), distance_between(rounded_start, start) * 4);
  EXPECT_NEAR(along / squares, 1, 0.1);
}

TEST_P(Features, TheLossScaleDoublesAfter2000FiniteSteps) {
  const Problem problem({.rows = 30});
  const TrainConfig training = Job().training();
  const auto start_from = [&](const WeightSource& source) {
    return DataParallelEngine(on(2).devices, problem.network, training, source,
                              Placement::kMirrored, kFp16);
  };
  Snapshot snapshot(start_from(Edited()), training);
  snapshot.state.counters.finite_steps = 1996;
  snapshot.state.counters.loss_scale = 8;
  DataParallelEngine engine = start_from(snapshot);
  for (const float scale : {8.0F, 16.0F}) {
    engine.train(problem.batches(10));
    EXPECT_EQ(engine.read_optimizer_state().counters.loss_scale, scale);
  }
}

TEST_P(Features, SamplingEveryOutputGivesTheFullSoftmax) {
  Job job{{.rows = 24, .classes = 21, .transposed = true}, {.lr = 1e-2, .first_layer = kTouched}};
  const Outcome full = run_float64(job);
  job.objective.sampled_softmax = 21;
  expect_close(job, run_engine(job, on(2)), full, 1e-4);
}

TEST(Exchange, BytesDoNotGrowWithSampledOutputs) {
  std::vector<Index> bytes;
  for (const Index outputs : {1'000, 100'000}) {
    const Job job{{.rows = 8,
                   .hidden = {4},
                   .classes = outputs,
                   .loss = Loss::kMultinomial,
                   .transposed = true},
                  {.first_layer = kTouched},
                  {.sampled_softmax = 10}};
    const Problem problem = job.problem();
    DataParallelEngine engine(targets().front().make_devices(2), problem.network, job.training(),
                              Edited());
    const Index at_start = engine.bytes_exchanged();
    engine.train(EpochBatches(job, problem, 0).get());
    bytes.push_back(engine.bytes_exchanged() - at_start);
  }
  EXPECT_EQ(bytes[0], bytes[1]);
  EXPECT_LT(bytes[0], 4 * 1'000);
}

TEST(Exchange, BytesOfAStepDoNotGrowWithWideOutputs) {
  std::vector<Index> bytes;
  for (const Index outputs : {kFewestWideOutputs, 3 * kFewestWideOutputs}) {
    const Job job{{.rows = 8, .hidden = {4}, .classes = outputs}, {.first_layer = kTouched}};
    const Problem problem = job.problem();
    DataParallelEngine engine(targets().front().make_devices(2), problem.network, job.training(),
                              Edited());
    const auto bytes_for = [&](Index steps) {
      const Index before = engine.bytes_exchanged();
      engine.train(problem.batches(4).part({0, steps}));
      return engine.bytes_exchanged() - before;
    };
    bytes.push_back(bytes_for(2) - bytes_for(1));
  }
  EXPECT_EQ(bytes[0], bytes[1]);
  EXPECT_LT(bytes[0], 1'000);
}

INSTANTIATE_TEST_SUITE_P(On, Features, ::testing::ValuesIn(targets()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace sparsetrain::testing
