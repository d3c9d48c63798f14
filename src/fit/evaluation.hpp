#pragma once

#include "dataset/row_source.hpp"
#include "engine/data_parallel_engine.hpp"
#include "metrics/metrics.hpp"

namespace sparsetrain {

/// What scores rows: an engine, or a constant.
struct Evaluator {
  const Network& network;
  std::function<LossStats(const Rows&, const std::optional<Query>&)> evaluate;
  ProcessGroup* group = nullptr;  ///< if each of its processes is shown some of the rows
  float logit_offset = 0;         ///< see Objective
};

/// It throws Interrupted.
Evaluator evaluator_of(DataParallelEngine& engine, Interrupt interrupt = nullptr);

/// The loss and all metrics. With `excludes_seen`, rankings leave out Rows::seen_items().
Scores evaluate_rows(const Evaluator& evaluator, const RowSource& rows, const Metrics& metrics,
                     bool excludes_seen);

/// Those over which rankings are averaged.
Index labelled_rows(const RowSource& rows);

}  // namespace sparsetrain
