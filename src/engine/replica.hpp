#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "backend/device.hpp"
#include "engine/replica_memory.hpp"
#include "model/weights.hpp"

namespace sparsetrain {

/// One copy of the network on one device. All replicas make the same calls, each on its own thread.
class Replica final : public WeightSource {
 public:
  /// Called with the number of batches that have been queued. Returns whether to queue another.
  using GoOn = std::function<bool(Index)>;

  Replica(Device& device, const Network& network, const std::optional<TrainConfig>& training,
          Placement placement = Placement::kMirrored, Precision precision = Precision::kFp32);

  /// Replica 0 reads the starting weights and sends them on. Each reads its own rows of a sharded
  /// table, and all of an optimizer's state.
  void start_from(const WeightSource& source, int threads);

  // These two return the tally of this replica's shards.
  LossStats train(const Pass& pass, const GoOn& go_on = nullptr,
                  const LearningRates& rates = nullptr);
  LossStats score(const Pass& pass, const GoOn& go_on = nullptr);

  void set_penalty_scales(std::span<const float> scales) { memory_.set_penalty_scales(scales); }
  void restart_history() { memory_.restart_history(); }

  /// Of a sharded table, it fills its own rows alone.
  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;

  Shard shard() const { return {collective_.rank(), collective_.size()}; }
  const ReplicaMemory& memory() const { return memory_; }

 private:
  /// Steps that each row takes alone, and then the exchange of a layer's batch statistics or the
  /// WideLayer, if either.
  struct Segment {
    std::vector<Op> steps;
    std::optional<Direction> exchange;
    int layer = 0;
    bool trains_wide_layer = false;
  };

  void plan_segments(bool training);
  void run_ops();
  void train_wide_layer();
  void gather_shared_outputs();
  void step_fused();
  void step_exchanging();
  void step_tied();
  void copy_item_vectors();
  void exchange_dense_gradients();
  void update_dense();
  void clip_and_check();
  void begin(const Pass& pass, const LearningRates& rates);
  LossStats run(const Pass& pass, const std::function<void()>& step, const GoOn& go_on);

  Backend& backend_;
  Collective& collective_;
  ReplicaMemory memory_;
  std::vector<Segment> segments_;
};

}  // namespace sparsetrain
