#include "hardware/device_check.hpp"

#include <cmath>
#include <string>

#include "backend/cpu/cpu_devices.hpp"
#include "base/errors.hpp"
#include "engine/data_parallel_engine.hpp"
#include "kernels/math/row_sums.hpp"
#include "sparse/candidates.hpp"
#include "sparse/reorder.hpp"
#include "sparse/row_order.hpp"
#include "sparse/tied_batches.hpp"

namespace sparsetrain {
namespace {

constexpr std::uint64_t kSeed = 1;

/// At most about `most`, and a multiple of four just if `width` is, since that chooses the kernel.
Index shrunk(Index width, Index most) {
  return width <= most ? width : most + (width % 4 == 0 ? 0 : 1);
}

// A user's own values could magnify rounding without limit, and a sound GPU must never be refused.
// So the network is smooth, and the optimizer gentle.
Network small_network(const Network& job, int replicas) {
  Network network{.features = Index{64} * std::max(replicas, 8),
                  .activation = Activation::kTanh,
                  .dropout = {0.2F},
                  .task = Task::kMultilabel,
                  .label_columns = shrunk(job.outputs(), job.outputs() % 4 == 0 ? 1028 : 260),
                  .loss = job.loss == Loss::kMae ? Loss::kHuber : job.loss,
                  .norm = job.norm,
                  .input_dropout = job.input_dropout > 0 ? 0.1F : 0,
                  .last_layer_transposed = job.last_layer_transposed,
                  .tied = job.tied,
                  .temperature = 0.5F,
                  .stated_only = job.stated_only,
                  .table_precision = job.table_precision};
  if (has_wide_outputs(job)) network.label_columns = shrunk(job.outputs(), kFewestWideOutputs);
  if (job.tied) network.label_columns = network.features;
  if (!job.hidden.empty()) network.hidden.push_back(job.hidden.front() % 4 == 0 ? 16 : 9);
  if (job.hidden.size() > 1) network.hidden.push_back(job.hidden.back() % 4 == 0 ? 12 : 7);
  return network;
}

TrainConfig gentle_training(const TrainConfig& job) {
  const OptimizerOptions& optimizer = job.optimizer;
  const ObjectiveOptions& objective = job.objective;
  const auto if_used = [](double setting, double value) { return setting > 0 ? value : 0; };
  // With so large an epsilon, a step also shows an error in its gradient's size.
  return {{.lr = 0.02,
           .epsilon = 0.01,
           .first_layer = optimizer.first_layer,
           .kind = optimizer.kind,
           .momentum = if_used(optimizer.momentum, 0.5),
           .nesterov = optimizer.nesterov,
           .weight_decay = if_used(optimizer.decay(), 0.01),
           .clip_norm = if_used(optimizer.clip_norm, 0.3)},
          kSeed,
          {.l1 = if_used(objective.l1, 1e-5),
           .l2 = if_used(objective.l2.value_or(0), 1e-3),
           .penalize = objective.penalize,
           .sampled_softmax = std::min<Index>(objective.sampled_softmax, 8)}};
}

/// Batches of short rows, enough for graphs to be replayed, and then of long rows, which are
/// gathered otherwise. All rows have feature 0, and the last batch is short.
class Problem {
 public:
  Problem(const EnginePlan& plan, int replicas)
      : network(small_network(plan.network, replicas)),
        training(gentle_training(plan.training ? *plan.training
                                               : TrainConfig{{.first_layer = FirstLayer::kDense}})),
        batch_size_(std::clamp<Index>(plan.batches.batch_size, 16, 264)),
        order_(all_rows((kShortBatches + 1) * batch_size_ + 5)) {
    const Index owners = plan.placement == Placement::kSharded ? replicas : 1;
    const Index outputs = network.outputs();
    features_ = random_rows(
        network.features,
        [&](Index row) { return row < kShortBatches * batch_size_ ? 1 + row % 6 : 20 * owners; },
        true);
    targets_ =
        random_rows(outputs, [&](Index row) { return outputs > 1 || row % 3 == 0 ? 1 : 0; }, false);
    excluded_ = random_rows(outputs, [&](Index) { return outputs / 4; }, false);
  }

  Examples examples() const { return {&features_, &targets_}; }
  const SparseMatrix& excluded() const { return excluded_; }
  std::span<const std::int32_t> rows_to_score() const { return std::span(order_).first(21); }

  std::array<Batches, 2> passes() const {
    const Batches all{examples(), order_, batch_size_};
    return {all.part({0, kShortBatches}), all.part({kShortBatches, all.count()})};
  }

  Network network;
  TrainConfig training;

 private:
  static constexpr Index kShortBatches = 4;

  /// Features have values that keep a row's length near 1. Others' values are 1.
  template <class Length>
  SparseMatrix random_rows(Index columns, const Length& length_of, bool are_features) const {
    std::vector<std::int32_t> row_of;
    std::vector<std::int32_t> column_of;
    std::vector<float> values;
    for (const std::int32_t row : order_) {
      const Index length = length_of(row);
      for (Index i = 0; i < length; ++i) {
        const Range choices{i * columns / length, (i + 1) * columns / length};
        const std::uint64_t draw = subkey(subkey(columns, row), i) % choices.size();
        row_of.push_back(row);
        column_of.push_back(
            are_features && i == 0 ? 0 : static_cast<std::int32_t>(choices.begin + draw));
        values.push_back(are_features ? 1 / std::sqrt(static_cast<float>(length)) : 1);
      }
    }
    return group_by_row(order_.size(), columns, row_of, column_of, values);
  }

