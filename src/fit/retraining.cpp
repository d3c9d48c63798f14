#include "fit/retraining.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "engine/step_history.hpp"
#include "kernels/math/scalar.hpp"

namespace sparsetrain {

CaughtUp::CaughtUp(std::shared_ptr<const Checkpoint> checkpoint)
    : checkpoint_(std::move(checkpoint)),
      history_(checkpoint_->optimizer_state()->history),
      state_(checkpoint_->record().training.first_state(Precision::kFp32)) {
  static_cast<StepCounters&>(state_) = checkpoint_->optimizer_state()->counters;
  state_.history = history_.data();
}

// A settled row, which only an unfinished fit leaves, keeps the drift that it was given in advance.
void CaughtUp::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  const FitRecord& record = checkpoint_->record();
  const TrainConfig& training = record.training;
  const bool weights = tensor.slot == Slot::kValue || tensor.slot == Slot::kRaw;
  if (weights && record.position.is_past_best()) {
    return checkpoint_->best_weights().read(tensor.in(Slot::kValue), first_row, values);
  }
  checkpoint_->read(weights ? tensor.in(Slot::kRaw) : tensor, first_row, values);
  if (!training.has_idle_rows(tensor)) return;

  const auto slot = [&](Slot wanted, bool needed) {
    const Tensor part = tensor.in(wanted);
    std::vector<float> found(std::ssize(values) / tensor.width * part.width);
    if (needed) checkpoint_->read(part, first_row, found);
    return found;
  };
  const std::vector<float> last_steps = slot(Slot::kLastSteps, true);
  const std::vector<float> first =
      slot(Slot::kFirstMoment, weights && training.has_first_moments());
  const std::vector<float> second =
      slot(Slot::kSecondMoment, weights && training.has_second_moments(tensor));
  for (Index row = 0; row < std::ssize(last_steps); ++row) {
    const auto last_step = std::bit_cast<std::int32_t>(last_steps[row]);
    if (weights && !state_.has_drifted(last_step)) continue;
    const Gap gap = weights ? state_.gap_since(last_step) : state_.decays_since(last_step);
    const float decay = tensor.slot == Slot::kFirstMoment ? gap.first_decay : gap.second_decay;
    std::uint32_t noise = state_.row_noise(last_step, first_row + row);
    for (Index i = row * tensor.width; i < (row + 1) * tensor.width; ++i) {
      values[i] =
          weights ? scalar::drifted(gap, values[i], first[i], second[i]) : values[i] * decay;
      if (weights && tensor.is_bf16) values[i] = scalar::rounded_after_drift(values[i], noise);
      noise += scalar::kNoiseStep;
    }
  }
}

std::string optimizer_differences(const TrainConfig& earlier, const TrainConfig& now) {
  const auto meaning_of_moments = [](const TrainConfig& training) {
    const OptimizerOptions& optimizer = training.optimizer;
    const OptimizerTraits& traits = traits_of(optimizer.kind);
    Settings settings{{"--optimizer", std::string(traits.name)}};
    if (traits.first_moment == OptimizerTraits::kMomentum)
      settings["--momentum"] = fmt::to_string(optimizer.momentum);
    if (traits.first_moment == OptimizerTraits::kBetas)
      settings["--beta1"] = fmt::to_string(optimizer.beta1);
    if (traits.second_moment == OptimizerTraits::kBetas)
      settings["--beta2"] = fmt::to_string(optimizer.beta2);
    if (traits.second_moment == OptimizerTraits::kRho)
      settings["--rho"] = fmt::to_string(optimizer.rho);
    return settings;
  };
  return differences(meaning_of_moments(earlier), meaning_of_moments(now));
}

CarriedOver::CarriedOver(const WeightSource& tensors, const Checkpoint& checkpoint,
                         const TrainConfig& training, Precision precision)
    : tensors_(tensors) {
  StepState state = training.first_state(precision);
  const float first_scale = state.loss_scale;
  static_cast<StepCounters&>(state) = checkpoint.optimizer_state()->counters;
  if (!state.scales_loss || state.loss_scale == 1) {
    state.loss_scale = first_scale;
    state.finite_steps = 0;
  }
  optimizer_.history = restart_history(state);
  optimizer_.counters = state;
}

void CarriedOver::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  if (tensor.slot != Slot::kLastSteps) return tensors_.read(tensor, first_row, values);
  std::fill(values.begin(), values.end(), std::bit_cast<float>(optimizer_.counters.steps_done));
}

}  // namespace sparsetrain
