#pragma once

#include <cstdint>
#include <vector>

#include "backend/backend.hpp"
#include "base/array.hpp"

namespace sparsetrain::cpu {

/// Finds how long each row of the table that a batch touches will then lie idle. Its update can
/// then add the drift of those steps at once, while its moments are at hand, and the next forward
/// pass reads a third of the bytes. The result has the same bits with a look ahead and without.
///
/// Until the pass reaches its planned end, such settled rows already include the drift of steps
/// still to come, so they may go into a checkpoint but not into a model. It is off under weight
/// decay, whose drift never ends, and under fp16, which may skip a step.
class Lookahead {
 public:
  /// Makes all the room that the pass needs.
  void begin_pass(const Pass& pass, const RowTable& table, const StepState& state, int threads);

  /// Looks over these batches, unless it has done so. Batches come in order.
  void cover(Range batches);

  /// For each of a covered batch's non-zeros that the table owns, the idle steps that follow, up
  /// to kLongIdle, or 0 where they are not known. Only a column's first non-zero has the count.
  /// Null where looking ahead does not pay.
  const std::uint8_t* idle_steps(Index batch) const {
    return pays_ ? idle_steps_.data() + starts_[batch - covered_.begin] : nullptr;
  }

  bool pays() const { return pays_; }

 private:
  std::uint8_t* sweep(Index batch, std::uint8_t* idle_steps);

  Batches batches_;
  Ownership ownership_;
  Index window_ = 0;
  bool pays_ = false;
  Index span_ = 0;  ///< batches that are covered at once
  Range covered_;
  std::vector<Index> starts_;
  Array<std::uint8_t> idle_steps_;
  Array<std::int32_t> slots_;  ///< of the batch that is being swept

  /// Counts the batches that have been swept, from later to earlier. Short, to stay in cache.
  std::uint16_t clock_ = 0;
  Array<std::uint16_t> last_seen_;  ///< [table rows] by that clock
};

}  // namespace sparsetrain::cpu
