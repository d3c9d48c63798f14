#pragma once

#include <array>

#include "backend/cuda/resident_data.hpp"

namespace sparsetrain::cuda {

/// Rows of data that is not resident, which cross the bus a group of batches at a time through
/// pinned memory. On the device they look as resident data does, so one path prepares both.
class StagedRows {
 public:
  static constexpr int kSides = 2;

  /// Which are wanted for the global batch, and not for the shard alone.
  struct WholeBatch {
    bool features;
    bool targets;
  };

  /// For groups of up to `batches`. The pass outlives them.
  void plan(const Pass& pass, Ownership ownership, Index batches);

  /// The most that a batch of the pass has of the owner's features. It reads them all.
  Index most_nonzeros() const;

  /// Queues the upload of some batches: all their rows, or the shard's alone. The side's last
  /// upload must be complete. Targets stay on the device until the side is used again.
  void upload(Range batches, WholeBatch whole, int side, cudaStream_t stream);

  const Csr& features() const { return device_.features; }
  const Csr& targets() const { return device_.targets; }

  Picks picks() const { return {nullptr, device_.scales, device_.weights}; }

 private:
  struct Arrays {
    Csr features{};
    Csr targets{};
    float* scales = nullptr;
    float* weights = nullptr;
  };

  const Pass* pass_ = nullptr;
  Ownership ownership_;
  Index side_targets_ = 0;
  DeviceBuffer device_memory_;
  PinnedBuffer pinned_memory_;
  Arrays device_;
  std::array<Arrays, kSides> pinned_;
};

}  // namespace sparsetrain::cuda
