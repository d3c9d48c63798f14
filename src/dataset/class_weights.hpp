#pragma once

#include "dataset/row_source.hpp"
#include "sparsetrain/fit.hpp"

namespace sparsetrain {

/// Gives each row the weight that the options give its class. Throws an InputError.
Source weigh_classes(const RowSource& training, const FitOptions& options,
                     const std::vector<std::string>& classes);

}  // namespace sparsetrain
