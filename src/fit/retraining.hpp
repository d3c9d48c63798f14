#pragma once

#include <memory>
#include <string>

#include "fit/checkpoint.hpp"

// Another fit, on other data, that goes on from a checkpoint's weights and optimizer.

namespace sparsetrain {

/// The weights that a checkpoint's fit would keep and its optimizer's latest moments, with no row
/// left idle.
class CaughtUp final : public WeightSource {
 public:
  explicit CaughtUp(std::shared_ptr<const Checkpoint> checkpoint);

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;

 private:
  std::shared_ptr<const Checkpoint> checkpoint_;
  std::vector<StepRecord> history_;
  StepState state_;
};

/// Such as "--optimizer sgd (now adam)", where `now` can make no use of the moments of `earlier`.
/// Otherwise empty.
std::string optimizer_differences(const TrainConfig& earlier, const TrainConfig& now);

/// Caught-up tensors that outlive it, with the optimizer's state that goes with them.
class CarriedOver final : public WeightSource {
 public:
  CarriedOver(const WeightSource& tensors, const Checkpoint& checkpoint,
              const TrainConfig& training, Precision precision);

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;
  const OptimizerState* optimizer_state() const override { return &optimizer_; }

 private:
  const WeightSource& tensors_;
  OptimizerState optimizer_;
};

}  // namespace sparsetrain
