// What only the double can show of the CUDA back end: counts, faults and small devices.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cuda_double/control.hpp>
#include <future>

#include "backend/cuda/module.hpp"
#include "engine/data_parallel_engine.hpp"
#include "fit/evaluation.hpp"
#include "fit/fit_loop.hpp"
#include "hardware/device_check.hpp"
#include "sparse/reorder.hpp"
#include "tests/backend/cuda/nccl_rank.hpp"
#include "tests/support/job.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Before Hopper, cuBLAS gets a smaller workspace, which is quicker to poison.
constexpr cuda_double::Machine kMachine{.compute_major = 8};

/// Gives every test of this program a fresh machine and schedule, and checks how it leaves them.
class FreshMachine final : public ::testing::EmptyTestEventListener {
  void OnTestStart(const ::testing::TestInfo&) override {
    ++machine_.seed;
    cuda_double::reset(machine_);
  }

  void OnTestEnd(const ::testing::TestInfo&) override {
    EXPECT_THAT(cuda_double::refusals(), ::testing::IsEmpty());
    EXPECT_EQ(cuda_double::counts().live_allocations, 0);
    EXPECT_EQ(cuda_double::counts().live_handles, 0);
  }

  cuda_double::Machine machine_ = kMachine;
};

DataParallelEngine make_engine(const Problem& problem, const cuda::Settings& settings) {
  return {sparsetrain_cuda_module()->make_devices(settings), problem.network,
          TrainConfig{{.first_layer = FirstLayer::kTouched}}, InitialWeights(0)};
}

Job fifteen_steps() {
  return {.sizes = {.rows = 480, .hidden = {8, 4}, .classes = 2},
          .optimizer = {.first_layer = FirstLayer::kTouched},
          .batch_size = 32};
}

/// What the host does in ten steps, once under way.
cuda_double::Counts counts_of_ten_steps(const cuda::Settings& settings, const Job& job) {
  const Problem problem = job.problem();
  DataParallelEngine engine(sparsetrain_cuda_module()->make_devices(settings), problem.network,
                            job.training(), InitialWeights(0), Placement::kMirrored, job.precision);
  std::vector<cuda_double::Counts> counts(16);
  engine.train(EpochBatches(job, problem, 0).get(), [&](Index done) {
    counts[done] = cuda_double::counts();
    return true;
  });
  const auto added = [&](std::int64_t cuda_double::Counts::* count) {
    return counts[14].*count - counts[4].*count;
  };
  using Counts = cuda_double::Counts;
  return {added(&Counts::kernel_launches), added(&Counts::library_calls),
          added(&Counts::graph_launches),  added(&Counts::allocations),
          added(&Counts::blocking_waits),  added(&Counts::tensor_core_products)};
}

/// The layers of two of the benchmarks' workloads, on few rows and features.
Job click_shape() {
  return {.sizes = {.rows = 16, .hidden = {128, 64}, .classes = 2, .activation = Activation::kRelu},
          .optimizer = {.first_layer = FirstLayer::kTouched},
          .batch_size = 4};
}

Job recsys_shape(Index outputs) {
  Job job = click_shape();
  job.sizes = {.rows = 16,
               .hidden = {128},
               .classes = outputs,
               .activation = Activation::kRelu,
               .loss = Loss::kSigmoid};
  return job;
}

Index longest_path(const Job& job, const std::vector<int>& ordinals = {0}) {
  cuda_double::reset(kMachine);
  const Problem problem = job.problem();
  DataParallelEngine engine(sparsetrain_cuda_module()->make_devices({ordinals}), problem.network,
                            job.training(), InitialWeights(0), Placement::kSharded, job.precision);
  engine.train(EpochBatches(job, problem, 0).get());
  return cuda_double::counts().longest_graph_path;
}

