#pragma once

#include "distributed/process_group.hpp"
#include "fit/checkpoint_file.hpp"
#include "fit/fit_task.hpp"
#include "fit/starting_point.hpp"
#include "sparsetrain/model.hpp"
#include "sparsetrain/trainer.hpp"

namespace sparsetrain {

/// Throws an InputError on all ranks, which names what differs and where, unless all have the same
/// settings. With no process group they are not even worked out.
void require_agreement(ProcessGroup* group, const std::function<FitSettings()>& settings);

// Ranks must agree on more than a checkpoint and the run that resumes it: on how replicas start and
// exchange, and on when a fit saves and ends. Files are compared by contents, and not by name.
FitSettings settings_of_start(const TrainerOptions& options, const StartingPoint& start,
                              bool on_gpus);
FitSettings settings_of_fit(FitSettings of_task, const FitOptions& options,
                            const CheckpointFile& checkpoint);

FitSettings settings_of_model(const std::filesystem::path& path, const HardwareOptions& hardware,
                              bool on_gpus);
FitSettings settings_of_scoring(const Rows& rows, const EvaluateOptions& options);
FitSettings settings_of_scoring(const Rows& rows, const PredictOptions& options);

}  // namespace sparsetrain
