#pragma once

#include "dataset/row_source.hpp"
#include "sparsetrain/fit.hpp"

namespace sparsetrain {

/// The weight that the options give each class. Throws an InputError.
std::vector<double> class_weights(const RowSource& training, const FitOptions& options,
                                  const std::vector<std::string>& classes);

/// Gives each row its class's weight. Throws an InputError.
Source weigh_classes(const RowSource& rows, const std::vector<double>& of_class);

}  // namespace sparsetrain
