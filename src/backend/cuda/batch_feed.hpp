#pragma once

#include <array>

#include "backend/backend.hpp"
#include "backend/cuda/staged_rows.hpp"
#include "sparsetrain/options.hpp"

namespace sparsetrain::cuda {

/// Prepares batches ahead of their steps, on two streams of its own. One selects and sorts the next
/// group of batches while the steps use this group. The other copies the next batch out of its
/// group, into one of the two sets of buffers that the step's graphs know.
class BatchFeed {
 public:
  static constexpr int kSides = StagedRows::kSides;

  BatchFeed(const Queue& queue, const HardwareOptions::Cuda& options, int sharers);

  /// Lays the buffers out for a pass. What room is left decides where the rows come from, so the
  /// caller makes its own room before start(). The network and the pass outlive the pass's steps.
  void plan(const NetworkView& network, const Pass& pass);
  void start();

  /// Queues a batch, makes the main stream wait for it, and returns the side that will hold it.
  int prepare(Index batch);

  /// Makes the main stream wait for a group that the pass ended too early to use.
  void end_pass();

  const Batch& side(int index) const { return sides_[index].batch; }

 private:
  /// The host stays at most this many steps ahead. It must never block in a full launch queue,
  /// where it could neither abort nor let other replicas' threads launch.
  static constexpr int kStepsAhead = Backend::kMostStepsQueued;

  struct Side {
    Batch batch{};
    Event ready = make_event();
  };

  struct Group {
    BatchGroup arrays{};
    Event ready = make_event();
  };

  void lay_out_batches(const Batch& sizes);
  void plan_groups(Index capacity, Index most_batches);
  void lay_out_groups(const BatchGroup& sizes);
  void prepare_group(Index index, const Event& earlier_steps_done);

  const Queue& queue_;
  bool may_be_resident_;
  int sharers_;
  Stream group_stream_ = make_stream(Priority::kHigh);
  Stream batch_stream_ = make_stream(Priority::kHigh);
  DeviceBuffer batch_memory_;
  DeviceBuffer group_memory_;
  ResidentData resident_data_;
  StagedRows staged_rows_;
  std::array<Side, kSides> sides_;
  std::array<Group, kSides> groups_;
  std::array<Event, kStepsAhead> earlier_steps_done_;
  GroupScratch scratch_{};
  const Pass* pass_ = nullptr;
  const NetworkView* network_ = nullptr;
  Index group_batches_ = 1;
  bool whole_batch_ = false;
  bool resident_ = false;
};

}  // namespace sparsetrain::cuda
