#include "hardware/cuda_loader.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <future>
#include <thread>

#include "modules/modules.hpp"

namespace sparsetrain {
namespace {

/// Empty if the driver has a device.
std::string driver_problem(double timeout) {
  constexpr int kStubLibrary = 34;  // CUresult values, from cuda.h
  constexpr int kNoDevice = 100;
  const OpenedModule driver{dlopen("libcuda.so.1", RTLD_NOW)};
  auto* initialise = driver.handle == nullptr ? nullptr : driver.function<int(unsigned)>("cuInit");
  if (initialise == nullptr) return "no NVIDIA driver";

  // A driver that hangs cannot be interrupted, so it is started on a thread that can be left
  // behind.
  constexpr double kLongestStart = 120;
  const std::chrono::duration<double> limit(std::min(timeout, kLongestStart));
  std::packaged_task<int(unsigned)> start(initialise);
  std::future<int> started = start.get_future();
  std::thread(std::move(start), 0U).detach();
  if (started.wait_for(limit) != std::future_status::ready) {
    return fmt::format("an NVIDIA driver that has not started in {:g} s (see nvidia-smi)",
                       limit.count());
  }
  const int status = started.get();
  if (status == 0) return {};
  if (status == kStubLibrary) return "no NVIDIA driver";
  if (status == kNoDevice) return "a driver but no device (is CUDA_VISIBLE_DEVICES set?)";
  return fmt::format("an NVIDIA driver that fails to start, with error {} (see nvidia-smi)",
                     status);
}

LoadedCuda load(double timeout) {
  if (SPARSETRAIN_BUILT_WITH_CUDA == 0)
    return {.problem = "that sparsetrain was built without CUDA"};
  if (std::string problem = driver_problem(timeout); !problem.empty())
    return {.problem = std::move(problem)};
  const OpenedModule opened = open_module("cuda");
  if (opened.handle == nullptr) {
    const bool lacks_nvidias =
        opened.problem.starts_with("libcu") || opened.problem.starts_with("libnccl");
    return {.problem =
                fmt::format("that the CUDA module cannot be loaded ({}{})", opened.problem,
                            lacks_nvidias ? "; with the wheel, install sparsetrain[cuda]" : "")};
  }
  return {.module =
              opened.function<decltype(sparsetrain_cuda_module)>("sparsetrain_cuda_module")()};
}

}  // namespace

const LoadedCuda& load_cuda(double timeout) {
  static const LoadedCuda loaded = load(timeout);
  return loaded;
}

GpuSurvey list_gpus(double timeout) {
  const LoadedCuda& loaded = load_cuda(timeout);
  if (loaded.module == nullptr) return {.problem = loaded.problem};
  return loaded.module->list_devices(timeout);
}

GpuSurvey survey_gpus() { return list_gpus(HardwareOptions::Cuda{}.timeout); }

}  // namespace sparsetrain
