// What training adds to the float64 network, from Keras's definitions.

#include <algorithm>
#include <cmath>

#include "reference/reference.hpp"
#include "tests/support/float64_tied.hpp"
#include "tests/support/job.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {
namespace {

using reference::Matrix;

/// A number that is trained, with what its optimizer keeps.
struct Trained {
  double* weight;
  double gradient = 0;
  double first = 0;
  double second = 0;
  std::optional<double> shared_square{};  ///< in the table, the mean over its row of gradient^2
};

/// What the optimizers take from the number of a step, which counts from 1.
struct StepNumber {
  StepNumber(const OptimizerOptions& options, int number)
      : t(number),
        first_correction(1 - std::pow(options.beta1, t)),
        second_correction(1 - std::pow(options.beta2, t)) {
    const auto nadam_at = [&](int step) { return options.beta1 * (1 - std::pow(0.96, step) / 2); };
    momentum = nadam_at(t);
    next_momentum = nadam_at(t + 1);
    for (int step = 1; step <= t; ++step) momentum_product *= nadam_at(step);
  }

  int t;
  double first_correction;
  double second_correction;
  double momentum = 0;
  double next_momentum = 0;
  double momentum_product = 1;
};

double movement_of(const OptimizerOptions& options, double rate, const StepNumber& step,
                   Trained& number) {
  const double g = number.gradient;
  double& m = number.first;
  double& v = number.second;
  if (options.kind == Optimizer::kSgd) {
    m = options.momentum * m - rate * g;
    return options.nesterov ? options.momentum * m - rate * g : m;
  }
  if (options.kind == Optimizer::kAdagrad) {
    v = (step.t == 1 ? 0.1 : v) + g * g;
    return -rate * g / std::sqrt(v + options.epsilon);
  }
  if (options.kind == Optimizer::kRowwiseAdagrad) {
    v += number.shared_square.value_or(g * g);
    return -rate * g / (std::sqrt(v) + options.epsilon);
  }
  if (options.kind == Optimizer::kRmsprop) {
    v = options.rho * v + (1 - options.rho) * g * g;
    m = options.momentum * m + rate * g / std::sqrt(v + options.epsilon);
    return -m;
  }
  m += (1 - options.beta1) * (g - m);
  v += (1 - options.beta2) * (g * g - v);
  if (options.kind != Optimizer::kNadam) {
    return -rate * std::sqrt(step.second_correction) / step.first_correction * m /
           (std::sqrt(v) + options.epsilon);
  }
  const double ahead = step.next_momentum * m / (1 - step.momentum_product * step.next_momentum) +
                       (1 - step.momentum) * g / (1 - step.momentum_product);
  return -rate * ahead / (std::sqrt(v / step.second_correction) + options.epsilon);
}

void share_squares(std::span<Trained> row) {
  double squares = 0;
  for (const Trained& number : row) squares += number.gradient * number.gradient;
  for (Trained& number : row) number.shared_square = squares / static_cast<double>(row.size());
}

Index first_largest(const Matrix& matrix, Index row) {
  const double* first = &matrix(row, 0);
  return std::max_element(first, first + matrix.cols()) - first;
}

std::vector<double> predictions_of(const reference::Trace& trace) {
  const Matrix& logits = trace.layers.back().outputs;
  std::vector<double> all;
  for (Index row = 0; row < logits.rows(); ++row) {
    double total = 0;
    for (Index k = 0; k < logits.cols(); ++k) total += std::exp(logits(row, k));
    for (Index k = 0; k < logits.cols(); ++k) {
      const double odds = std::exp(logits(row, k));
      const double probability = odds / (trace.network.loss == Loss::kSigmoid ? 1 + odds : total);
      all.push_back(trace.network.task == Task::kRegression ? logits(row, k) : probability);
    }
  }
  return all;
}

class Float64Run {
 public:
  explicit Float64Run(const Job& job)
      : job_(job),
        problem_(job.problem()),
        last_(job.sizes.tied ? 0 : problem_.network.layers() - 1),
        parameters_(reference::read_tensors(problem_.network, uneven_weights())) {
    if (job.precision == Precision::kFp16) counters_.loss_scale = 0x1p15F;
    for (Matrix& values : parameters_.values) {
      trained_.emplace_back();
      for (Index i = 0; i < values.size(); ++i) trained_.back().push_back({&values(i)});
    }
  }

