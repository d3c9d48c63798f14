#include "engine/step_history.hpp"

#include <algorithm>

#include "kernels/math/advance.hpp"

namespace sparsetrain {

bool is_history_long(const StepCounters& counters, const Network& network) {
  constexpr double kParametersAStep = 64;
  return counters.steps_done >= std::clamp(network.parameters() / kParametersAStep, 0x1p14, 0x1p26);
}

std::vector<StepRecord> restart_history(StepState& state) {
  std::vector<StepRecord> history{{.log_kept = state.log_kept}};
  if (state.steps_done == 0) return history;
  state.dropped_steps += state.steps_done - 1;
  state.steps_done = 1;
  state.first_decay = state.beta1;
  state.second_decay = state.beta2;
  history.push_back(new_record(state));
  // Dropout's masks depend on this count, so it starts again only when it nears its limit.
  if (state.batches_done >= 1 << 30) {
    state.dropped_batches += state.batches_done - 1;
    state.batches_done = 1;
  }
  return history;
}

}  // namespace sparsetrain
