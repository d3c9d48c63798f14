#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/data_parallel_engine.hpp"
#include "fit/fit_position.hpp"
#include "fit/fit_task.hpp"

namespace sparsetrain {

struct FitState {
  FitPosition position;
  bool is_on_disk = false;  ///< It was just read from the fit's checkpoint.
};

/// How a fit writes its checkpoint.
struct Checkpointing {
  std::function<void()> write{};  ///< Null for none. It may throw NotFinite or a WriteError.
  bool is_automatic = false;      ///< Nobody asked for it, so a finished fit needs none.
};

struct Divergence {
  std::string what;  ///< such as "the loss", or a tensor's name
  Index step = 0;    ///< of this fit
};

struct FitOutcome {
  History history;  ///< It lacks its profile, and of its plan has only the later warnings.
  std::optional<Divergence> divergence{};
  Index saved_steps = -1;       ///< those of the checkpoint on disk, or -1
  std::string write_failure{};  ///< why the last checkpoint is not on disk, if it is not
};

/// Runs steps from where `state` stands, until the epochs are used up, the monitor stops improving,
/// a callback ends the fit or it diverges. While position.is_past_best(), the engine keeps the best
/// weights.
FitOutcome run_fit(DataParallelEngine& engine, const TrainConfig& training, const FitTask& task,
                   FitState& state, const Checkpointing& checkpointing);

/// What to try when numbers are no longer finite.
std::string divergence_remedy(Precision precision);

}  // namespace sparsetrain