// At small batches a step's time is mostly that of its longest chain of launches.
TEST(CudaStep, HasAShortLongestPath) {
  const auto of_click_with = [](const auto& change) {
    Job job = click_shape();
    change(job);
    return longest_path(job);
  };
  EXPECT_EQ(longest_path(click_shape()), 8);
  EXPECT_EQ(longest_path(recsys_shape(400)), 8);
  EXPECT_EQ(longest_path(click_shape(), {0, 1, 2, 3}), 11);
  EXPECT_EQ(longest_path(recsys_shape(400), {0, 1, 2, 3}), 11);
  EXPECT_EQ(of_click_with([](Job& job) { job.optimizer.first_layer = FirstLayer::kDense; }), 9);
  EXPECT_EQ(of_click_with([](Job& job) { job.precision = Precision::kBf16; }), 9);
  EXPECT_EQ(of_click_with([](Job& job) { job.optimizer.clip_norm = 1; }), 14);
  EXPECT_EQ(of_click_with([](Job& job) { job.sizes.norm = Norm::kLayer; }), 15);
  EXPECT_EQ(of_click_with([](Job& job) { job.sizes.norm = Norm::kBatch; }), 23);
}

TEST(CudaStep, TakesOneGraphAndOneKernelAndSortsManyBatchesAtOnce) {
  const cuda_double::Counts counts = counts_of_ten_steps({{0}}, fifteen_steps());
  EXPECT_EQ(counts.graph_launches, 10);
  EXPECT_EQ(counts.kernel_launches, 10);
  EXPECT_EQ(counts.library_calls, 0);

  cuda_double::reset(kMachine);
  const Problem problem({.rows = 130, .hidden = {}});
  make_engine(problem, {{0}}).train(problem.batches(1));
  EXPECT_EQ(cuda_double::counts().sorts, 3);
}

TEST(CudaStep, NeverAllocatesOrBlocks) {
  Job job = fifteen_steps();
  job.sizes = {.rows = 30,
               .classes = 40,
               .norm = Norm::kBatch,
               .input_dropout = 0.1F,
               .weighted = true,
               .transposed = true};
  job.objective.sampled_softmax = 4;
  job.precision = Precision::kFp16;
  job.batch_size = 2;
  for (const cuda::Settings& settings :
       {cuda::Settings{{0, 1}}, cuda::Settings{{0, 0}},
        cuda::Settings{
            {0, 1},
            {.sparse_kernels = SparseKernels::kCusparse, .graphs = false, .stream_data = true}}}) {
    const cuda_double::Counts counts = counts_of_ten_steps(settings, job);
    EXPECT_GT(counts.kernel_launches, 0);
    EXPECT_EQ(counts.allocations + counts.blocking_waits, 0);
  }
}

// The middle layer has three products, and the narrow last one only its gradient.
TEST(CudaPrecision, TakesTensorCoresWhereThereAreAnyAndGivesTheSameModelWhereNot) {
  using enum Precision;
  for (const Precision precision : {kFp32, kTf32, kBf16, kFp16}) {
    Job job = fifteen_steps();
    job.sizes.rows = 30;
    job.batch_size = 2;
    job.precision = precision;
    const auto run_on = [&](int major, int minor) {
      cuda_double::reset({.compute_major = major, .compute_minor = minor});
      return std::pair(counts_of_ten_steps({{0}, {.graphs = false}}, job).tensor_core_products,
                       run_engine(job, {sparsetrain_cuda_module()->make_devices({{0}})}));
    };
    const auto [amperes, on_ampere] = run_on(8, 0);
    const auto [turings, on_turing] = run_on(7, 5);
    EXPECT_EQ(amperes, precision == kFp32 ? 0 : 40);
    EXPECT_EQ(turings, precision == kFp16 ? 40 : 0);
    EXPECT_TRUE(have_same_weights(on_turing, on_ampere));
  }
}

