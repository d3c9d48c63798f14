// What every back end must do under the mirrored engine.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "backend/cpu/cpu_devices.hpp"
#include "engine/data_parallel_engine.hpp"
#include "hardware/probe.hpp"
#include "reference/reference.hpp"
#include "reference/rounding.hpp"
#include "sparsetrain/names.hpp"
#include "tests/support/job.hpp"
#include "tests/support/targets.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

constexpr std::uint64_t kSeed = 11;
constexpr std::array kPaths{FirstLayer::kDense, FirstLayer::kTouched};
const InitialWeights kStart(kSeed);

class Engine : public ::testing::TestWithParam<Target> {
 protected:
  static DataParallelEngine make(const Problem& problem, const OptimizerOptions& optimizer,
                                 int replicas = 1) {
    return {GetParam().make_devices(replicas), problem.network, TrainConfig{optimizer, kSeed},
            kStart};
  }

  static void expect_dense_adam(const Sizes& sizes, Index batch_size, int epochs,
                                const OptimizerOptions& optimizer, double tolerance) {
    const Job job{
        .sizes = sizes, .optimizer = optimizer, .batch_size = batch_size, .epochs = epochs};
    expect_close(job, run_engine(job, {GetParam().make_devices(1)}), run_float64(job), tolerance);
  }

  static std::vector<float> predict(DataParallelEngine& engine, const Problem& problem,
                                    Purpose purpose) {
    const Index width = problem.network.outputs();
    std::vector<float> outputs(problem.features.rows * width, NAN);
    engine.predict({&problem.features}, problem.order, outputs_into(outputs.data()), purpose);
    return outputs;
  }

  static reference::Tensors tensors(const Problem& problem, const WeightSource& source) {
    return reference::read_tensors(problem.network, source);
  }

  static double float64_loss(const Problem& problem, const reference::Tensors& parameters,
                             bool training = false) {
    return reference::run_batch(problem.network, parameters, problem.examples(), problem.order,
                                {training, kSeed})
        .loss;
  }
};

TEST_P(Engine, FiftyStepsMatchDenseAdamInFloat64) {
  for (const FirstLayer path : kPaths) {
    for (const Sizes& sizes :
         {Sizes{
              .rows = 171, .hidden = {37, 18, 5}, .activation = Activation::kRelu, .dropout = 0.2F},
          Sizes{.rows = 171, .hidden = {16}, .classes = 2, .dropout = 0.4F},
          Sizes{.rows = 171, .hidden = {}, .classes = 21},
          Sizes{.rows = 171, .hidden = {}, .classes = 2}}) {
      SCOPED_TRACE(::testing::PrintToString(std::pair(path, sizes.hidden)));
      expect_dense_adam(sizes, 7, 2, {.lr = 3e-3, .first_layer = path}, 1e-4);
    }
  }
}

// Wider, deeper and longer than a block or a packed panel, by amounts that fill no vector.
TEST_P(Engine, LargeRaggedLayersMatchFloat64) {
  for (const FirstLayer path : kPaths) {
    expect_dense_adam({.rows = 270, .features = 30, .hidden = {263, 261}, .classes = 35}, 263, 1,
                      {.epsilon = 1e-4, .first_layer = path}, 1e-3);
  }
}

// Most outputs and deltas are zero, which a back end may skip. The widths leave every kind of tail.
TEST_P(Engine, MostlyInactiveLayersMatchFloat64) {
  for (const Activation activation : {Activation::kRelu, Activation::kTanh}) {
    expect_dense_adam({.rows = 70,
                       .features = 30,
                       .hidden = {171, 150, 45},
                       .activation = activation,
                       .dropout = 0.7F},
                      67, 1, {.epsilon = 1e-4, .first_layer = FirstLayer::kTouched}, 1e-3);
  }
}

// Gaps run to hundreds of steps, past the window, and the history grows between epochs.
TEST_P(Engine, RowsCatchUpAfterLongGaps) {
  for (const double epsilon : {1e-7, 1e-3}) {
    expect_dense_adam(
        {.rows = 260, .features = 600, .hidden = {}, .classes = epsilon < 1e-5 ? 17 : 3}, 1, 3,
        {.lr = 1e-2, .epsilon = epsilon, .first_layer = FirstLayer::kTouched}, 1e-5);
  }
}

TEST_P(Engine, RowsCatchUpWithNoMomentum) {
  expect_dense_adam({}, 4, 2, {.beta1 = 0, .beta2 = 0.9, .first_layer = FirstLayer::kTouched},
                    1e-4);
}

