#pragma once

#include <string>
#include <vector>

#include "sparsetrain/options.hpp"

namespace sparsetrain {

struct Gpu {
  int ordinal = 0;  ///< CUDA's number for it
  std::string name{};
  std::string compute_capability{};
  Index memory = 0;       ///< bytes
  std::string problem{};  ///< Why it cannot be used, if it cannot.
};

struct GpuSurvey {
  std::vector<Gpu> gpus{};
  std::string problem{};  ///< What stands in the way of seeing any, such as "no NVIDIA driver".

  std::vector<Gpu> usable() const {
    std::vector<Gpu> kept = gpus;
    std::erase_if(kept, [](const Gpu& gpu) { return !gpu.problem.empty(); });
    return kept;
  }
};

GpuSurvey survey_gpus();

/// Lines on the release, its commit, the vector instructions in use, and the modules that load.
std::string describe_build();

/// What these options would run on, in words. Throws an InputError if it is not there.
std::string describe_hardware(const HardwareOptions& options);

}  // namespace sparsetrain
