#pragma once

#include <vector>

#include "engine/replica_memory.hpp"

namespace sparsetrain {

/// Reads weights that lie on this process's devices: from the first replica or, for a sharded
/// table, from each its own rows. It reads any slot of TrainConfig::state_tensors() that they have.
class DeviceWeights final : public WeightSource {
 public:
  /// `share` is the process's rows of the table.
  DeviceWeights(std::vector<const ReplicaMemory*> replicas, Ownership share)
      : replicas_(std::move(replicas)), share_(share) {}

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override {
    for (const ReplicaMemory* holder : holders_of(tensor)) holder->read(tensor, first_row, values);
  }

  void read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                  std::span<float> values) const override {
    if (!tensor.is_table() || share_.owners == 1) {
      return WeightSource::read_share(tensor, ownership, first_slot, values);
    }
    if (ownership.owners == 1) throw Error("this rank has only its own share of the first layer.");
    replicas_.front()->read_own(tensor, first_slot, values);
  }

  std::span<const ReplicaMemory* const> holders_of(const Tensor& tensor) const {
    const bool spread = tensor.is_table() && replicas_.front()->view().table().is_sharded();
    return std::span(replicas_).first(spread ? replicas_.size() : 1);
  }

 private:
  std::vector<const ReplicaMemory*> replicas_;
  Ownership share_;
};

}  // namespace sparsetrain
