#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/math/random_keys.hpp"
#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// The optimizers that have a short form of their step, which spares most of its arithmetic.
enum class Formula { kGeneral, kAdam, kAdagrad, kSgd };

/// The optimizer's constants for one step.
struct OptimizerParams {
  Optimizer kind = Optimizer::kAdam;
  bool is_plain = true;  ///< with no decay, L1 penalty, clipping or loss scale
  bool nesterov = false;
  bool skips = false;  ///< The gradient overflowed.

  float first_rate = 0;   ///< 1 - beta1
  float second_rate = 0;  ///< 1 - beta2 or 1 - rho; 1 for Adagrad
  float momentum = 0;     ///< for Nadam, the step size of the first moment
  float epsilon = 0;      ///< for Adagrad, with the start of its accumulator
  float step_size = 0;    ///< the learning rate with any bias corrections
  float decay = 0;        ///< the share of each weight that weight decay takes
  float unscale = 1;      ///< 1 / the loss scale
  float clip = 1;

  constexpr bool is_adam() const { return kind == Optimizer::kAdam || kind == Optimizer::kAdamw; }

  constexpr Formula formula() const {
    if (!is_plain) return Formula::kGeneral;
    if (is_adam()) return Formula::kAdam;
    if (kind == Optimizer::kAdagrad) return Formula::kAdagrad;
    return kind == Optimizer::kSgd && momentum == 0 ? Formula::kSgd : Formula::kGeneral;
  }

  /// `squares` is the row's Measure::squared_norm.
  constexpr float row_moment_after(float row_moment, float squares, Index width) const {
    return skips ? row_moment : row_moment + squares * clip * clip / static_cast<float>(width);
  }

  /// Row-wise Adagrad is SGD at a rate of the row's own. `row_moment` includes this step.
  constexpr OptimizerParams for_row(float row_moment) const {
    OptimizerParams rule = *this;
    rule.kind = Optimizer::kSgd;
    rule.step_size = step_size / (std::sqrt(row_moment) + epsilon);
    return rule;
  }
};

/// Entry i of the history from which idle rows catch up (docs/internals.md derives it). The
/// drifts concern a row last written at step i; the decays concern a gap of i steps.
struct StepRecord {
  float drift = 0;         ///< the sum over later steps j of how far a first moment of 1 moves it
  float scaled_drift = 0;  ///< for Adam, the same with each term divided by sqrt(beta2)^j
  float first_decay = 1;   ///< beta1^i
  float second_decay = 1;  ///< beta2^i
  double log_kept = 0;     ///< StepCounters::log_kept after step i
};

/// What the steps that a row has missed do to it.
struct Gap {
  float drift = 0;
  float root_decay = 0;  ///< the decay of sqrt(v), averaged over the steps that moved the row
  float epsilon = 1;
  float growth = 0;  ///< of the weight, relatively, by weight decay: 0 or less
  float first_decay = 1;
  float second_decay = 1;
};

/// The last step of a row whose weights already hold all that they drift before their next read.
/// Its moments have yet to decay.
constexpr std::int32_t settled(std::int32_t last_step) { return -last_step; }

/// What the steps so far have left behind, whatever the device.
struct StepCounters {
  // Both count from restart_history(), which adds what it takes from them to the dropped ones.
  std::int32_t steps_done = 0;
  std::int32_t batches_done = 0;  ///< with those whose step was skipped
  double beta1_power = 1;
  double beta2_power = 1;
  double momentum_product = 1;  ///< Nadam's
  double momentum_power = 1;    ///< Nadam's 0.96^all_steps()
  double log_kept = 0;          ///< the log of the share of a weight that weight decay has left
  float loss_scale = 1;
  std::int32_t finite_steps = 0;  ///< in a row, at this loss scale
  std::int64_t dropped_steps = 0;
  std::int64_t dropped_batches = 0;
  double first_decay = 1;   ///< beta1^steps_done, where beta1_power is over all steps
  double second_decay = 1;  ///< beta2^steps_done

  constexpr std::int64_t all_steps() const { return dropped_steps + steps_done; }
  constexpr std::int64_t all_batches() const { return dropped_batches + batches_done; }
};

/// The sums from which a step is judged, over some of the parameters.
struct Measure {
  float squared_norm = 0;  ///< of whole_gradient()
  float penalty = 0;
};

/// What the optimizer and dropout carry from step to step. It lives in back-end memory, so that a
/// recorded step replays with no new arguments and the host never has to wait.
struct StepState : StepCounters {
  std::uint64_t seed = 0;
  std::uint64_t rounding_key = 0;  ///< the seed's Stream::kRounding

  // The moments' decays: for SGD and RMSprop, momentum and rho.
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  double weight_decay = 0;
  float clip_norm = 0;
  bool scales_loss = false;
  OptimizerParams rule{};  ///< for the step under way

  /// The learning rates of the pass's steps, the first of which follows `first_step` others.
  const double* rates = nullptr;
  std::int32_t first_step = 0;
  std::int32_t rate_count = 0;

  double penalty_sum = 0;  ///< over the pass's steps, each times its real rows

  StepRecord* history = nullptr;  ///< Null where no table has idle rows.
  std::int32_t window = 0;        ///< Older drifts no longer change in float32.

  /// Decides how a bf16 row is rounded when this step writes it, and when it later catches up.
  constexpr std::uint32_t row_noise(std::int32_t step, Index feature) const {
    const auto place = static_cast<std::uint64_t>(dropped_steps + step) << 32;
    return static_cast<std::uint32_t>(scramble(rounding_key + place + feature));
  }

  constexpr bool rows_drift() const { return weight_decay > 0 || window > 0; }

  /// A row that the last step wrote missed none. One that no step has written has no momentum, and
  /// moves only by weight decay.
  constexpr bool has_drifted(std::int32_t last_step) const {
    return last_step != steps_done &&
           (weight_decay > 0 ? last_step >= 0 : last_step > 0 && window > 0);
  }

  /// For any row: what is left of its gap once it is settled.
  constexpr Gap decays_since(std::int32_t last_step) const {
    const StepRecord& length = history[steps_done - (last_step < 0 ? -last_step : last_step)];
    return {.first_decay = length.first_decay, .second_decay = length.second_decay};
  }

  /// Only Adam divides an idle row's movement by its second moment.
  constexpr Gap drift_of(const StepRecord& since) const {
    if (since.scaled_drift == 0) return {.drift = since.drift};
    return {since.drift, since.drift / since.scaled_drift, rule.epsilon};
  }

  /// For a row that has_drifted(): what its weights lack.
  constexpr Gap gap_since(std::int32_t last_step) const {
    Gap gap = drift_of(history[last_step]);
    if (weight_decay > 0) {
      gap.growth = std::expm1(static_cast<float>(log_kept - history[last_step].log_kept));
    }
    return gap;
  }
};

}  // namespace sparsetrain
