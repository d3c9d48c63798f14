#pragma once

#include <optional>
#include <vector>

#include "backend/device_buffer.hpp"
#include "engine/replica_memory.hpp"

namespace sparsetrain {

/// Copies, within one replica's device, what some training passes are about to change, so that
/// they can be undone. Where rows lie idle it copies only those that the passes touch, so it costs
/// what the steps cost. Its memory serves again after each start().
class UndoLog {
 public:
  /// The back end and the memory outlive it.
  UndoLog(Backend& backend, const ReplicaMemory& memory, const Network& network,
          const TrainConfig& training);

  /// Makes the present state the one to return to.
  void start();
  void before_pass(const Batches& batches);

  /// A tensor whose changed numbers have overflowed, or are bound to in their next step.
  std::optional<Tensor> find_overflow() const;
  void roll_back();

 private:
  /// The first layer's rows, or the outputs under sampled softmax.
  struct IdleRows {
    std::vector<Tensor> tensors{};
    std::vector<bool> is_copied{};
    std::vector<std::int32_t> copied{};
  };

  struct Copy {
    ChosenRows original;
    ChosenRows backup;
  };

  void note(IdleRows& rows, std::int32_t slot);
  void copy_from(const IdleRows& rows, std::size_t first);
  void copy(const ChosenRows& original);
  template <class T>
  T* take(Index count);
  std::span<std::byte> open_records();
  StepRecord* first_open_record(const StepState& state) const;

  Backend& backend_;
  const ReplicaMemory& memory_;
  TrainConfig training_;
  std::vector<Tensor> whole_tensors_;
  IdleRows inputs_;
  IdleRows outputs_;

  StepCounters counters_;
  std::vector<StepRecord> open_records_;  ///< the history's last, whose drifts steps still add to
  std::vector<std::pair<Tensor, ChosenRows>> changed_;
  std::vector<Copy> copies_;
  std::vector<DeviceBuffer> buffers_;
  std::size_t buffers_taken_ = 0;
};

}  // namespace sparsetrain
