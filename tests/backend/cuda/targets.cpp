// The ways of running the CUDA back end, on real GPUs and on the double alike.

#include "tests/support/targets.hpp"

#include <numeric>

#include "backend/cuda/module.hpp"

namespace sparsetrain::testing {
namespace {

/// Replicas have a GPU each where there are enough, and otherwise share the first.
Target cuda_target(std::string name, HardwareOptions::Cuda options, bool one_card = false) {
  return {std::move(name), [=](int replicas) {
            const cuda::Module& module = *sparsetrain_cuda_module();
            std::vector<int> ordinals(replicas);
            if (!one_card && std::ssize(module.list_devices(60).gpus) >= replicas) {
              std::iota(ordinals.begin(), ordinals.end(), 0);
            }
            return module.make_devices({ordinals, options});
          }};
}

}  // namespace

std::vector<Target> targets() {
  return {cuda_target("Gather", {}),
          cuda_target("CusparseStreamed",
                      {.sparse_kernels = SparseKernels::kCusparse, .stream_data = true}),
          cuda_target("OneCardWithoutGraphs", {.graphs = false}, true)};
}

}  // namespace sparsetrain::testing
