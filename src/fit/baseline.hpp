#pragma once

#include <vector>

#include "fit/fit_task.hpp"

namespace sparsetrain {

/// FitPlan::baseline, for a model whose outputs are `constant`: see constant_outputs(). A row costs
/// what its labels and its list cost, however many outputs there are.
Scores baseline_scores(const FitTask& task, const Network& network, float smoothing,
                       std::vector<float> constant);

}  // namespace sparsetrain
