#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.hpp"
#include "backend/device_buffer.hpp"
#include "engine/train_config.hpp"
#include "model/weights.hpp"
#include "sparsetrain/errors.hpp"

namespace sparsetrain {

/// Whether each replica holds the whole of the first layer's table, or its own share of the rows.
enum class Placement { kMirrored, kSharded };

/// The learning rate of the step that follows this many, never above the optimizer's own. Replicas
/// call it at the same time.
using LearningRates = std::function<double(Index steps_done)>;

/// Parameters that one update or one measure serves, as a table of one row.
struct FlatPart {
  RowTable table;
  const float* gradients = nullptr;
};

/// Lays one replica out in a back end's memory, and owns that memory.
///
/// Parameters that every step updates share one flat table, matrices first, and their gradients one
/// buffer of the same layout, so that one exchange and one update serve them all. A tensor that is
/// sharded, or is kept or updated in a way of its own, has its own table, in which a row's weights
/// and moments lie side by side.
class ReplicaMemory {
 public:
  /// With no `training` there is no optimizer state. Weights start at zero. Gradients are stored
  /// unless the replica is alone and can do without.
  ReplicaMemory(Backend& backend, const Network& network,
                const std::optional<TrainConfig>& training, Shard shard,
                Placement placement = Placement::kMirrored, Precision precision = Precision::kFp32);

  /// What the constructor and reserve() allocate, for training on `batches` if at all. It lays a
  /// replica out with no memory behind it.
  static double bytes_needed(const Network& network, const std::optional<TrainConfig>& training,
                             Shard shard, Placement placement, Precision precision,
                             const Batches& batches, bool fuses_dense_updates);

  /// Makes room for the pass's outputs, deltas and steps, and sets dropout and rates for it.
  void reserve(const Pass& pass, const LearningRates& rates = nullptr);

  /// Takes the source's optimizer state too, where it has one and the replica trains.
  void write_from(const WeightSource& source, int threads);

  /// Takes the caught-up weights of another layout of the same replica, within the device.
  void copy_from(const ReplicaMemory& other);

  /// RowTable::penalty on the weights of a tensor without idle rows, as far as it holds them.
  double penalty(const Tensor& tensor) const;

  /// Of a sharded table, it fills the replica's own rows and passes over the others.
  void read(const Tensor& tensor, Index first_row, std::span<float> values) const;

  /// The replica's own rows, side by side.
  void read_own(const Tensor& tensor, Index first_slot, std::span<float> values) const {
    backend_->read_rows(table_of(tensor), view_.state, first_slot, values);
  }

  OptimizerState read_optimizer_state() const;

  /// Catches all idle rows up, and drops the history of their steps. No row may be settled().
  void restart_history();

  /// Any slot but the value is viewed as a table of weights that never drift.
  RowTable table_of(const Tensor& tensor) const;

  /// Takes its own among the scales of all features, where TrainConfig::scales_penalty().
  void set_penalty_scales(std::span<const float> scales);

  const TrainConfig& config() const {
    if (!training_) throw Error("these replicas only score.");
    return *training_;
  }

  const NetworkView& view() const { return view_; }
  bool measures() const { return training_ && training_->measures(view_.precision); }

  /// The flat table: whole or, where a penalty sets them apart, its matrices and its vectors.
  const std::vector<FlatPart>& flat_parts() const { return flat_parts_; }

  /// Empty where updates are fused. The first layer's come first, if it is in the flat table.
  std::span<float> gradients() const { return gradients_; }
  std::span<float> table_gradients() const { return gradients_.first(table_gradient_floats_); }
  std::span<float> dense_gradients() const { return gradients_.subspan(table_gradient_floats_); }
  const float* gradients_of(const Tensor& tensor) const {
    return storage_[tensor.position].gradients;
  }

  /// Under sampled softmax, the gradients of the candidates' weights and then of their biases.
  std::span<float> sampled_gradients() const { return sampled_gradients_; }

  /// All replicas' shards of the first layer's deltas and sums, where those are exchanged.
  std::span<float> batch_deltas() const { return batch_deltas_; }
  std::span<float> batch_sums() const { return batch_sums_; }

  /// Where replicas share a WideLayer, its weights and its bias. Moments count as further rows.
  std::vector<RowTable> shared_outputs() const;

  /// Spans that cover all weights that replicas have in common.
  const std::vector<std::span<float>>& common_weights() const { return common_weights_; }

 private:
  /// Where a tensor lies, in its own shape.
  struct TensorStorage {
    RowTable table;
    float* gradients = nullptr;
  };

  /// Hands out so many floats, or null for none.
  using Take = std::function<float*(Index)>;

  ReplicaMemory(Backend* backend, bool fuses_dense_updates, const Network& network,
                const std::optional<TrainConfig>& training, Shard shard, Placement placement,
                Precision precision);

  /// Stands for the memory of a dry run, which is never read or written.
  static void* placeholder();

  template <class T>
  T* allocate(Index count) {
    lasting_bytes_ += bytes_of<T>(count);
    return static_cast<T*>(backend_ != nullptr
                               ? lasting_.emplace_back(backend_->allocate(bytes_of<T>(count))).get()
                               : placeholder());
  }

  /// Arrays start on 256 bytes, which GPU libraries assume.
  static Index aligned(Index floats) { return round_up(floats, 64); }

  // What lasts as long as the replica: replica_memory.cpp
  void divide_outputs(Shard shard, bool has_whole_batch);
  void lay_out_alone(const Tensor& tensor, Ownership ownership);
  void lay_out_flat(std::vector<Tensor> tensors, bool may_fuse);
  void attach(const Tensor& tensor);

  // What one pass needs: replica_buffers.cpp
  Index floats_for(const Pass& pass);
  void lay_out_rows(const Pass& pass, const Take& take);
  void lay_out_candidates(const Pass& pass, const Take& take);
  void lay_out_wide(const Pass& pass, const Take& take);
  void lay_out_tied(const Pass& pass, const Take& take);
  void upload_links(const TiedLayout& layout);
  void reserve_steps(Index steps, const LearningRates& rates);
  void write_history(const std::vector<StepRecord>& records, Index length, StepState& state);
  void catch_up(const Tensor& tensor, const StepState& state, std::int32_t new_last_step);

  Backend* backend_;  ///< null in a dry run
  bool fuses_dense_updates_;
  Index lasting_bytes_ = 0;
  Network network_;
  std::optional<TrainConfig> training_;
  NetworkView view_;
  std::vector<TensorStorage> storage_;  ///< for each of Network::tensors()
  std::vector<FlatPart> flat_parts_;
  std::vector<std::span<float>> common_weights_;
  std::span<float> gradients_;
  float* penalty_scales_ = nullptr;
  Index table_gradient_floats_ = 0;
  std::span<float> sampled_gradients_;
  std::span<float> batch_deltas_;
  std::span<float> batch_sums_;
  std::vector<DeviceMemory> lasting_;
  DeviceBuffer rows_;
  DeviceBuffer history_;
  DeviceBuffer rates_;
  DeviceBuffer candidates_;  ///< or a tied model's links
  DeviceBuffer link_starts_;
};

}  // namespace sparsetrain
