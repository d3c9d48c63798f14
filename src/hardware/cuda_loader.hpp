#pragma once

#include <string>

#include "backend/cuda/module.hpp"

namespace sparsetrain {

/// The CUDA module, or why there is none to use.
struct LoadedCuda {
  const cuda::Module* module = nullptr;
  std::string problem{};
};

/// Asks the driver for a device, and only then loads the module: its libraries take a tenth of a
/// second to load, and most machines without a GPU lack them. Only the first call does the work.
const LoadedCuda& load_cuda(double timeout);

/// survey_gpus(), with a limit on the wait for the driver.
GpuSurvey list_gpus(double timeout);

}  // namespace sparsetrain
