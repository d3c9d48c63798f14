#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "sparsetrain/fit.hpp"

namespace sparsetrain {

/// A back end that adds the time of each verb of a training step to `profile`, which must outlive
/// it. It waits for the device around every verb, so nothing overlaps and no step is replayed.
std::unique_ptr<Backend> profiled(std::unique_ptr<Backend> backend, Profile& profile);

}  // namespace sparsetrain
