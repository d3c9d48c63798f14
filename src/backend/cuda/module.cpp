#include "backend/cuda/module.hpp"

#include "backend/cuda/copy_collective.hpp"
#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/driver_watchdog.hpp"
#include "backend/cuda/nccl_collective.hpp"
#include "base/errors.hpp"

namespace sparsetrain::cuda {
namespace {

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

Gpu describe(int ordinal) {
  cudaDeviceProp properties{};
  if (const cudaError_t status = cudaGetDeviceProperties(&properties, ordinal);
      status != cudaSuccess) {
    cudaGetLastError();
    return {.ordinal = ordinal,
            .name = "unknown",
            .problem = fmt::format("failing with \"{}\"", cudaGetErrorString(status))};
  }
  Gpu gpu{.ordinal = ordinal,
          .name = properties.name,
          .compute_capability = fmt::format("{}.{}", properties.major, properties.minor),
          .memory = static_cast<Index>(properties.totalGlobalMem)};
  if (10 * properties.major + properties.minor < 75) gpu.problem = "older than Turing (7.5)";
  return gpu;
}

GpuSurvey list_devices(double timeout) {
  const auto watchdog = std::make_shared<DriverWatchdog>(timeout);
  DriverWatchdog::attach(watchdog, DriverWatchdog::kAnyGpu);
  const DriverWatchdog::Call call("list the GPUs");
  int driver = 0;
  int count = 0;
  cudaDriverGetVersion(&driver);
  const cudaError_t status = cudaGetDeviceCount(&count);
  GpuSurvey found;
  if (driver == 0) {
    found.problem = "no NVIDIA driver";
  } else if (status == cudaErrorInsufficientDriver) {
    found.problem = fmt::format("an old NVIDIA driver, for CUDA {} where this build needs {}",
                                version_text(driver), CUDART_VERSION / 1000);
  } else if (status != cudaSuccess) {
    found.problem = fmt::format("a driver that says \"{}\"", cudaGetErrorString(status));
  }
  for (int ordinal = 0; status == cudaSuccess && ordinal < count; ++ordinal) {
    found.gpus.push_back(describe(ordinal));
  }
  return found;
}

std::string uuid(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal));
  return {std::begin(properties.uuid.bytes), std::end(properties.uuid.bytes)};
}

std::vector<Device> make_devices(const Settings& settings) {
  const int replicas = static_cast<int>(settings.ordinals.size());
  const bool one_card =
      settings.transport == nullptr && settings.ordinals.front() == settings.ordinals.back();
  const double timeout = std::max(
      settings.options.timeout, settings.transport == nullptr ? 0 : settings.transport->timeout());
  const auto group = std::make_shared<QueueGroup>(replicas, timeout);
  std::vector<std::shared_ptr<Queue>> queues(replicas);
  for (int rank = 0; rank < replicas; ++rank) {
    queues[rank] = std::make_shared<Queue>(settings.ordinals[rank], group);
  }
  std::vector<std::unique_ptr<Collective>> collectives =
      one_card ? make_copy_collectives(queues) : make_nccl_collectives(queues, settings);

  // Replicas on one card wait for one another's events, which a captured stream may not do.
  const int sharers = one_card ? replicas : 1;
  HardwareOptions::Cuda options = settings.options;
  options.graphs = options.graphs && sharers == 1;
  std::vector<Device> devices(replicas);
  for (int rank = 0; rank < replicas; ++rank) {
    devices[rank] = {make_backend(queues[rank], options, sharers), std::move(collectives[rank])};
  }
  return devices;
}

}  // namespace
}  // namespace sparsetrain::cuda

const sparsetrain::cuda::Module* sparsetrain_cuda_module() {
  using namespace sparsetrain::cuda;
  static constexpr Module kModule{list_devices, uuid, make_devices};
  return &kModule;
}
