#pragma once

#include "dataset/row_source.hpp"
#include "engine/data_parallel_engine.hpp"
#include "metrics/metrics.hpp"

namespace sparsetrain {

/// The loss and all metrics. With `excludes_seen`, rankings leave out Rows::seen_items(). Throws
/// Interrupted.
Scores evaluate_rows(DataParallelEngine& engine, const RowSource& rows, const Metrics& metrics,
                     bool excludes_seen, const Interrupt& interrupt = nullptr);

}  // namespace sparsetrain