// With no averaging and a huge epsilon, one step of Adam subtracts the gradient itself.
TEST_P(Engine, GradientsMatchFiniteDifferences) {
  for (const FirstLayer path : kPaths) {
    for (const Index classes : {2, 4}) {
      const Problem problem(
          {.rows = 11, .features = 9, .hidden = {6, 5}, .classes = classes, .dropout = 0.25F});
      DataParallelEngine engine = make(
          problem, {.lr = 1e9, .beta1 = 0, .beta2 = 0, .epsilon = 1e9, .first_layer = path}, 2);
      engine.train(problem.batches(11));
      const reference::Tensors after = tensors(problem, engine);
      reference::Tensors before = tensors(problem, kStart);
      const auto loss_with = [&](double& weight, double change) {
        const double saved = std::exchange(weight, weight + change);
        const double loss = float64_loss(problem, before, true);
        weight = saved;
        return loss;
      };
      for (std::size_t i = 0; i < before.values.size(); ++i) {
        for (Index k = 0; k < before.values[i].size(); ++k) {
          double& weight = before.values[i](k);
          const double slope = (loss_with(weight, 1e-6) - loss_with(weight, -1e-6)) / 2e-6;
          ASSERT_NEAR(weight - after.values[i](k), slope, 1e-6)
              << "tensor " << i << ", weight " << k;
        }
      }
    }
  }
}

TEST_P(Engine, AnyReplicaCountTrainsTheModelOfOneCpu) {
  // The last batch of the first has one row; the second has fewer rows than replicas.
  for (const Index rows : {61, 3}) {
    for (const FirstLayer path : kPaths) {
      const Problem problem({.rows = rows, .hidden = {9, 5}, .dropout = 0.3F});
      DataParallelEngine one_cpu(cpu::make_devices(1, 1), problem.network,
                                 TrainConfig{{.lr = 1e-2, .first_layer = path}, kSeed}, kStart);
      one_cpu.train(problem.batches(10));
      const double loss_alone = one_cpu.train(problem.batches(10)).loss;
      const std::vector<float> alone = flatten(problem.network, one_cpu);
      for (const int replicas : {1, 2, 3, 4, 8}) {
        DataParallelEngine engine = make(problem, {.lr = 1e-2, .first_layer = path}, replicas);
        engine.train(problem.batches(10));
        const LossStats scores = engine.train(problem.batches(10));
        const std::vector<float> weights = flatten(problem.network, engine);
        EXPECT_EQ(scores.rows, rows);
        EXPECT_NEAR(scores.loss, loss_alone, 1e-5 * loss_alone) << replicas;
        EXPECT_THAT(weights, ::testing::Pointwise(::testing::FloatNear(2e-5F), alone)) << replicas;
        EXPECT_EQ(flatten(problem.network, engine.replica(replicas - 1)), weights);
      }
    }
  }
}

// The second has fewer features than replicas, and the third no layer after the table.
TEST_P(Engine, AShardedTableGivesOneCpusModelAndScores) {
  for (const auto& [sizes, replicas] :
       {std::pair{Sizes{.rows = 61, .features = 101, .dropout = 0.3F}, 3},
        {Sizes{.rows = 61, .features = 3, .hidden = {5}}, 4},
        {Sizes{.rows = 61, .hidden = {}, .classes = 2}, 2}}) {
    for (const FirstLayer path : kPaths) {
      const Problem problem(sizes);
      const auto run = [&](std::vector<Device> devices) {
        DataParallelEngine engine(std::move(devices), problem.network,
                                  TrainConfig{{.lr = 1e-2, .first_layer = path}, kSeed}, kStart,
                                  Placement::kSharded);
        engine.train(problem.batches(10));
        std::vector<float> results = predict(engine, problem, Purpose::kPredict);
        results.push_back(static_cast<float>(engine.train(problem.batches(10)).mean_loss()));
        results.push_back(
            static_cast<float>(engine.evaluate(problem.examples(), problem.order).mean_loss()));
        for (const float weight : flatten(problem.network, engine)) results.push_back(weight);
        return results;
      };
      EXPECT_THAT(run(GetParam().make_devices(replicas)),
                  ::testing::Pointwise(::testing::FloatNear(2e-5F), run(cpu::make_devices(1, 1))));
    }
  }
}

