#pragma once

#include <cstdint>
#include <optional>

#include "dataset/candidates.hpp"
#include "dataset/windows.hpp"
#include "fit/fit_task.hpp"

namespace sparsetrain {

/// The batches of one epoch. They depend on the seed and on how many epochs went before.
class EpochBatches {
 public:
  EpochBatches(const FitTask& task, const TrainConfig& training, Index epochs_before);

  /// As many of the `wanted` batches, from the first on, as are in memory together. They are valid
  /// until the next call.
  Batches first_of(Range wanted);

 private:
  void hold(const Rows& rows, std::uint64_t candidates_key);

  Index draws_;  ///< of sampled softmax
  std::uint64_t candidates_key_;
  Array<std::int32_t> shuffled_;
  std::optional<Windows> windows_;

  Range held_;
  Batches batches_;
  std::optional<Candidates> candidates_;
};

}  // namespace sparsetrain
