#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/module.hpp"
#include "engine/data_parallel_engine.hpp"
#include "hardware/engine_plan.hpp"
#include "sparsetrain/devices.hpp"

namespace sparsetrain {

/// Null for one process.
ProcessGroup* process_group_of(const HardwareOptions& options);

/// The one place that picks a back end.
class Hardware {
 public:
  /// Throws an InputError where the options ask for what is not there. The first `skipped_gpus`
  /// usable GPUs are passed over. With several ranks, all call it and the members that follow.
  explicit Hardware(const HardwareOptions& options, int skipped_gpus = 0);

  const std::string& description() const { return description_; }

  /// Why it has given up its GPU for the CPU, if it has.
  const std::vector<std::string>& warnings() const { return warnings_; }

  bool has_gpus() const { return !gpus_.empty(); }
  int gpus_in_job() const;
  Precision precision() const { return precision_; }
  ProcessGroup* group() const { return group_; }

  /// What the options ask for or, if they leave it open, what pays.
  Placement placement(bool sharding_pays) const;

  /// Starts an engine on devices that have passed check_devices(), and have the memory. A GPU that
  /// the options did not insist on is given up for the CPU if it fails there. Too little memory is
  /// an InputError, with figures. `adapt` may change the devices before the engine takes them.
  std::unique_ptr<DataParallelEngine> start_engine(
      const EnginePlan& plan, const WeightSource& weights,
      const std::function<void(std::vector<Device>&)>& adapt = {});

  /// What the plan asks of the host.
  double host_bytes(const EnginePlan& plan) const;

  /// Unchecked.
  std::vector<Device> make_devices() const;

 private:
  // Choosing: hardware.cpp
  void choose_alone(const HardwareOptions& options, int skipped_gpus);
  void choose_as_rank(const HardwareOptions& options, ProcessGroup& group);
  void choose_gpus(const HardwareOptions& options, int skipped_gpus);
  void claim_gpu(const HardwareOptions& options, ProcessGroup& group);
  void choose_threads(int wanted, int cores);
  void describe(const std::string& ending);
  int ranks_alike(const std::string& text) const;
  const cuda::Module& cuda_module() const;
  Shard first_shard() const { return {0, group_ == nullptr ? replicas_ : group_->size()}; }

  // Starting: hardware_start.cpp
  void try_gpus(const std::function<void()>& work);
  double replica_bytes(const EnginePlan& plan) const;
  void require_host_memory(const EnginePlan& plan) const;
  void require_gpu_memory(const EnginePlan& plan, std::span<const Device> devices) const;

  std::vector<Gpu> gpus_;
  HardwareOptions::Cuda cuda_;
  std::optional<bool> shard_first_layer_;
  Precision precision_;
  std::optional<Ranks> ranks_;  ///< Keeps the process group alive.
  ProcessGroup* group_;
  int replicas_ = 1;  ///< in this process
  int threads_ = 1;
  bool may_fall_back_;
  std::string description_;
  std::vector<std::string> warnings_;
};

}  // namespace sparsetrain
