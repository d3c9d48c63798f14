#pragma once

#include "dataset/row_source.hpp"
#include "engine/data_parallel_engine.hpp"
#include "metrics/metrics.hpp"

namespace sparsetrain {

/// The loss and all metrics. Rankings leave out what a row has seen or, with `excludes_features`,
/// its features. Throws Interrupted.
Scores evaluate_rows(DataParallelEngine& engine, const RowSource& rows, const Metrics& metrics,
                     bool excludes_features, const Interrupt& interrupt = nullptr);

}  // namespace sparsetrain
