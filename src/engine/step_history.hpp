#pragma once

#include <vector>

#include "kernels/math/step_state.hpp"
#include "model/network.hpp"

// The history from which idle rows catch up gains a record with each step. Once every row has
// caught up, none of it is needed, and it starts again.

namespace sparsetrain {

/// Whether the history is long enough for a pass over all parameters to cost little beside it.
bool is_history_long(const StepCounters& counters, const Network& network);

/// Counts the last step as the first, and returns the history that goes with that. Every row's
/// last step must then be set to the new StepCounters::steps_done.
std::vector<StepRecord> restart_history(StepState& state);

}  // namespace sparsetrain
