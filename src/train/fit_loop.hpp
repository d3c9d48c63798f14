#pragma once

#include <functional>
#include <string>

#include "train/fit_position.hpp"
#include "train/fit_task.hpp"
#include "train/mirrored.hpp"

namespace sparsetrain {

struct FitState {
  FitPosition position;
  bool is_on_disk = false;  ///< It was just read from the fit's checkpoint.
};

/// Runs steps from where `state` stands, until the epochs are used up, the monitor stops improving
/// or a callback ends the fit. While position.is_past_best(), the engine keeps the best weights.
/// The history lacks its plan and profile. `write_checkpoint` is called
/// whenever the options ask for one, and may throw NotFinite.
History run_fit(Mirrored& engine, const Training& training, Precision precision,
                const FitTask& task, FitState& state,
                const std::function<void()>& write_checkpoint);

/// What to try when numbers are no longer finite.
std::string divergence_remedy(Precision precision);

}  // namespace sparsetrain
