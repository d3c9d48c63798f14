// With this, the back end on the double is a library that stands for both the NVIDIA driver and the
// CUDA module, so that the command itself can be run on pretend GPUs. The environment describes
// them.

#include <unistd.h>

#include <cstdlib>
#include <cuda_double/control.hpp>
#include <string>

namespace {

long setting(const char* name, long fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stol(text);
}

}  // namespace

extern "C" int cuInit(unsigned /*flags*/) {
  const cuda_double::Machine machine{
      .devices = static_cast<int>(setting("PRETEND_GPUS", 4)),
      .memory_per_device = static_cast<std::size_t>(setting("PRETEND_MEMORY", 1 << 30)),
      .compute_major = static_cast<int>(setting("PRETEND_COMPUTE_MAJOR", 8)),
      .driver_version = static_cast<int>(setting("PRETEND_DRIVER", 13000)),
      .first_gpu = static_cast<int>(setting("PRETEND_FIRST_GPU", 0)),
      .network = std::getenv("PRETEND_NETWORK"),
      .is_busy = setting("PRETEND_BUSY", 0) != 0,
      .lacks_kernel_image = setting("PRETEND_NO_IMAGE", 0) != 0};
  cuda_double::reset(machine);
  cuda_double::fail_kernel(0, setting("PRETEND_FAILING_KERNEL", 0));
  cuda_double::hang_kernel(0, setting("PRETEND_HANGING_KERNEL", 0));
  cuda_double::spoil_kernel(setting("PRETEND_WRONG_KERNEL", 0));
  if (const char* name = std::getenv("PRETEND_HANGING_CALL")) cuda_double::hang_call(name);
  while (setting("PRETEND_HANGING_DRIVER", 0) != 0) pause();
  constexpr int kNoDevice = 100;
  return machine.devices == 0 ? kNoDevice : 0;
}
