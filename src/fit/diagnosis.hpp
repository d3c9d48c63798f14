#pragma once

#include <string>
#include <vector>

#include "fit/fit_setup.hpp"

namespace sparsetrain {

/// Warnings on a finished fit whose model is no better than its baseline, or was still improving.
std::vector<std::string> doubts_about(const History& history, const FitSetup& setup,
                                      bool loss_has_penalty);

}  // namespace sparsetrain