TEST_P(Engine, ScoresAnyRowCountAsFloat64Does) {
  for (const auto& [rows, replicas] : {std::pair{1, 8}, {10, 8}, {2051, 2}, {1025, 1}}) {
    const Problem problem({.rows = rows, .classes = replicas == 2 ? 2 : 5, .dropout = 0.5F});
    DataParallelEngine engine(GetParam().make_devices(replicas), problem.network, std::nullopt,
                              kStart);
    const reference::Tensors parameters = tensors(problem, kStart);
    const reference::Trace expected = reference::run_batch(
        problem.network, parameters, problem.examples(), problem.order, {.training = false});
    const std::vector<float> logits = predict(engine, problem, Purpose::kLogits);
    for (Index i = 0; i < std::ssize(logits); ++i) {
      ASSERT_NEAR(logits[i], expected.layers.back().outputs(i), 1e-6) << i;
    }
    const LossStats stats = engine.evaluate(problem.examples(), problem.order);
    EXPECT_EQ(stats.rows, rows);
    EXPECT_NEAR(stats.mean_loss(), expected.loss, 1e-6);
    EXPECT_EQ(stats.correct, stats_of(expected).correct);
  }
}

TEST_P(Engine, HugeLogitsGiveAFiniteLoss) {
  for (const Index classes : {2, 3}) {
    Problem problem({.hidden = {}, .classes = classes});
    for (float& value : problem.features.values) value *= 1e6F;
    const double expected = float64_loss(problem, tensors(problem, kStart));
    DataParallelEngine engine = make(problem, {.first_layer = FirstLayer::kDense});
    EXPECT_NEAR(engine.train(problem.batches(100)).mean_loss(), expected, 1e-5 * expected);
  }
}

TEST_P(Engine, RowsThatAreAllEmptyTrainTheBiases) {
  for (const FirstLayer path : kPaths) {
    const Problem problem({.rows = 6, .most_nonzeros = 0});
    DataParallelEngine engine = make(problem, {.first_layer = path}, 2);
    EXPECT_NEAR(engine.train(problem.batches(6)).mean_loss(), std::log(3), 1e-6);
    EXPECT_LT(engine.train(problem.batches(6)).mean_loss(), std::log(3) - 1e-5);
  }
}

TEST_P(Engine, ValidationSeesCaughtUpWeightsAndChangesNothing) {
  const Problem problem({.dropout = 0.2F});
  const OptimizerOptions optimizer{.lr = 1e-2, .first_layer = FirstLayer::kTouched};
  DataParallelEngine watched = make(problem, optimizer, 2);
  DataParallelEngine unwatched = make(problem, optimizer, 2);
  for (int epoch = 0; epoch < 2; ++epoch) {
    watched.train(problem.batches(8));
    unwatched.train(problem.batches(8));
    EXPECT_NEAR(watched.evaluate(problem.examples(), problem.order).mean_loss(),
                float64_loss(problem, tensors(problem, watched)), 1e-6);
  }
  EXPECT_EQ(flatten(problem.network, watched), flatten(problem.network, unwatched));
}

TEST_P(Engine, AFailingReplicaStopsAllWithItsCause) {
  const Problem problem({});
  DataParallelEngine engine = make(problem, {.first_layer = FirstLayer::kTouched}, 3);
  const auto fail = [](Index) -> bool { throw std::range_error("the cause"); };
  EXPECT_THROW(engine.train(problem.batches(10), fail), std::range_error);
  EXPECT_THROW(flatten(problem.network, engine), Error);
}

TEST_P(Engine, TwoRunsGiveTheSameBits) {
  const Problem problem({.rows = 300, .features = 40, .dropout = 0.1F});
  const auto run = [&] {
    DataParallelEngine engine = make(problem, {.first_layer = FirstLayer::kTouched}, 2);
    engine.train(problem.batches(70));
    return flatten(problem.network, engine);
  };
  EXPECT_EQ(run(), run());
}

TEST_P(Engine, RoundingExplainsEveryDifferenceFromFloat64) {
  const TrainConfig training{.seed = kSeed};
  for (const Sizes& sizes :
       {Sizes{.rows = 40, .hidden = {50, 20}, .activation = Activation::kRelu, .dropout = 0.1F},
        Sizes{.rows = 40, .hidden = {7}, .classes = 2, .norm = Norm::kLayer, .input_dropout = 0.2F},
        Sizes{.rows = 40,
              .activation = Activation::kGelu,
              .loss = Loss::kHuber,
              .norm = Norm::kBatch,
              .transposed = true}}) {
    const Problem problem(sizes);
    const Batches batch = problem.batches(sizes.rows);
    for (const auto& [name, precision] : kPrecisionNames) {
      const Probe probe = probe_first_step(GetParam().make_devices(1).front(), problem.network,
                                           kStart, batch, training, precision);
      for (const Discrepancy& tensor :
           reference::compare(probe, problem.network, kStart, batch, training.seed,
                              training.objective, precision)
               .tensors) {
        EXPECT_TRUE(tensor.is_explained()) << name << " " << tensor.layer << " " << tensor.tensor;
      }
    }
  }
}

