#include "engine/train_config.hpp"

#include <cmath>

#include "base/errors.hpp"
#include "sparsetrain/names.hpp"
#include "sparsetrain/option_table.hpp"

namespace sparsetrain {
namespace {

bool averages_gradients(Optimizer kind) {
  return traits_of(kind).first_moment == OptimizerTraits::kBetas;
}

double first_moment_decay(const OptimizerOptions& optimizer) {
  return averages_gradients(optimizer.kind) ? optimizer.beta1 : optimizer.momentum;
}

double second_moment_decay(const OptimizerOptions& optimizer) {
  const OptimizerTraits::Decay decay = traits_of(optimizer.kind).second_moment;
  return decay == OptimizerTraits::kBetas ? optimizer.beta2
         : decay == OptimizerTraits::kRho ? optimizer.rho
                                          : 1;
}

/// At most, the ratio of each term of an idle row's recorded drift to the one before.
double drift_ratio(const OptimizerOptions& optimizer) {
  const double ratio =
      first_moment_decay(optimizer) / (1 - optimizer.learning_rate() * optimizer.decay());
  return ratio > 0 && averages_gradients(optimizer.kind) ? ratio / std::sqrt(optimizer.beta2)
                                                         : ratio;
}

// Adam's idle step j divides by sqrt(v) / x + epsilon, where x = beta2^(-j/2). The closed form uses
// the mean of x under the weights beta1^j, which errs by at most a quarter of x's relative
// variance.
bool is_mean_root_accurate(double beta1, double beta2) {
  if (beta1 == 0) return true;
  if (beta1 >= beta2) return false;
  const auto series = [](double ratio) { return ratio / (1 - ratio); };
  const double mean = series(beta1 / std::sqrt(beta2)) / series(beta1);
  const double mean_square = series(beta1 / beta2) / series(beta1);
  return (mean_square / (mean * mean) - 1) / 4 <= 1e-5;
}

void validate_optimizer(const OptimizerOptions& optimizer) {
  if (optimizer.learning_rate() * optimizer.decay() > 0.5) {
    refuse("--weight-decay {} at --lr {} would take over half of each weight in a step. Lower one.",
           optimizer.decay(), optimizer.learning_rate());
  }
  const Optimizer kind = optimizer.kind;
  if (optimizer.momentum > 0 && traits_of(kind).first_moment != OptimizerTraits::kMomentum) {
    refuse("--momentum is for --optimizer sgd or rmsprop, not {}. Leave it out.",
           name_of(kind, kOptimizerNames));
  }
  if (optimizer.nesterov && (kind != Optimizer::kSgd || optimizer.momentum == 0)) {
    refuse("--nesterov needs --optimizer sgd and a --momentum. Give them, or leave it out.");
  }
}

void validate_objective(const ObjectiveOptions& objective, const Network& network) {
  if (objective.label_smoothing > 0 && network.task == Task::kRegression) {
    refuse("--label-smoothing is for classes and labels, not a regression. Leave it out.");
  }
  if (objective.negative_rate < 1 && network.task != Task::kBinary) {
    refuse("--negative-rate is for a binary task, not a {} one. Leave it out.",
           name_of(network.task, kTaskNames));
  }
  if (network.tied && (objective.sampled_softmax > 0 || objective.label_smoothing > 0)) {
    refuse("--tied draws its own --negatives, and does not go with {}. Leave one out.",
           objective.sampled_softmax > 0 ? "--sampled-softmax" : "--label-smoothing");
  }
  if (network.tied && objective.penalize == Penalize::kScaled)
    refuse("--tied does not go with --penalize scaled. Use --weight-decay.");
  if (objective.sampled_softmax == 0) return;
  if (!Objective{network.loss}.is_softmax()) {
    refuse(
        "--sampled-softmax does not go with the {} loss. For labels or items, use --loss "
        "multinomial.",
        name_of(network.loss, kLossNames));
  }
  if (objective.label_smoothing > 0) {
    refuse("--label-smoothing trains every output, and --sampled-softmax a few. Leave one out.");
  }
}

}  // namespace

// Threads and replicas each sum deltas for all of its inputs, so those must be few beside its
// outputs.
bool has_wide_outputs(const Network& network) {
  return !network.hidden.empty() && !network.tied && !network.last_layer_transposed &&
         network.outputs() >= std::max(kFewestWideOutputs, 16 * network.hidden.back());
}

bool TrainConfig::has_first_moments() const {
  return averages_gradients(optimizer.kind) || optimizer.momentum > 0;
}

std::vector<Tensor> TrainConfig::state_tensors(const Network& network) const {
  std::vector<Tensor> all;
  for (const Tensor& tensor : network.tensors()) {
    all.push_back(tensor.in(Slot::kRaw));
    if (!tensor.is_trained()) continue;
    if (has_first_moments()) all.push_back(tensor.in(Slot::kFirstMoment));
    if (has_second_moments(tensor)) all.push_back(tensor.in(Slot::kSecondMoment));
    if (has_row_moments(tensor)) all.push_back(tensor.in(Slot::kRowMoment));
    if (has_idle_rows(tensor)) all.push_back(tensor.in(Slot::kLastSteps));
  }
  return all;
}

StepState TrainConfig::first_state(Precision precision) const {
  const OptimizerTraits& traits = traits_of(optimizer.kind);
  const bool sums_squares = traits.second_moment == OptimizerTraits::kNoDecay;
  StepState state;
  state.seed = seed;
  state.rounding_key = stream_key(seed, Stream::kRounding);
  state.beta1 = first_moment_decay(optimizer);
  state.beta2 = second_moment_decay(optimizer);
  state.epsilon = optimizer.epsilon + traits.first_accumulator;
  state.weight_decay = optimizer.decay();
  state.clip_norm = static_cast<float>(optimizer.clip_norm);
  state.scales_loss = precision == Precision::kFp16;
  state.loss_scale = state.scales_loss ? 0x1p15F : 1;
  state.rule = {.kind = optimizer.kind,
                .nesterov = optimizer.nesterov,
                .first_rate = static_cast<float>(1 - state.beta1),
                .second_rate = sums_squares ? 1 : static_cast<float>(1 - state.beta2),
                .momentum = static_cast<float>(optimizer.momentum),
                .epsilon = static_cast<float>(state.epsilon)};
  state.rule.is_plain = state.weight_decay == 0 && objective.l1 == 0 && !measures(precision);
  if (keeps_history() && state.beta1 > 0) {
    constexpr double kNegligible = 1e-9;
    state.window =
        static_cast<std::int32_t>(std::log(kNegligible) / std::log(drift_ratio(optimizer))) + 1;
  }
  return state;
}

std::string TrainConfig::why_rows_cannot_idle() const {
  constexpr double kLongestDrift = 0.9995;  // Beyond it the history's window costs too much.
  if (!traits_of(optimizer.kind).rows_can_idle) {
    return fmt::format("{}'s steps on an idle row have no closed form (adam's have)",
                       traits_of(optimizer.kind).name);
  }
  if (loss_has_penalty() && !penalizes_touched_rows()) {
    return "a penalty moves every row in every step (--penalize scaled and --weight-decay do not)";
  }
  if (!averages_gradients(optimizer.kind)) {
    return drift_ratio(optimizer) > kLongestDrift ? "idle rows drift too long at this --momentum"
                                                  : "";
  }
  const double kept = 1 - optimizer.learning_rate() * optimizer.decay();
  if (drift_ratio(optimizer) > kLongestDrift ||
      !is_mean_root_accurate(optimizer.beta1, optimizer.beta2)) {
    return fmt::format("idle rows cannot catch up accurately with --beta1 {} and --beta2 {}{}",
                       optimizer.beta1, optimizer.beta2,
                       kept < optimizer.beta1 ? " at this --weight-decay" : "");
  }
  return "";
}

void TrainConfig::validate(const Network& network) const {
  check_options({{.optimizer = optimizer, .objective = objective}});
  validate_optimizer(optimizer);
  validate_objective(objective, network);
  if (penalizes_touched_rows() && optimizer.first_layer == FirstLayer::kDense) {
    refuse("--penalize touched does not go with --first-layer dense. Leave one out.");
  }
  const char* needs_idle_rows = samples_outputs()          ? "--sampled-softmax"
                                : penalizes_touched_rows() ? "--penalize touched"
                                : has_idle_rows()          ? "--first-layer touched"
                                                           : nullptr;
  if (const std::string why = why_rows_cannot_idle(); needs_idle_rows != nullptr && !why.empty()) {
    refuse("{0} leaves rows idle, but {1}. Change that, or leave {0} out.", needs_idle_rows, why);
  }
}

}  // namespace sparsetrain
