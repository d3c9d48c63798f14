// Starting an engine on the chosen hardware: the memory that it needs, the check of the GPUs, and
// the fall-back to the CPU.

#include "base/errors.hpp"
#include "base/machine.hpp"
#include "hardware/device_check.hpp"
#include "hardware/hardware.hpp"

namespace sparsetrain {
namespace {

std::string subject_of(const EnginePlan& plan) {
  return fmt::format("{} {:.0f} parameters", plan.training ? "training" : "a model of",
                     plan.network.parameters());
}

std::string_view memory_remedy(const EnginePlan& plan) {
  return plan.training ? "Use --table-precision bf16, narrower --hidden layers, fewer features "
                         "(see --hash-features) or a smaller --batch-size, or with several "
                         "replicas, --shard-first-layer."
                       : "Spread it over several GPUs or hosts with --shard-first-layer, or use a "
                         "device with more memory.";
}

}  // namespace

std::unique_ptr<DataParallelEngine> Hardware::start_engine(
    const EnginePlan& plan, const WeightSource& weights,
    const std::function<void(std::vector<Device>&)>& adapt) {
  std::vector<Device> devices;
  std::unique_ptr<DataParallelEngine> engine;
  const auto start = [&] {
    if (adapt) adapt(devices);
    engine = std::make_unique<DataParallelEngine>(std::move(devices), plan.network, plan.training,
                                                  weights, plan.placement, precision_, group_);
  };
  if (has_gpus()) require_host_memory(plan);
  if (has_gpus() && group_ == nullptr) {
    try_gpus([&] {
      devices = make_devices();
      check_devices(devices, plan, precision_);
      require_gpu_memory(plan, devices);
      start();
    });
  } else if (has_gpus()) {
    // Ranks can agree to fall back only where none is inside an exchange with the one that failed.
    try_gpus([&] {
      devices = cuda_module().make_devices({{gpus_.front().ordinal}, cuda_});
      check_devices(devices, plan, precision_);
    });
    devices.clear();
    if (has_gpus()) {
      devices = make_devices();
      check_devices(devices, plan, precision_, group_);
      try_gpus([&] { require_gpu_memory(plan, devices); });
    }
    if (has_gpus()) start();
  }
  if (has_gpus()) return engine;

  devices.clear();
  require_host_memory(plan);
  devices = make_devices();
  start();
  return engine;
}

/// If `work` fails in any process, all give up their GPUs, or throw if the options insist on them.
void Hardware::try_gpus(const std::function<void()>& work) {
  std::string problem;
  try {
    work();
  } catch (const Error& error) {
    if (!may_fall_back_) throw;
    problem = error.what();
  }
  if (group_ != nullptr) {
    const std::vector<std::string> problems = group_->all_gather_texts(problem);
    const auto first = std::ranges::find_if_not(problems, &std::string::empty);
    if (first == problems.end()) return;
    problem = fmt::format("on rank {}, {}", first - problems.begin(), *first);
    if (!may_fall_back_) throw Error(problem);
  }
  if (problem.empty()) return;
  warnings_.push_back("Running on the CPU, since the GPU could not be used: " + problem);
  gpus_.clear();
  describe("");
}

double Hardware::replica_bytes(const EnginePlan& plan) const {
  const Network& network = plan.network;
  double bytes = ReplicaMemory::bytes_needed(network, plan.training, first_shard(), plan.placement,
                                             precision_, plan.batches, gpus_.empty());
  if (!plan.training) return bytes;
  // Two prepared batches with the scratch to sort one and, on a GPU, sums for its columns.
  const auto width = static_cast<double>(network.width(0));
  const double column_sums =
      cuda_.sparse_kernels == SparseKernels::kCusparse ? 4 * width : width / 8;
  bytes +=
      static_cast<double>(plan.batches.most_nonzeros()) * (100 + (has_gpus() ? column_sums : 0));
  if (has_gpus() && precision_ != Precision::kFp32) {
    // Rounded copies of the later layers' weights, outputs and deltas.
    const Index outputs = first_shard().length(plan.batches.batch_size) * network.units();
    bytes += 4 * (network.parameters() - static_cast<double>(network.features) * width +
                  (plan.training->samples_outputs() ? 0 : static_cast<double>(outputs)));
  }
  return bytes;
}

// The best weights come to the host at the end of a fit, wherever they were kept.
double Hardware::host_bytes(const EnginePlan& plan) const {
  const Network& network = plan.network;
  const double table = network.tensors().front().bytes();
  const int owners =
      group_ != nullptr && plan.placement == Placement::kSharded ? group_->size() : 1;
  return (plan.keeps_best ? total_bytes(network.tensors()) - table + table / owners : 0) +
         (has_gpus() ? 0 : replicas_ * replica_bytes(plan));
}

void Hardware::require_host_memory(const EnginePlan& plan) const {
  if (group_ == nullptr)
    return require_memory(host_bytes(plan), subject_of(plan), memory_remedy(plan));
  // All measure after the others have read their data, and before any allocates.
  const int sharers = ranks_alike(group_->transport().hosts()[group_->rank()]);
  require_memory(host_bytes(plan),
                 fmt::format("on a host with {} of the ranks, each one's part of {}", sharers,
                             subject_of(plan)),
                 memory_remedy(plan), available_memory(sharers));
  group_->barrier();
}

// After the check, cuBLAS and NCCL have taken what they need, so none of it has to be guessed.
void Hardware::require_gpu_memory(const EnginePlan& plan, std::span<const Device> devices) const {
  const int sharers = gpus_.size() == 1 ? replicas_ : 1;
  const double own = replica_bytes(plan);
  const Index fewest_scored =
      bytes_of<float>(DataParallelEngine::kFewestScoredRows * plan.network.units());
  for (std::size_t i = 0; i < gpus_.size(); ++i) {
    const Index memory = gpus_[i].memory;
    const Index passes =
        cuda::preparing_bytes(memory) + std::max(cuda::scoring_bytes(memory), fewest_scored);
    require_memory(sharers * own + static_cast<double>(passes),
                   fmt::format("on GPU {}, {}", gpus_[i].ordinal, subject_of(plan)),
                   fmt::format("{} The host may have room: --device cpu.", memory_remedy(plan)),
                   static_cast<double>(sharers * devices[i].backend->spare_bytes()));
  }
}

}  // namespace sparsetrain
