#pragma once

#include <vector>

#include "backend/device.hpp"

namespace sparsetrain::cpu {

/// Replicas that share `threads` between them. Each has at least one.
std::vector<Device> make_devices(int replicas, int threads);

}  // namespace sparsetrain::cpu
