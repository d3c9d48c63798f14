#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/math/scalar.hpp"
#include "kernels/math/step_state.hpp"

// The bookkeeping between steps.

namespace sparsetrain {

inline constexpr double kNadamDecay = 0.96;

/// Nadam's momentum for the step that is `ahead` of those done, by 1 or 2.
SPARSETRAIN_MATH double nadam_momentum(const StepState& state, int ahead) {
  const double half_power = kNadamDecay * (ahead == 1 ? 1 : kNadamDecay) / 2;
  return std::fma(-state.momentum_power * half_power, state.beta1, state.beta1);
}

/// The host opens a pass's first step and a GPU the others, so neither may choose whether to fuse.
SPARSETRAIN_MATH double one_less_product(double a, double b) { return std::fma(-a, b, 1.0); }

/// Works out the rule for the step to come. Past the pass's last step, its rate is a stand-in.
SPARSETRAIN_MATH void open_step(StepState& state) {
  const std::int32_t index = state.steps_done - state.first_step;
  const double rate = state.rates[index < state.rate_count ? index : state.rate_count - 1];
  const double correction = std::sqrt(one_less_product(state.beta2_power, state.beta2));
  OptimizerParams& rule = state.rule;
  double step_size = rate;
  if (rule.is_adam()) {
    step_size = rate * correction / one_less_product(state.beta1_power, state.beta1);
  }
  if (rule.kind == Optimizer::kNadam) {
    const double now = nadam_momentum(state, 1);
    const double next = nadam_momentum(state, 2);
    const double product = state.momentum_product * now;
    step_size = rate * correction * (1 - now) / one_less_product(state.momentum_product, now);
    rule.momentum = static_cast<float>(rate * correction * next / one_less_product(product, next));
    rule.epsilon = static_cast<float>(state.epsilon * correction);
  }
  rule.step_size = static_cast<float>(step_size);
  rule.decay = static_cast<float>(rate * state.weight_decay);
  rule.unscale = 1 / state.loss_scale;
}

/// Settles whether and how far the step under way follows its gradient, from all its measures.
SPARSETRAIN_MATH void clip_and_check_step(StepState& state, const Measure* measures, int count,
                                          Index real_rows) {
  double squared_norm = 0;
  for (int i = 0; i < count; ++i) {
    squared_norm += measures[i].squared_norm;
    state.penalty_sum += measures[i].penalty * static_cast<double>(real_rows);
  }
  const auto norm = static_cast<float>(std::sqrt(squared_norm));
  state.rule.skips = state.scales_loss && !(norm < INFINITY);
  state.rule.clip = state.clip_norm > 0 && norm > state.clip_norm ? state.clip_norm / norm : 1;
}

/// What a row's last step becomes when the step under way writes it. A skipped step still leaves
/// the row caught up.
SPARSETRAIN_MATH std::int32_t written_step(const StepState& state) {
  return state.steps_done + (state.rule.skips ? 0 : 1);
}

SPARSETRAIN_MATH double log_kept_after_step(const StepState& state) {
  return state.weight_decay > 0 ? state.log_kept + std::log1p(-state.rule.decay) : state.log_kept;
}

/// The gaps, 1 up to this, whose drifts the step under way still changes.
SPARSETRAIN_MATH std::int32_t open_gaps(const StepState& state) {
  if (state.rule.skips) return 0;
  return state.steps_done < state.window ? state.steps_done : state.window;
}

/// Adds the step under way to the drifts of a row that has by then been idle for `length`.
SPARSETRAIN_MATH void add_idle_step(const StepState& state, const StepRecord& length,
                                    StepRecord& record) {
  const OptimizerParams& rule = state.rule;
  float movement = length.first_decay;
  if (rule.is_adam()) movement *= rule.step_size;
  if (rule.nesterov) movement *= rule.momentum;
  // A catch-up decays the whole weight, so a movement is recorded as if it had come before that.
  if (state.weight_decay > 0) {
    movement *= std::exp(static_cast<float>(record.log_kept - log_kept_after_step(state)));
  }
  record.drift += movement;
  if (rule.is_adam()) record.scaled_drift += movement / std::sqrt(length.second_decay);
}

/// Adds the step under way to the drifts of the rows that it leaves idle for the `gap`th time.
SPARSETRAIN_MATH void extend_gap(const StepState& state, std::int32_t gap) {
  add_idle_step(state, state.history[gap], state.history[state.steps_done + 1 - gap]);
}

SPARSETRAIN_MATH void count_step(StepState& state) {
  ++state.steps_done;
  state.beta1_power *= state.beta1;
  state.beta2_power *= state.beta2;
  state.first_decay *= state.beta1;
  state.second_decay *= state.beta2;
  state.momentum_product *= nadam_momentum(state, 1);
  state.momentum_power *= kNadamDecay;
  state.log_kept = log_kept_after_step(state);
}

/// The record of the last step that was counted.
SPARSETRAIN_MATH StepRecord new_record(const StepCounters& counters) {
  return {0, 0, static_cast<float>(counters.first_decay), static_cast<float>(counters.second_decay),
          counters.log_kept};
}

/// Whether the drift of steps to come can be known: none will be skipped, and all drift ends.
SPARSETRAIN_MATH bool can_foresee(const StepState& state) {
  return state.window > 0 && state.weight_decay == 0 && !state.scales_loss;
}

/// Sets gaps[k] to what gap_since() will give, bit for bit, for a row that the step under way
/// writes and the next k leave idle.
SPARSETRAIN_MATH void foresee_gaps(StepState state, Gap* gaps, std::int32_t count) {
  StepState from_start{.beta1 = state.beta1, .beta2 = state.beta2};
  StepRecord record;
  for (std::int32_t idle = 0; idle < count; ++idle) {
    gaps[idle] = state.drift_of(record);
    if (idle >= state.window) continue;
    count_step(state);
    open_step(state);
    count_step(from_start);
    add_idle_step(state, new_record(from_start), record);
  }
}

/// Ends the step under way, after extend_gap() for all open gaps.
SPARSETRAIN_MATH void close_step(StepState& state) {
  constexpr std::int32_t kStepsToDouble = 2000;
  constexpr float kLargestScale = 0x1p60F;  // A model with no dense product never overflows.
  ++state.batches_done;
  if (state.rule.skips) {
    state.loss_scale /= 2;
    state.finite_steps = 0;
  } else {
    count_step(state);
    if (state.history != nullptr) state.history[state.steps_done] = new_record(state);
    if (state.scales_loss && ++state.finite_steps == kStepsToDouble) {
      state.loss_scale = scalar::Min(2 * state.loss_scale, kLargestScale);
      state.finite_steps = 0;
    }
  }
  open_step(state);
}

}  // namespace sparsetrain