TEST_P(Engine, ALossThatIsNotFiniteIsTalliedWithItsStep) {
  Problem problem({.rows = 60, .hidden = {}, .loss = Loss::kMse});
  const auto has_target = [&](std::int32_t row) { return problem.targets.row(row).size() > 0; };
  const std::int32_t row = *std::find_if(&problem.order[36], problem.order.end(), has_target);
  problem.targets.values[problem.targets.offsets[row]] = 1e30F;
  DataParallelEngine engine = make(problem, {.first_layer = FirstLayer::kDense}, 2);
  EXPECT_EQ(engine.train(problem.batches(10)).diverged_at, 3);
}

TEST(Exchange, BytesDoNotGrowWithFeatures) {
  std::vector<Index> bytes;
  for (const Index features : {1'000'000, 10'000'000}) {
    const Problem problem({.rows = 32, .features = features, .hidden = {1}, .classes = 2});
    DataParallelEngine engine(targets().front().make_devices(2), problem.network,
                              TrainConfig{{.first_layer = FirstLayer::kTouched}}, kStart);
    const Index at_start = engine.bytes_exchanged();
    engine.train(problem.batches(16));
    bytes.push_back((engine.bytes_exchanged() - at_start) / 2);
  }
  // Sixteen deltas, and three dense tensors that are each padded to 64 floats.
  EXPECT_THAT(bytes, Each(4 * (16 + 3 * 64)));
}

TEST_P(Engine, CollectivesExchangeWhatTheyPromise) {
  std::vector<Device> devices = GetParam().make_devices(3);
  // Replica r starts from 10^r * (1, 2, 3).
  const auto exchange = [&](Pending (Collective::*verb)(std::span<float>)) {
    std::vector<std::array<float, 3>> results{{1, 2, 3}, {10, 20, 30}, {100, 200, 300}};
    std::vector<DeviceMemory> buffers(3);
    std::vector<std::jthread> threads(3);
    for (int rank = 0; rank < 3; ++rank) {
      threads[rank] = std::jthread([&, rank] {
        auto& [backend, collective, host_threads] = devices[rank];
        buffers[rank] = backend->allocate(sizeof results[rank]);
        auto* values = static_cast<std::array<float, 3>*>(buffers[rank].get());
        if (verb == &Collective::all_reduce) collective->connect();
        backend->store(results[rank], values);
        collective->wait((*collective.*verb)({static_cast<float*>(buffers[rank].get()), 3}));
        results[rank] = backend->load(values);
      });
    }
    threads.clear();
    return results;
  };
  EXPECT_THAT(exchange(&Collective::all_reduce), Each(ElementsAre(111, 222, 333)));
  EXPECT_THAT(exchange(&Collective::all_gather), Each(ElementsAre(1, 20, 300)));
  EXPECT_THAT(exchange(&Collective::broadcast), Each(ElementsAre(1, 2, 3)));
  const auto parts = exchange(&Collective::reduce_scatter);
  EXPECT_THAT((std::array{parts[0][0], parts[1][1], parts[2][2]}), ElementsAre(111, 222, 333));
}

TEST_P(Engine, RollsBackAPassThatOverflowedToTheSameBits) {
  const Sizes sizes{.rows = 60, .features = 900, .activation = Activation::kRelu};
  const Problem problem(sizes);
  Problem spoilt(sizes);
  for (float& value : spoilt.features.values) value *= 1e25F;
  for (const FirstLayer path : kPaths) {
    DataParallelEngine sound = make(problem, {.first_layer = path});
    DataParallelEngine tried = make(problem, {.first_layer = path});
    for (const Range part : {Range{0, 2}, Range{2, 6}}) {
      tried.start_undo_log();
      tried.train(spoilt.batches(10).part({1, 4}));
      EXPECT_TRUE(tried.find_overflow());
      tried.roll_back();
      tried.start_undo_log();
      EXPECT_EQ(tried.train(problem.batches(10).part(part)).loss,
                sound.train(problem.batches(10).part(part)).loss);
      EXPECT_FALSE(tried.find_overflow());
    }
    EXPECT_EQ(flatten(problem.network, tried), flatten(problem.network, sound));
  }
}

INSTANTIATE_TEST_SUITE_P(On, Engine, ::testing::ValuesIn(targets()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace sparsetrain::testing
