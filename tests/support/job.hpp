#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/data_parallel_engine.hpp"
#include "sparse/candidates.hpp"
#include "sparse/tied_batches.hpp"
#include "tests/support/problem.hpp"

namespace sparsetrain::reference {
struct Trace;
}

namespace sparsetrain::testing {

/// A whole training run, which the engine and float64 can each carry out.
struct Job {
  Sizes sizes{};
  OptimizerOptions optimizer{.first_layer = FirstLayer::kDense};
  ObjectiveOptions objective{};
  Precision precision = Precision::kFp32;
  LearningRates rates{};
  std::vector<Index> heavy_rows{};  ///< positions of rows whose weight makes fp16 overflow
  Index batch_size = 10;
  int epochs = 1;

  Problem problem() const;
  std::vector<float> penalty_scales() const;  ///< for each feature, and unlike its neighbours'
  TrainConfig training() const { return {optimizer, 11, objective}; }
};

/// Rates that rise and fall, up to `most`.
LearningRates wavering(double most);

/// One epoch's batches, with their candidates or negatives if the job samples.
class EpochBatches {
 public:
  EpochBatches(const Job& job, const Problem& problem, int epoch);
  const Batches& get() const {
    return tied_ ? tied_->batches() : candidates_ ? candidates_->batches() : plain_;
  }

 private:
  Batches plain_;
  std::optional<Candidates> candidates_;
  std::optional<TiedBatches> tied_;
};

struct Outcome {
  std::vector<LossStats> all_stats{};  ///< of each epoch, and then of an evaluation
  std::vector<std::vector<double>> tensors{};
  std::vector<double> predictions{};
  double penalty = 0;
  StepCounters counters{};
};

struct Replicas {
  std::vector<Device> devices;
  Placement placement = Placement::kMirrored;
};

/// All that a checkpoint keeps of an engine.
class Snapshot final : public WeightSource {
 public:
  Snapshot(const DataParallelEngine& engine, const TrainConfig& training);

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;
  const OptimizerState* optimizer_state() const override { return &state; }

  OptimizerState state;

 private:
  std::map<std::string, std::vector<float>> slots_;
};

/// With `successors`, the last epoch is stopped early, and they finish it from a Snapshot.
Outcome run_engine(const Job& job, Replicas replicas, std::optional<Replicas> successors = {});

/// With dense gradients and Keras's dense optimizers, and operands rounded as the job says.
Outcome run_float64(const Job& job);
LossStats stats_of(const reference::Trace& trace);

/// Each tensor must end within `tolerance` of the expected one, relative to how far that moved.
/// Losses must be within a tenth of it, relatively.
void expect_close(const Job& job, const Outcome& actual, const Outcome& expected, double tolerance);

bool have_same_weights(const Outcome& a, const Outcome& b);
double distance_between(const std::vector<double>& a, const std::vector<double>& b);

}  // namespace sparsetrain::testing
