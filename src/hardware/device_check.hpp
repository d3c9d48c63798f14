#pragma once

#include <vector>

#include "backend/device.hpp"
#include "distributed/process_group.hpp"
#include "hardware/engine_plan.hpp"

namespace sparsetrain {

/// Trains and scores a small built-in problem on the devices and on the CPU, and throws an Error if
/// they differ by more than rounding explains. The problem has the plan's kinds of layer, loss and
/// optimizer, so it runs the kernels that the plan will. The devices can then serve the plan.
///
/// Returns the largest difference, as a share of what is allowed. In a process group, all ranks
/// call it.
double check_devices(std::vector<Device>& devices, const EnginePlan& plan, Precision precision,
                     ProcessGroup* group = nullptr);

}  // namespace sparsetrain
