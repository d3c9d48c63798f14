#pragma once

#include "dataset/row_source.hpp"
#include "model/weights.hpp"
#include "sparsetrain/explanation.hpp"

namespace sparsetrain {

Review review_rows(const Network& network, const WeightSource& weights, const RowSource& rows);

}  // namespace sparsetrain
