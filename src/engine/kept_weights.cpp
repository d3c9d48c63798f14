#include "engine/kept_weights.hpp"

namespace sparsetrain {

KeptWeights::KeptWeights(std::span<const Device> devices, Network network, Placement placement,
                         Ownership share)
    : network_(std::move(network)), share_(share) {
  if (placement == Placement::kMirrored) devices = devices.first(1);
  const auto shard_of = [](const Device& device) {
    return Shard{device.collective->rank(), device.collective->size()};
  };
  // Later passes may need a little more than the earlier ones did.
  const auto has_room = [&](const Device& device) {
    return ReplicaMemory::bytes_needed(network_, std::nullopt, shard_of(device), placement,
                                       Precision::kFp32, {}, true) <
           0.75 * static_cast<double>(device.backend->spare_bytes());
  };
  if (!std::ranges::all_of(devices, has_room)) return;
  std::vector<const ReplicaMemory*> views;
  for (const Device& device : devices) {
    copies_.push_back(std::make_unique<ReplicaMemory>(*device.backend, network_, std::nullopt,
                                                      shard_of(device), placement));
    views.push_back(copies_.back().get());
  }
  on_devices_.emplace(std::move(views), share);
}

void KeptWeights::copy_from(std::vector<const ReplicaMemory*> replicas) {
  if (!on_devices_) return copy_from(DeviceWeights(std::move(replicas), share_));
  for (std::size_t rank = 0; rank < copies_.size(); ++rank)
    copies_[rank]->copy_from(*replicas[rank]);
}

void KeptWeights::copy_from(const WeightSource& source) {
  if (on_devices_) {
    for (const std::unique_ptr<ReplicaMemory>& copy : copies_) copy->write_from(source, 1);
  } else if (on_host_) {
    on_host_->copy_from(source);
  } else {
    on_host_ = std::make_unique<StoredWeights>(network_, source, share_);
  }
}

const WeightSource& KeptWeights::weights() const {
  if (on_devices_) return *on_devices_;
  return *on_host_;
}

std::unique_ptr<WeightSource> KeptWeights::release() {
  if (on_devices_) return std::make_unique<StoredWeights>(network_, *on_devices_, share_);
  return std::move(on_host_);
}

}  // namespace sparsetrain
