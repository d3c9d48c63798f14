#pragma once

#include "dataset/encoded_data.hpp"
#include "model/weights.hpp"
#include "sparsetrain/explanation.hpp"

namespace sparsetrain {

/// As Model::explain(), with any weights.
Explanation explain_rows(const Network& network, const WeightSource& weights,
                         const EncodedData& rows, const ExplainOptions& options);

}  // namespace sparsetrain
