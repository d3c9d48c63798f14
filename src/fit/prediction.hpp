#pragma once

#include "engine/data_parallel_engine.hpp"
#include "sparsetrain/model.hpp"

namespace sparsetrain {

/// As Model::predict(), on any engine.
Predictions predict_rows(DataParallelEngine& engine, ProcessGroup* group, const Dataset& data,
                         const PredictOptions& options);

}  // namespace sparsetrain
