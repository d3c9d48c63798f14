#include "backend/cuda/resources.hpp"

#include "base/errors.hpp"

namespace sparsetrain::cuda {
namespace {

const char* remedy_for(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation:
      return "Use narrower layers or a smaller --batch-size, free the GPU of other jobs, or use "
             "--device cpu.";
    case cudaErrorDevicesUnavailable:
      return "nvidia-smi shows what holds it. Choose another with CUDA_VISIBLE_DEVICES, or use "
             "--device cpu.";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return "Build again with this GPU in CMAKE_CUDA_ARCHITECTURES, or use --device cpu.";
    default:
      return "Check the GPU with nvidia-smi, or use --device cpu.";
  }
}

}  // namespace

void check(cudaError_t status, int ordinal) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // CUB would take it for a fault of its own.
  if (ordinal < 0 && cudaGetDevice(&ordinal) != cudaSuccess) ordinal = 0;
  fail("GPU {}: {} ({}). {}", ordinal, cudaGetErrorString(status), cudaGetErrorName(status),
       remedy_for(status));
}

Stream make_stream(Priority priority) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                     priority == Priority::kHigh ? -1 : 0));
  return Stream(stream);
}

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return Event(event);
}

Graph capture(cudaStream_t stream, const std::function<void()>& work) {
  const Phase phase("capture graph");
  // The global mode would also forbid calls on the other replicas' threads.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &captured);
  const Owner<cudaGraph_t, cudaGraphDestroy> graph(captured);
  if (failure) std::rethrow_exception(failure);
  check(status);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph.get(), cudaGraphInstantiateFlagUseNodePriority));
  Graph ready(executable);
  check(cudaGraphUpload(executable, stream));
  return ready;
}

void follow(cudaStream_t follower, cudaStream_t leader, const Event& event) {
  check(cudaEventRecord(event.get(), leader));
  check(cudaStreamWaitEvent(follower, event.get(), 0));
}

Index free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return static_cast<Index>(free);
}

}  // namespace sparsetrain::cuda