  Outcome outcome() {
    Outcome outcome;
    for (int epoch = 0; epoch < job_.epochs; ++epoch) {
      const EpochBatches batches(job_, problem_, epoch);
      outcome.all_stats.emplace_back();
      for (Index i = 0; i < batches.get().count(); ++i) {
        outcome.all_stats.back() += step(batches.get().part({i, i + 1}));
      }
    }
    std::optional<UntiedTwin> twin;
    if (job_.sizes.tied) twin.emplace(problem_.network, parameters_);
    const reference::Trace scored =
        twin ? twin->score(problem_.examples(), problem_.order)
             : reference::run_batch(problem_.network, parameters_, problem_.examples(),
                                    problem_.order, conditions(false));
    outcome.all_stats.push_back(stats_of(scored));
    outcome.predictions = predictions_of(scored);
    for (const Tensor& tensor : parameters_.shapes) {
      Matrix stored = parameters_.values[tensor.position];
      if (tensor.transposed) stored = reference::transposed(stored);
      outcome.tensors.emplace_back(stored.data(), stored.data() + stored.size());
    }
    outcome.penalty = penalize({}, {});
    outcome.counters = counters_;
    return outcome;
  }

 private:
  reference::Conditions conditions(bool training) const {
    return {training,
            job_.training().seed,
            counters_.batches_done,
            job_.objective.label_smoothing,
            job_.objective.negative_rate,
            job_.precision,
            job_.precision,
            counters_.loss_scale};
  }

  /// The network whose outputs are the candidates.
  reference::Tensors narrowed_to(const std::vector<Entry>& candidates) const {
    reference::Tensors narrow = parameters_;
    if (candidates.empty()) return narrow;
    for (const Role role : {Role::kWeight, Role::kBias}) {
      const Matrix& whole = parameters_.at(last_, role);
      Matrix& part = narrow.at(last_, role);
      part.resize(whole.rows(), std::ssize(candidates));
      for (Index i = 0; i < part.size(); ++i) {
        const Entry& candidate = candidates[i % part.cols()];
        part(i) =
            whole(i / part.cols(), candidate.index) + (role == Role::kBias ? candidate.value : 0);
      }
    }
    return narrow;
  }

  void take_gradients(const reference::Tensors& gradients, const std::vector<Entry>& candidates) {
    for (const Tensor& tensor : parameters_.shapes) {
      const Matrix& found = gradients.values[tensor.position];
      const Index width = parameters_.values[tensor.position].cols();
      const bool narrowed = tensor.layer == last_ && !candidates.empty();
      for (Trained& number : trained_[tensor.position]) number.gradient = 0;
      for (Index i = 0; i < found.size(); ++i) {
        const Index k =
            narrowed ? i / found.cols() * width + candidates[i % found.cols()].index : i;
        trained_[tensor.position][k].gradient = found(i);
      }
    }
  }

  /// Returns the penalty, and adds its gradient.
  double penalize(const std::vector<reference::Inputs::Nonzero>& nonzeros,
                  const std::vector<Entry>& candidates) {
    const ObjectiveOptions& objective = job_.objective;
    if (!job_.training().has_penalty()) return 0;
    const bool is_scaled = objective.penalize == Penalize::kScaled;
    const bool all = is_scaled ? job_.optimizer.first_layer == FirstLayer::kDense
                               : objective.penalize != Penalize::kTouched;
    const std::vector<float> scales = job_.penalty_scales();
    std::vector<bool> features(problem_.network.features, all);
    std::vector<bool> outputs(problem_.network.outputs(), all || objective.sampled_softmax == 0);
    for (const auto& nonzero : nonzeros) features[nonzero.column] = true;
    for (const Entry& candidate : candidates) outputs[candidate.index] = true;
    double penalty = 0;
    for (int layer = 0; layer <= last_; ++layer) {
      const Matrix& weights = parameters_.at(layer, Role::kWeight);
      std::vector<Trained>& numbers = trained_[parameters_.position(layer, Role::kWeight)];
      for (Index i = 0; i < weights.size(); ++i) {
        if (layer == 0 && !features[i / weights.cols()]) continue;
        if (layer == last_ && !outputs[i % weights.cols()]) continue;
        const double w = weights(i);
        const double l2 = objective.l2.value_or(0);
        const double scale = layer == 0 && is_scaled && !all ? scales[i / weights.cols()] : 1;
        penalty += objective.l1 * std::abs(w) + l2 * w * w;
        numbers[i].gradient += scale * (objective.l1 * ((w > 0) - (w < 0)) + 2 * l2 * w);
      }
    }
    return is_scaled ? 0 : penalty;
  }

