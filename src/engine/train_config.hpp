#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/math/objective.hpp"
#include "kernels/math/step_state.hpp"
#include "model/network.hpp"
#include "sparsetrain/options.hpp"

namespace sparsetrain {

inline constexpr Index kFewestWideOutputs = 4096;

/// Whether the last layer is trained as a WideLayer.
bool has_wide_outputs(const Network& network);

/// How replicas train, fixed before the first step.
struct TrainConfig {
  /// Its first_layer is settled before replicas are made. Its schedule is the fit loop's concern.
  OptimizerOptions optimizer{};
  std::uint64_t seed = 0;
  ObjectiveOptions objective{};  ///< The loss and its delta are the network's.
  bool keeps_gradients = false;  ///< with the logits, so that they can be read after a step

  bool has_idle_rows() const { return optimizer.first_layer == FirstLayer::kTouched; }
  bool samples_outputs() const { return objective.sampled_softmax > 0; }
  bool keeps_history() const { return has_idle_rows() || samples_outputs(); }
  bool has_penalty() const { return objective.l1 > 0 || objective.l2 > 0; }
  bool penalizes_touched_rows() const {
    return has_penalty() && objective.penalize == Penalize::kTouched;
  }

  /// Whether idle rows take their penalty when they are touched. Where no row idles, each takes its
  /// own in every step.
  bool scales_penalty() const {
    return has_penalty() && objective.penalize == Penalize::kScaled && has_idle_rows();
  }

  /// A scaled penalty is left out of the loss, since to sum it would take a second pass over the
  /// rows.
  bool loss_has_penalty() const { return has_penalty() && objective.penalize != Penalize::kScaled; }

  Penalty penalty() const {
    return {static_cast<float>(objective.l1), static_cast<float>(objective.l2.value_or(0))};
  }

  bool has_first_moments() const;
  bool has_second_moments() const {
    return traits_of(optimizer.kind).second_moment != OptimizerTraits::kNoMoment;
  }
  bool has_second_moments(const Tensor& tensor) const {
    return has_second_moments() && !has_row_moments(tensor);
  }
  bool has_row_moments(const Tensor& tensor) const {
    return tensor.is_table() && optimizer.kind == Optimizer::kRowwiseAdagrad;
  }

  /// Whether all gradients must be measured before any is applied.
  bool measures(Precision precision) const {
    return loss_has_penalty() || optimizer.clip_norm > 0 || precision == Precision::kFp16;
  }

  bool has_idle_rows(const Tensor& tensor) const {
    return tensor.is_table() ? has_idle_rows() : tensor.transposed && samples_outputs();
  }

  /// The slots of all tensors from which, with an OptimizerState, training goes on bit for bit.
  std::vector<Tensor> state_tensors(const Network& network) const;

  /// The state before the first step, with no history or rates yet.
  StepState first_state(Precision precision) const;

  /// Why idle rows cannot catch up to within 1e-5, relatively, of the steps that they missed. Empty
  /// if they can.
  std::string why_rows_cannot_idle() const;

  /// Throws an InputError for values, or a network, that it cannot work with.
  void validate(const Network& network) const;
};

}  // namespace sparsetrain
