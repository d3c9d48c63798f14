#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backend/device.hpp"
#include "engine/device_weights.hpp"

namespace sparsetrain {

/// A copy of the weights that this process holds, such as those of the best epoch so far. It lies
/// on the devices where they have room, since downloading a wide table can take longer than an
/// epoch. Otherwise it lies on the host.
class KeptWeights {
 public:
  /// The devices outlive it. `share` is the process's rows of the table.
  KeptWeights(std::span<const Device> devices, Network network, Placement placement,
              Ownership share);

  /// From the replicas on those devices.
  void copy_from(std::vector<const ReplicaMemory*> replicas);

  /// From anywhere else.
  void copy_from(const WeightSource& source);

  const WeightSource& weights() const;

  /// A copy that can outlive the devices. It leaves this one empty.
  std::unique_ptr<WeightSource> release();

 private:
  Network network_;
  Ownership share_;
  std::vector<std::unique_ptr<ReplicaMemory>> copies_;  ///< one, or one for each shard
  std::optional<DeviceWeights> on_devices_;
  std::unique_ptr<StoredWeights> on_host_;
};

}  // namespace sparsetrain
