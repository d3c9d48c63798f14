#pragma once

#include <vector>

#include "dataset/rows.hpp"
#include "model/network.hpp"
#include "sparsetrain/fit.hpp"

namespace sparsetrain {

/// The weight of each class, as --class-weights asks for these training rows. Throws an InputError.
std::vector<double> class_weights_for(const FitOptions& options, const Network& network,
                                      const Rows& training);

/// For each row of the targets of rows in memory: the weight of its class if it is one of them.
Array<float> weigh_by_class(const Rows& rows, const std::vector<double>& class_weights);

}  // namespace sparsetrain
