#include "tests/support/job.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/support/weights.hpp"

namespace sparsetrain::testing {
namespace {

std::vector<std::vector<double>> tensors_of(const Network& network, const WeightSource& source) {
  std::vector<std::vector<double>> all;
  for (const Tensor& tensor : network.tensors()) {
    std::vector<float> values(tensor.size());
    source.read(tensor, 0, values);
    all.emplace_back(values.begin(), values.end());
  }
  return all;
}

void expect_stats(const LossStats& actual, const LossStats& expected, double tolerance,
                  int near_ties) {
  EXPECT_EQ(actual.rows, expected.rows);
  EXPECT_EQ(actual.diverged_at, LossStats::kNever);
  EXPECT_LE(std::abs(actual.correct - expected.correct), near_ties);
  for (const auto sum : {&LossStats::loss, &LossStats::squared_error, &LossStats::absolute_error}) {
    EXPECT_NEAR(actual.*sum, expected.*sum, tolerance * expected.*sum);
  }
}

}  // namespace

Problem Job::problem() const {
  Problem made(sizes);
  for (const Index position : heavy_rows) made.weights.at(made.order[position]) = 500;
  return made;
}

std::vector<float> Job::penalty_scales() const {
  std::vector<float> scales(sizes.features);
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = static_cast<float>(1 + i * i % 11);
  return scales;
}

LearningRates wavering(double most) {
  return
      [=](Index done) { return most * (0.55 - 0.45 * std::cos(0.4 * static_cast<double>(done))); };
}

EpochBatches::EpochBatches(const Job& job, const Problem& problem, int epoch)
    : plain_(problem.batches(job.batch_size)) {
  if (job.sizes.tied) {
    tied_.emplace(plain_, TiedDraws{job.objective.negatives, job.sizes.input_dropout}, epoch);
  } else if (job.training().samples_outputs()) {
    candidates_.emplace(plain_, job.objective.sampled_softmax, epoch);
  }
}

Snapshot::Snapshot(const DataParallelEngine& engine, const TrainConfig& training)
    : state(engine.read_optimizer_state()) {
  for (const Tensor& tensor : training.state_tensors(engine.network())) {
    engine.read(tensor, 0, slots_[tensor.name()] = std::vector<float>(tensor.size()));
  }
}

void Snapshot::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  std::copy_n(slots_.at(tensor.name()).begin() + first_row * tensor.width, values.size(),
              values.begin());
}

Outcome run_engine(const Job& job, Replicas replicas, std::optional<Replicas> successors) {
  const Problem problem = job.problem();
  const Network& network = problem.network;
  job.training().validate(network);
  std::unique_ptr<DataParallelEngine> engine;
  const auto start = [&](Replicas& on, const WeightSource& from) {
    engine = std::make_unique<DataParallelEngine>(std::move(on.devices), network, job.training(),
                                                  from, on.placement, job.precision);
    if (job.training().scales_penalty()) engine->set_penalty_scales(job.penalty_scales());
  };
  start(replicas, uneven_weights());

  Outcome outcome;
  for (int epoch = 0; epoch < job.epochs; ++epoch) {
    const EpochBatches epoch_batches(job, problem, epoch);
    const Batches& batches = epoch_batches.get();
    if (!successors || epoch + 1 < job.epochs) {
      outcome.all_stats.push_back(engine->train(batches, nullptr, job.rates));
      continue;
    }
    LossStats stats = engine->train(batches, [](Index done) { return done < 5; }, job.rates);
    EXPECT_LT(stats.rows, job.sizes.rows - job.batch_size);
    start(*successors, Snapshot(*engine, job.training()));
    const Batches rest = batches.part({stats.rows / job.batch_size, batches.count()});
    stats += engine->train(rest, nullptr, job.rates);
    outcome.all_stats.push_back(stats);
  }
  outcome.all_stats.push_back(engine->evaluate(problem.examples(), problem.order));
  std::vector<float> predictions(job.sizes.rows * network.outputs(), NAN);
  engine->predict(problem.examples(), problem.order, outputs_into(predictions.data()));
  outcome.predictions.assign(predictions.begin(), predictions.end());
  outcome.tensors = tensors_of(network, *engine);
  outcome.penalty = engine->penalty();
  outcome.counters = engine->read_optimizer_state().counters;
  return outcome;
}

void expect_close(const Job& job, const Outcome& actual, const Outcome& expected,
                  double tolerance) {
  const Network network = job.problem().network;
  for (std::size_t i = 0; i < expected.all_stats.size(); ++i) {
    SCOPED_TRACE("tally " + std::to_string(i));
    expect_stats(actual.all_stats[i], expected.all_stats[i], tolerance / 10,
                 job.sizes.bf16_table                ? 3
                 : job.precision == Precision::kFp32 ? 0
                                                     : 1);
  }
  const std::vector<std::vector<double>> start = tensors_of(network, uneven_weights());
  for (const Tensor& tensor : network.tensors()) {
    const std::vector<double>& wanted = expected.tensors[tensor.position];
    // Batch normalisation's bias moves by float64's rounding alone.
    EXPECT_LE(distance_between(actual.tensors[tensor.position], wanted),
              tolerance * distance_between(wanted, start[tensor.position]) + 1e-9)
        << tensor.name();
  }
  const std::vector<double> zeros(expected.predictions.size());
  EXPECT_LE(distance_between(actual.predictions, expected.predictions),
            tolerance * distance_between(expected.predictions, zeros));
  EXPECT_NEAR(actual.penalty, expected.penalty, tolerance * expected.penalty);
  EXPECT_EQ(actual.counters.steps_done, expected.counters.steps_done);
  EXPECT_EQ(actual.counters.batches_done, expected.counters.batches_done);
  EXPECT_EQ(actual.counters.loss_scale, expected.counters.loss_scale);
}

bool have_same_weights(const Outcome& a, const Outcome& b) {
  return a.tensors == b.tensors && a.predictions == b.predictions;
}

double distance_between(const std::vector<double>& a, const std::vector<double>& b) {
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) squares += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(squares);
}

}  // namespace sparsetrain::testing