TEST(CudaData, StaysOnTheDeviceWhereItFitsAndStreamsWhereNot) {
  const Problem problem({.rows = 2000, .features = 3000, .most_nonzeros = 120, .hidden = {1}});
  const Index data_bytes = 8 * problem.features.nonzeros();
  const auto second_epoch = [&](std::size_t memory) {
    cuda_double::reset({.memory_per_device = memory, .compute_major = 8});
    DataParallelEngine engine = make_engine(problem, {{0}});
    const Batches batches{problem.examples(), std::span(problem.order).first(1000), 100};
    engine.train(batches);
    const Index before = cuda_double::counts().host_to_device_bytes;
    engine.train(batches);
    return std::pair(cuda_double::counts().host_to_device_bytes - before,
                     flatten(problem.network, engine));
  };
  const auto [resident_bytes, resident_weights] = second_epoch(kMachine.memory_per_device);
  const auto [streamed_bytes, streamed_weights] = second_epoch((8 << 20) + data_bytes + 500'000);
  EXPECT_LT(resident_bytes, data_bytes / 20);
  EXPECT_GT(streamed_bytes, data_bytes / 3);
  EXPECT_EQ(streamed_weights, resident_weights);
}

TEST(CudaData, EachOfFourGpusGetsAndSortsAQuarterOfTheNonzeros) {
  // Column 0 is in most rows.
  const Problem problem(
      {.rows = 2048, .features = 20'000, .most_nonzeros = 80, .hidden = {}, .classes = 2});
  for (const bool streams : {false, true}) {
    const auto counts_on = [&](const std::vector<int>& ordinals) {
      cuda_double::reset(kMachine);
      DataParallelEngine engine(
          sparsetrain_cuda_module()->make_devices({ordinals, {.stream_data = streams}}),
          problem.network, TrainConfig{{.first_layer = FirstLayer::kTouched}}, InitialWeights(0),
          Placement::kSharded);
      const Index before = cuda_double::counts().host_to_device_bytes;
      engine.train(problem.batches(512));
      cuda_double::Counts counts = cuda_double::counts();
      counts.host_to_device_bytes -= before;
      return counts;
    };
    const cuda_double::Counts one = counts_on({0});
    const cuda_double::Counts four = counts_on({0, 1, 2, 3});
    EXPECT_GE(one.keys_sorted[0], problem.features.nonzeros());
    EXPECT_LE(std::ranges::max(four.keys_sorted),
              1.3 / 4 * static_cast<double>(one.keys_sorted[0]));
    EXPECT_LE(four.host_to_device_bytes, 1.3 * static_cast<double>(one.host_to_device_bytes));
  }
}

TEST(CudaData, ALaterPassUploadsOnlyWhatIsNew) {
  const Job job{.sizes = {.rows = 1000,
                          .features = 3000,
                          .most_nonzeros = 120,
                          .hidden = {1},
                          .classes = 40,
                          .transposed = true},
                .optimizer = {.first_layer = FirstLayer::kTouched},
                .objective = {.sampled_softmax = 4},
                .batch_size = 50};
  const Problem problem = job.problem();
  DataParallelEngine engine(sparsetrain_cuda_module()->make_devices({{0}}), problem.network,
                            job.training(), InitialWeights(0));
  const auto bytes_for = [&](const EpochBatches& epoch, Index batch) {
    const Index before = cuda_double::counts().host_to_device_bytes;
    engine.train(epoch.get().part({batch, batch + 1}));
    return cuda_double::counts().host_to_device_bytes - before;
  };
  const EpochBatches first(job, problem, 0);
  const Index feature_bytes = 8 * problem.features.nonzeros();
  const Index target_bytes = 16 * job.sizes.rows;
  EXPECT_GT(bytes_for(first, 0), feature_bytes);
  EXPECT_LT(bytes_for(first, 1), target_bytes / 2);
  EXPECT_THAT(bytes_for(EpochBatches(job, problem, 1), 0),
              AllOf(::testing::Gt(target_bytes), ::testing::Lt(2 * target_bytes)));
}

TEST(CudaData, ALaterEpochUploadsFourBytesARowThoughRowsHaveWeightsAndScales) {
  const Problem problem({.rows = 2000, .hidden = {1}, .weighted = true, .scaled = true});
  DataParallelEngine engine = make_engine(problem, {{0}});
  Batches batches = problem.batches(25);
  batches.examples.weights_identity = next_identity();
  batches.examples.scales_identity = next_identity();
  engine.train(batches);
  const Index before = cuda_double::counts().host_to_device_bytes;
  engine.train(batches);
  EXPECT_LT(cuda_double::counts().host_to_device_bytes - before, 6 * 2000);
}

TEST(CudaData, WeightsThatChangeInPlaceAreSeen) {
  Problem problem({.weighted = true});
  DataParallelEngine engine = make_engine(problem, {{0}});
  EXPECT_GT(engine.train(problem.batches(50)).loss, 0);
  std::ranges::fill(problem.weights, 0.0F);
  EXPECT_EQ(engine.train(problem.batches(50)).loss, 0);
}

Index bytes_downloaded(const std::function<void()>& work) {
  const Index before = cuda_double::counts().device_to_host_bytes;
  work();
  return cuda_double::counts().device_to_host_bytes - before;
}

/// The bytes that come to the host in the third and fourth epochs of a fit that improves in each.
Index bytes_between_epochs(const Job& job, const std::vector<int>& ordinals) {
  const Problem problem = job.problem();
  const Source rows = source_of({problem.examples(), problem.order});
  std::vector<Index> bytes;
  const FitOptions options{.epochs = 4, .batch_size = 8, .on_epoch = [&](const Epoch&) {
                             bytes.push_back(cuda_double::counts().device_to_host_bytes);
                           }};
  const FitTask task({rows, rows, problem.batches(8)}, options, problem.network, job.optimizer);
  DataParallelEngine engine(sparsetrain_cuda_module()->make_devices({ordinals}), problem.network,
                            job.training(), InitialWeights(0), Placement::kSharded);
  FitState state;
  EXPECT_EQ(run_fit(engine, job.training(), task, state, {}).history.best_epoch, 4);
  return bytes[3] - bytes[1];
}

TEST(CudaDownloads, NoWeightsComeBetweenEpochsWhereTheBestFitOnTheDevice) {
  Job penalised = click_shape();
  penalised.objective = {.l2 = 1e-4, .penalize = Penalize::kTouched};
  for (const Job& job : {click_shape(), penalised, recsys_shape(400)}) {
    // The smallest matrix that matters has 32 kB.
    EXPECT_LT(bytes_between_epochs(job, {0}), 12'000);
    EXPECT_LT(bytes_between_epochs(job, {0, 1, 2, 3}), 24'000);
  }
  Job wide = click_shape();
  wide.sizes.features = 4000;
  const Index table_bytes = bytes_of<float>(wide.sizes.features * 128);
  cuda_double::reset(
      {.memory_per_device = static_cast<std::size_t>((8 << 20) + 4 * table_bytes + 500'000),
       .compute_major = 8});
  EXPECT_GT(bytes_between_epochs(wide, {0}), 2 * table_bytes);
}

TEST(CudaDownloads, NoMetricBringsAWideRowsLogits) {
  Job job = recsys_shape(40'000);
  job.sizes.rows = 4;
  job.sizes.hidden = {4};
  const Problem problem = job.problem();
  DataParallelEngine engine(sparsetrain_cuda_module()->make_devices({{0}}), problem.network,
                            std::nullopt, InitialWeights(0));
  // Rows with a few labels, as a recommender has.
  const SparseMatrix labels =
      group_by_row(4, 40'000, std::vector{0, 0, 1, 2, 3}, std::vector{5, 39'999, 7, 7, 20'000},
                   std::vector<float>(5, 1));
  const Source rows = source_of({{&problem.features, &labels}, problem.order});
  const auto bytes_for = [&](std::vector<std::string> names) {
    return bytes_downloaded([&] {
      evaluate_rows(evaluator_of(engine), *rows, {std::move(names), problem.network}, true);
    });
  };
  EXPECT_LT(bytes_for({"precision@1", "recall@20", "ndcg@20", "log_loss", "accuracy"}), 4 * 256);
  EXPECT_LT(bytes_for({"auc"}), bytes_of<std::uint64_t>(40'000) + 1024) << "one count an output";
}

// This GPU is so small that the rows take seven batches, whose answers take turns in two buffers.
TEST(CudaDownloads, ManyBatchesGiveTheScoresOfOne) {
  const Problem problem(
      {.rows = 600, .features = 40, .hidden = {2000}, .classes = 40, .loss = Loss::kSigmoid});
  const auto scores_with = [&](std::size_t memory) {
    cuda_double::reset({.memory_per_device = memory, .compute_major = 8});
    DataParallelEngine engine(sparsetrain_cuda_module()->make_devices({{0, 1}}), problem.network,
                              std::nullopt, InitialWeights(0));
    return evaluate_rows(evaluator_of(engine), *source_of({problem.examples(), problem.order}),
                         {{"ndcg@2", "log_loss"}, problem.network}, true)
        .metrics;
  };
  const auto expected = scores_with(kMachine.memory_per_device);
  EXPECT_EQ(cuda_double::counts().graph_launches, 0);
  EXPECT_EQ(scores_with(12 << 20), expected);
  EXPECT_EQ(cuda_double::counts().graph_launches, 2 * 6);
}

TEST(CudaStartUpCheck, CatchesEachKernelThatIsPlantedWrong) {
  for (const Job& job : {click_shape(), recsys_shape(40)}) {
    const Network network = job.problem().network;
    const EnginePlan plan{network, Placement::kMirrored, job.training()};
    const auto check_with_wrong = [&](Index kernel) {
      cuda_double::reset(kMachine);
      cuda_double::spoil_kernel(kernel);
      std::vector<Device> devices = sparsetrain_cuda_module()->make_devices({{0}});
      try {
        check_devices(devices, plan, Precision::kFp32);
        return std::string();
      } catch (const Error& error) {
        return std::string(error.what());
      }
    };
    EXPECT_EQ(check_with_wrong(0), "");
    EXPECT_GT(cuda_double::counts().graph_launches, 0);
    int planted = 0;
    for (Index kernel = cuda_double::counts().distinct_kernels; kernel > 0; --kernel) {
      const std::string message = check_with_wrong(kernel);
      if (cuda_double::counts().spoiled_stores == 0) continue;
      ++planted;
      EXPECT_THAT(message, HasSubstr("the start-up check failed")) << kernel;
    }
    EXPECT_GE(planted, 7);
  }
}

TEST(CudaFaults, ALinkThatCorruptsIsNamedAtStartUp) {
  cuda_double::break_link(2, cuda_double::LinkFault::kWrongValues);
  EXPECT_THAT(
      [] { make_engine(Problem({}), {{4, 5, 6, 7}}); },
      ThrowsMessage<Error>(AllOf(HasSubstr("GPU 6 (replica 2) received"),
                                 HasSubstr("from replica 0"), HasSubstr("NCCL_P2P_DISABLE=1"))));
}

TEST(CudaFaults, ALinkThatHangsEndsTheRunAtStartUpOrLater) {
  for (const int exchange : {1, 12}) {
    cuda_double::reset(kMachine);
    cuda_double::break_link(1, cuda_double::LinkFault::kHang, exchange);
    const Problem problem({});
    const cuda::Settings settings{{0, 1}, {.timeout = 2}};
    EXPECT_THAT(
        [&] { make_engine(problem, settings).train(problem.batches(5)); },
        ThrowsMessage<Error>(AllOf(HasSubstr("no answer"), HasSubstr("NCCL_P2P_DISABLE=1"))));
    EXPECT_THAT(cuda_double::refusals(), ::testing::IsEmpty());
  }
}

TEST(CudaFaults, AFaultOnOneGpuStopsAllWithItsCause) {
  const Problem problem({});
  for (const std::vector<int>& ordinals : {std::vector{0, 1, 2}, std::vector{1, 1}}) {
    for (const int kernel : {1, 9, 20, 100}) {
      cuda_double::reset(kMachine);
      cuda_double::fail_kernel(1, kernel);
      EXPECT_THAT(
          [&] { make_engine(problem, {ordinals}).train(problem.batches(5)); },
          ThrowsMessage<Error>(AllOf(HasSubstr("GPU 1"), HasSubstr("cudaErrorLaunchFailure"))));
      EXPECT_THAT(cuda_double::refusals(), ::testing::IsEmpty());
    }
  }
}

TEST(CudaFaults, AFullGpuStopsAllWithTheRemedy) {
  cuda_double::reset({.memory_per_device = 12 << 20, .compute_major = 8});
  EXPECT_THAT([] { make_engine(Problem({.features = 100'000}), {{0, 1}}); },
              ThrowsMessage<Error>(HasSubstr("narrower layers")));
}

TEST(CudaRanks, ThatShareOnlyAnIdTrainOneModel) {
  const cuda::NcclId id = cuda::make_nccl_id();
  std::array<std::future<float>, 4> ranks;
  for (int rank = 0; rank < 4; ++rank) {
    ranks[rank] = std::async(std::launch::async, train_as_rank, rank, Shard{rank, 4}, id, true);
  }
  for (std::future<float>& rank : ranks) EXPECT_LT(rank.get(), 1e-4);
}

}  // namespace
}  // namespace sparsetrain::testing

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  ::testing::UnitTest::GetInstance()->listeners().Append(new sparsetrain::testing::FreshMachine);
  return RUN_ALL_TESTS();
}
