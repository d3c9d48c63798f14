#pragma once

#include <array>

#include "backend/cuda/resident_data.hpp"
#include "kernels/cuda/scores.hpp"

namespace sparsetrain::cuda {

/// Answers a scoring pass's Query on the device. A batch's answer is downloaded to one of two sets
/// of pinned buffers, and the host reads it while the GPU scores the next batch.
class RowScorer {
 public:
  explicit RowScorer(const Queue& queue) : queue_(queue) {}

  /// The network and the pass outlive the pass's steps.
  void begin_pass(const NetworkView& network, const Pass& pass);
  void answer(Index batch);
  void end_pass();

 private:
  /// What crosses the bus for a batch, either way.
  struct Arrays {
    ColumnLists targets{};
    ColumnLists excluded{};
    Entry* best = nullptr;
    RowSums* sums = nullptr;
    float* target_logits = nullptr;
  };

  struct Answer {
    Arrays pinned;
    float* outputs = nullptr;
    Range places{};  ///< Empty once it has been delivered.
    Event ready = make_event();
  };

  const Query& query() const { return *pass_->query; }
  const Layer& last_layer() const { return network_->layers.back(); }
  void deliver(Answer& answer) const;

  const Queue& queue_;
  const NetworkView* network_ = nullptr;
  const Pass* pass_ = nullptr;
  DeviceBuffer device_memory_;
  PinnedBuffer pinned_memory_;
  Arrays device_;
  std::uint8_t* barred_ = nullptr;
  Csr rivals_{};
  unsigned long long* half_wins_ = nullptr;
  std::array<Answer, 2> answers_;
};

}  // namespace sparsetrain::cuda