  void move_statistics(const reference::Trace& trace) {
    for (int layer = 0; layer < last_ && problem_.network.norm == Norm::kBatch; ++layer) {
      Matrix& means = parameters_.at(layer, Role::kMovingMean);
      Matrix& variances = parameters_.at(layer, Role::kMovingVariance);
      for (Index k = 0; k < means.size(); ++k) {
        means(k) = 0.99 * means(k) + 0.01 * trace.layers[layer].means(0, k);
        variances(k) = 0.99 * variances(k) + 0.01 * trace.layers[layer].variances(0, k);
      }
    }
  }

  void update() {
    const OptimizerOptions& options = job_.optimizer;
    double squares = 0;
    for (const std::vector<Trained>& numbers : trained_) {
      for (const Trained& number : numbers) squares += number.gradient * number.gradient;
    }
    if (!std::isfinite(squares)) {
      counters_.loss_scale /= 2;
      return;
    }
    const double rate = job_.rates ? job_.rates(counters_.steps_done) : options.learning_rate();
    const StepNumber step(options, ++counters_.steps_done);
    for (const Tensor& tensor : parameters_.shapes) {
      if (!tensor.is_trained()) continue;
      for (Trained& number : trained_[tensor.position]) {
        if (options.clip_norm > 0) {
          number.gradient *= std::min(1.0, options.clip_norm / std::sqrt(squares));
        }
      }
      for (Index row = 0; tensor.is_table() && row < tensor.rows; ++row)
        share_squares(
            std::span(trained_[tensor.position]).subspan(row * tensor.width, tensor.width));
      for (Trained& number : trained_[tensor.position]) {
        *number.weight -= rate * options.decay() * *number.weight;
        *number.weight += movement_of(options, rate, step, number);
      }
    }
  }

  LossStats step_tied(const Batches& batch) {
    const TiedTrace trace = run_tied_batch(problem_.network, parameters_, batch);
    take_gradients(trace.gradients, {});
    const double loss = trace.loss + penalize(trace.inputs.nonzeros, {});
    update();
    ++counters_.batches_done;
    return {.rows = trace.users, .loss = loss * static_cast<double>(trace.users)};
  }

  LossStats step(const Batches& batch) {
    if (job_.sizes.tied) return step_tied(batch);
    std::vector<Entry> candidates(batch.candidates.begin(), batch.candidates.end());
    std::erase_if(candidates, [](Entry entry) { return entry.index == kNoCandidate.index; });
    const reference::Tensors narrow = narrowed_to(candidates);
    const reference::Trace trace = reference::run_batch(problem_.network, narrow, batch.examples,
                                                        batch.order, conditions(true));
    LossStats stats = stats_of(trace);
    take_gradients(trace.gradients, candidates);
    stats.loss += penalize(trace.inputs.nonzeros, candidates) * static_cast<double>(stats.rows);
    move_statistics(trace);
    update();
    ++counters_.batches_done;
    return stats;
  }

  const Job& job_;
  Problem problem_;
  int last_;
  reference::Tensors parameters_;
  std::vector<std::vector<Trained>> trained_;
  StepCounters counters_;
};

}  // namespace

LossStats stats_of(const reference::Trace& trace) {
  const Matrix& logits = trace.layers.back().outputs;
  const Network& network = trace.network;
  LossStats stats{.rows = logits.rows(), .loss = trace.loss * static_cast<double>(logits.rows())};
  for (Index row = 0; row < logits.rows(); ++row) {
    if (network.task == Task::kRegression) {
      for (Index k = 0; k < logits.cols(); ++k) {
        if (network.stated_only && trace.targets(row, k) == 0) continue;
        const double error = logits(row, k) - trace.targets(row, k);
        const auto cells = static_cast<double>(network.stated_only ? 1 : logits.cols());
        stats.squared_error += error * error / cells;
        stats.absolute_error += std::abs(error) / cells;
      }
    } else if (network.loss != Loss::kSigmoid) {
      const Index label = first_largest(trace.targets, row);
      stats.correct += trace.targets(row, label) > 0 && first_largest(logits, row) == label;
    } else if (logits.cols() == 1) {
      const bool positive = logits(row, 0) > std::log(trace.conditions.negative_rate);
      stats.correct += positive == (trace.targets(row, 0) > 0.5);
    }
  }
  return stats;
}

Outcome run_float64(const Job& job) { return Float64Run(job).outcome(); }

}  // namespace sparsetrain::testing
