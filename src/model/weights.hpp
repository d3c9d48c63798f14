#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/array.hpp"
#include "kernels/math/row_table.hpp"
#include "kernels/math/step_state.hpp"
#include "model/network.hpp"

namespace sparsetrain {

/// What an optimizer keeps beside its tensors.
struct OptimizerState {
  StepCounters counters;
  std::vector<StepRecord> history;  ///< [steps_done + 1] where rows lie idle, and otherwise empty
};

/// Somewhere that weights can be read from: a generator, a file, a copy, running replicas. They
/// move between these a block of rows at a time, so that no move needs a second whole table.
/// Any but running replicas may be read by several threads at once.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  /// Fills `values` with whole rows of `tensor`, from `first_row` on.
  virtual void read(const Tensor& tensor, Index first_row, std::span<float> values) const = 0;

  /// The same for one owner's rows, side by side from its `first_slot` on.
  virtual void read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                          std::span<float> values) const;

  /// If not null, replicas that train go on from it, and read TrainConfig::state_tensors() from
  /// this source in place of values.
  virtual const OptimizerState* optimizer_state() const { return nullptr; }
};

using BlockVisitor =
    std::function<void(const Tensor& tensor, Index first_row, std::span<const float> values)>;

/// Reads all of these tensors, in order: of the first layer's table, the rows of `share` by slot.
void for_each_block(const std::vector<Tensor>& tensors, const WeightSource& source,
                    const BlockVisitor& visit, Ownership share = {});

inline Range slots_among(Ownership ownership, Range rows) {
  return {ownership.slots_below(rows.begin), ownership.slots_below(rows.end)};
}

/// Copies an owner's `slots`, which lie side by side in `share`, to their places among the `rows`
/// that start at `first_row`.
void place_rows(Ownership ownership, Range slots, std::span<const float> share, Index first_row,
                std::span<float> rows);

/// Random weights, each a function of (seed, layer, input, unit) alone. Vectors start as in Keras,
/// but for the last layer's bias if one is given. Initializer::kAuto must be told that layer.
class InitialWeights final : public WeightSource {
 public:
  struct OutputBias {
    int layer = -1;
    std::vector<float> values{};
  };

  explicit InitialWeights(std::uint64_t seed, Initializer initializer = Initializer::kHeNormal)
      : seed_(seed), initializer_(initializer) {}

  void set_output_bias(OutputBias bias) { output_bias_ = std::move(bias); }

  /// Under Initializer::kAuto, the other features' weights are 0. Empty stands for all.
  void set_trained_features(std::vector<bool> features) { trained_features_ = std::move(features); }

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;
  void read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                  std::span<float> values) const override;

 private:
  std::uint64_t seed_;
  Initializer initializer_;
  OutputBias output_bias_;
  std::vector<bool> trained_features_;
};

/// A copy in host memory. Of the first layer's table it has, and gives, only the rows of `share`.
class StoredWeights final : public WeightSource {
 public:
  StoredWeights(Network network, const WeightSource& source, Ownership share = {});

  void copy_from(const WeightSource& source);
  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;
  void read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                  std::span<float> values) const override;

 private:
  Network network_;
  Ownership share_;
  std::vector<Array<float>> tensors_;
  Array<Bf16> bf16_table_;  ///< in place of the first of those
};

}  // namespace sparsetrain