  Index batch_size_;
  Array<std::int32_t> order_;
  SparseMatrix features_;
  SparseMatrix targets_;
  SparseMatrix excluded_;
};

struct Result {
  std::string name;
  std::vector<float> values;
};

/// For each row, its sums and then its best logits, as they are listed and as they are looked up.
void add_scores(DataParallelEngine& engine, const Problem& problem, std::vector<Result>& results) {
  const Index outputs = problem.network.outputs();
  const Index k = std::min<Index>(outputs / 2, 3);
  const Index row_length = 2 + 2 * k;
  std::vector<float> scores(problem.rows_to_score().size() * row_length);
  const auto keep = [&](const ScoredRows& rows) {
    for (Index i = 0; i < rows.count; ++i) {
      float* next = &scores[(rows.first + i) * row_length];
      *next++ = rows.sums[i].largest;
      *next++ = static_cast<float>(rows.sums[i].log_total / static_cast<double>(outputs));
      for (const Entry best : rows.best.subspan(i * k, k)) {
        *next++ = best.value;
        *next++ =
            best.index >= 0 && best.index < outputs ? rows.outputs[i * outputs + best.index] : NAN;
      }
    }
  };
  const Query query{
      .outputs = true, .top_k = k, .excluded = &problem.excluded(), .sums = true, .visit = keep};
  const LossStats stats = engine.evaluate(problem.examples(), problem.rows_to_score(), query);
  std::vector<float> predictions(problem.rows_to_score().size() * outputs);
  engine.predict(problem.examples(), problem.rows_to_score(), outputs_into(predictions.data()));
  engine.all_reduce<float>(scores);
  engine.all_reduce<float>(predictions);
  results.push_back({"validation loss", {static_cast<float>(stats.loss + engine.penalty())}});
  results.push_back({"rankings", std::move(scores)});
  results.push_back({"predictions", std::move(predictions)});
}

/// Weights are given by how far they have moved, and of the table only the rows of `share`.
std::vector<Result> run_problem(DataParallelEngine& engine, const Problem& problem,
                                Ownership share) {
  std::vector<Result> results{{"training loss"}};
  if (problem.training.scales_penalty()) {
    std::vector<float> scales(problem.network.features);
    for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = static_cast<float>(1 + i % 7);
    engine.set_penalty_scales(scales);
  }
  for (const Batches& batches : problem.passes()) {
    std::optional<Candidates> candidates;
    if (problem.training.samples_outputs()) {
      candidates.emplace(batches, problem.training.objective.sampled_softmax, kSeed);
    }
    std::optional<TiedBatches> tied;
    if (problem.network.tied) tied.emplace(batches, TiedDraws{24, 0.5F}, kSeed);
    const LossStats stats = engine.train(tied         ? tied->batches()
                                         : candidates ? candidates->batches()
                                                      : batches);
    results.front().values.push_back(static_cast<float>(stats.loss));
  }
  engine.keep_weights();
  const auto add_moves = [&](const Tensor& tensor, Index first, std::span<const float> weights) {
    std::vector<float> moves(weights.size());
    InitialWeights(kSeed).read_share(tensor, tensor.is_table() ? share : Ownership{}, first, moves);
    std::ranges::transform(weights, moves, moves.begin(), std::minus());
    results.push_back({tensor.name(), std::move(moves)});
  };
  for_each_block(problem.network.tensors(), *engine.kept_weights(), add_moves, share);
  add_scores(engine, problem, results);
  return results;
}

double relative_difference(const Result& actual, const Result& expected) {
  constexpr double kNegligible = 1e-5;  // for a tensor that hardly moves
  double squared_error = 0;
  double squared_size = 0;
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    squared_error += std::pow(double{actual.values[i]} - expected.values[i], 2);
    squared_size += std::pow(double{expected.values[i]}, 2) + kNegligible * kNegligible;
  }
  return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_size);
}

}  // namespace

double check_devices(std::vector<Device>& devices, const EnginePlan& plan, Precision precision,
                     ProcessGroup* group) {
  const Problem problem(plan, devices.front().collective->size());
  DataParallelEngine engine(std::move(devices), problem.network, problem.training,
                            InitialWeights(kSeed), plan.placement, precision, group);
  DataParallelEngine on_cpu(cpu::make_devices(1, 1), problem.network, problem.training,
                            InitialWeights(kSeed), Placement::kMirrored, precision);
  const std::vector<Result> actual = run_problem(engine, problem, engine.share());
  const std::vector<Result> expected = run_problem(on_cpu, problem, engine.share());
  devices = std::move(engine).release_devices();

  // At a lower precision, a sum's last bit can decide which way an operand is rounded.
  const bool rounds =
      precision != Precision::kFp32 || plan.network.table_precision != TablePrecision::kFp32;
  const double allowed = rounds ? 0.05 : 0.005;
  double largest = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double difference = relative_difference(actual[i], expected[i]);
    if (!(difference <= allowed)) {
      fail(
          "the start-up check failed: on a small test problem, the GPU's {} and the CPU's differ "
          "by "
          "{:.3g}%, where rounding explains {:g}%. Use --device cpu, and please report this with "
          "the "
          "output of `sparsetrain devices` and `sparsetrain parity`.",
          expected[i].name, 100 * difference, 100 * allowed);
    }
    largest = std::max(largest, difference / allowed);
  }
  return largest;
}

}  // namespace sparsetrain
