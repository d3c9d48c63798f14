#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/device.hpp"
#include "distributed/process_group.hpp"
#include "engine/kept_weights.hpp"
#include "engine/replica.hpp"
#include "engine/undo_log.hpp"

namespace sparsetrain {

/// Called with the number of batches that have been queued. Returns whether to go on.
using BatchCallback = std::function<bool(Index)>;

/// Asked between batches. Returns whether to stop.
using Interrupt = std::function<bool()>;

/// Thrown on all processes when an Interrupt has cut scoring short. The engine is unharmed.
struct Interrupted {};

/// A network mirrored on any number of devices, which behaves as one on a single device does.
/// When a replica throws, all stop and the call throws that cause. Later calls throw too.
///
/// In a process group, each process has one of the devices, and all make the same calls. Tallies
/// and penalties are those of the whole process group; queries see the rows of this process alone.
class DataParallelEngine final : public WeightSource {
 public:
  /// Of a shard. With fewer, reading a wide layer's weights would not be worth it.
  static constexpr Index kFewestScoredRows = 48;

  /// With no `training` it only evaluates and predicts.
  DataParallelEngine(std::vector<Device> devices, Network network,
                     const std::optional<TrainConfig>& training, const WeightSource& start,
                     Placement placement = Placement::kMirrored,
                     Precision precision = Precision::kFp32, ProcessGroup* group = nullptr);

  const Network& network() const { return network_; }
  ProcessGroup* group() const { return group_; }

  /// One step for each batch. Its loss includes the penalties. With no `rates`, each step has the
  /// optimizer's own. `after_batch` runs on the calling thread; once it returns false, the pass
  /// ends within a few batches, and LossStats::rows tells where. Some rows' weights may then hold
  /// the drift of the batches that were to follow, with no effect on the result if those do follow.
  LossStats train(const Batches& batches, const BatchCallback& after_batch = nullptr,
                  const LearningRates& rates = nullptr);

  /// The loss has the training's smoothing and offset, and no penalty. `query` concerns logits.
  LossStats evaluate(const Examples& examples, std::span<const std::int32_t> rows,
                     const std::optional<Query>& query = {}, const Interrupt& interrupt = nullptr);

  /// `query` concerns predictions or, for Purpose::kLogits, logits.
  void predict(const Examples& examples, std::span<const std::int32_t> rows, const Query& query,
               Purpose purpose = Purpose::kPredict);

  /// Where TrainConfig::scales_penalty(), sets what each feature's is multiplied by. They start at
  /// 0.
  void set_penalty_scales(std::span<const float> scales);

  /// The part of the loss that is the penalty on those weights that every step penalises.
  double penalty() const;

  // These read any slot of TrainConfig::state_tensors() too, and of the table only the share().
  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;
  void read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                  std::span<float> values) const override;

  /// The rows of the first layer's table that this process holds.
  Ownership share() const;

  OptimizerState read_optimizer_state() const;
  StepCounters counters() const;  ///< those of that state, without copying its history

  /// Keeps the optimizer's history short, and changes results by rounding alone. Call it only
  /// after a pass that ran to its end.
  void trim_history();

  /// From here until stop_undo_log(), roll_back() can return to the present state, bit for bit.
  /// Meanwhile the history is not trimmed.
  void start_undo_log();
  void stop_undo_log() { logs_changes_ = false; }
  void roll_back();

  /// As UndoLog::find_overflow(), over all replicas of this process.
  std::optional<Tensor> find_overflow() const;

  /// False once a replica has thrown.
  bool is_sound() const { return !failed_; }

  /// Whether any of the job's processes passes true. All call it at the same point between passes.
  bool in_any_process(bool here) const { return sparsetrain::in_any_process(group_, here); }

  /// Leaves the same bits in all of them.
  template <class T>
  void all_reduce(std::span<T> values) const {
    sparsetrain::all_reduce(group_, values);
  }

  /// Sets aside a copy of the present weights or of others, in place of any earlier one.
  void keep_weights();
  void keep_weights(const WeightSource& source);

  /// That copy, or null.
  const WeightSource* kept_weights() const { return kept_ ? &kept_->weights() : nullptr; }

  /// Moves it to the host, where it can outlive the engine.
  std::unique_ptr<WeightSource> release_kept_weights();
  void drop_kept_weights() { kept_.reset(); }

  /// Ends the engine, and gives back its devices, which stay connected.
  std::vector<Device> release_devices() &&;

  const Replica& replica(int rank) const { return *replicas_[rank]; }

  /// The bytes that one replica has exchanged so far.
  Index bytes_exchanged() const { return devices_.front().collective->bytes(); }

 private:
  int size() const { return static_cast<int>(devices_.size()); }
  Batches scoring_batches(const Examples& examples, std::span<const std::int32_t> rows) const;
  std::vector<const ReplicaMemory*> memories() const;
  KeptWeights& kept();
  void require_sound() const;
  void on_each_rank(const std::function<void(int)>& work);
  using Work = std::function<LossStats(int rank, const Pass&, const Replica::GoOn&)>;
  LossStats run(const Batches& batches, Purpose purpose, const BatchCallback& after_batch,
                const Work& work);

  std::vector<Device> devices_;
  Network network_;
  std::optional<TrainConfig> training_;
  Placement placement_;
  ProcessGroup* group_;
  std::vector<std::unique_ptr<Replica>> replicas_;
  std::unique_ptr<KeptWeights> kept_;
  std::vector<UndoLog> undo_logs_;  ///< for each replica, once one has been started
  bool logs_changes_ = false;
  ScoringLimits scoring_limits_{};  ///< the least of any device, in any process
  bool failed_ = false;
};

}  // namespace sparsetrain
