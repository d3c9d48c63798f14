#pragma once

#include <nvtx3/nvToolsExt.h>

#include "backend/cuda/driver_watchdog.hpp"

namespace sparsetrain::cuda {

/// Names some calls into CUDA, in a profiler's timeline and for the watchdog. Any call that could
/// block lies in one.
class Phase {
 public:
  explicit Phase(const char* name) : call_(name) { nvtxRangePushA(name); }
  ~Phase() { nvtxRangePop(); }
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;

 private:
  DriverWatchdog::Call call_;
};

}  // namespace sparsetrain::cuda
