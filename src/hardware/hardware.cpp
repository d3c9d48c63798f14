#include "hardware/hardware.hpp"

#include <algorithm>
#include <set>

#include "backend/cpu/cpu_devices.hpp"
#include "base/errors.hpp"
#include "base/machine.hpp"
#include "distributed/host_collective.hpp"
#include "hardware/cuda_loader.hpp"
#include "kernels/cpu/kernels.hpp"

namespace sparsetrain {
namespace {

int count_or(int count, int fallback, const char* flag) {
  constexpr int kMost = 1024;
  if (count < 0 || count > kMost) refuse("{} must be 1 to {}, not {}.", flag, kMost, count);
  return count == 0 ? fallback : count;
}

bool may_use_gpus(const HardwareOptions& options) {
  if (options.device == DeviceKind::kCpu && options.gpus != 0) {
    refuse("--gpus {} and --device cpu contradict each other. Leave one out.", options.gpus);
  }
  return options.device != DeviceKind::kCpu;
}

/// The GPUs that there are, in words that complete a message after "found".
std::string findings(const GpuSurvey& survey) {
  if (!survey.problem.empty()) return survey.problem;
  const std::size_t usable = survey.usable().size();
  std::string text = fmt::format("{} usable GPU{}", usable, usable == 1 ? "" : "s");
  for (const Gpu& gpu : survey.gpus) {
    if (!gpu.problem.empty())
      text += fmt::format("; GPU {} ({}) is {}", gpu.ordinal, gpu.name, gpu.problem);
  }
  return text;
}

std::string in_vain(const GpuSurvey& survey) {
  return "; looked for a GPU and found " + findings(survey);
}

}  // namespace

ProcessGroup* process_group_of(const HardwareOptions& options) {
  return options.ranks && options.ranks->size() > 1 ? &options.ranks->group() : nullptr;
}

Hardware::Hardware(const HardwareOptions& options, int skipped_gpus)
    : cuda_(options.cuda),
      shard_first_layer_(options.shard_first_layer),
      precision_(options.precision),
      ranks_(options.ranks),
      group_(process_group_of(options)),
      may_fall_back_(options.device == DeviceKind::kAuto && options.gpus == 0) {
  if (!(cuda_.timeout > 0)) refuse("--gpu-timeout must be above 0, not {}.", cuda_.timeout);
  group_ == nullptr ? choose_alone(options, skipped_gpus) : choose_as_rank(options, *group_);
}

void Hardware::choose_alone(const HardwareOptions& options, int skipped_gpus) {
  if (may_use_gpus(options)) choose_gpus(options, skipped_gpus);
  const int gpus = static_cast<int>(gpus_.size());
  replicas_ = count_or(options.replicas, std::max(gpus, 1), "--replicas");
  choose_threads(options.threads, usable_cores());
  if (gpus > 1 && replicas_ != gpus) {
    refuse(
        "--replicas {} does not go with --gpus {}: several GPUs hold one replica each. Leave "
        "--replicas out, or use --gpus 1.",
        replicas_, gpus);
  }
  describe(description_);
}

void Hardware::choose_as_rank(const HardwareOptions& options, ProcessGroup& group) {
  for (const auto& [flag, count] :
       {std::pair{"--gpus", options.gpus}, {"--replicas", options.replicas}}) {
    if (count == 0 || count == 1 || count == group.size()) continue;
    refuse("{} {} does not go with {} ranks, which hold one replica each. Leave it out.", flag,
           count, group.size());
  }
  claim_gpu(options, group);
  const int sharers = ranks_alike(group.transport().hosts()[group.rank()] + ' ' + core_mask());
  choose_threads(options.threads, std::max(usable_cores() / sharers, 1));
  describe(description_);
}

/// The ranks, this one among them, that pass the same text.
int Hardware::ranks_alike(const std::string& text) const {
  return static_cast<int>(std::ranges::count(group_->all_gather_texts(text), text));
}

// Threads beyond the cores would change no result, and only wait for one another.
void Hardware::choose_threads(int wanted, int cores) {
  threads_ = std::max(std::min(count_or(wanted, cores, "--threads"), cores), replicas_);
}

void Hardware::describe(const std::string& ending) {
  const int gpus = static_cast<int>(gpus_.size());
  std::string text;
  for (const Gpu& gpu : gpus_) {
    text += fmt::format("{}GPU {} ({})", text.empty() ? "" : ", ", gpu.ordinal, gpu.name);
  }
  if (gpus == 0) {
    text = fmt::format("CPU ({}), {} thread{}", cpu::best_kernels().instruction_set, threads_,
                       threads_ == 1 ? "" : "s");
  }
  if (replicas_ > std::max(gpus, 1)) text += fmt::format(" in {} replicas", replicas_);
  if (group_ != nullptr) {
    const std::vector<std::string>& hosts = group_->transport().hosts();
    const std::size_t count = std::set(hosts.begin(), hosts.end()).size();
    text = fmt::format("{} ranks on {} host{}, the first with {}", group_->size(), count,
                       count == 1 ? "" : "s", text);
  }
  description_ = text + ending;
}

int Hardware::gpus_in_job() const {
  return static_cast<int>(gpus_.size()) * (group_ == nullptr ? 1 : group_->size());
}

const cuda::Module& Hardware::cuda_module() const { return *load_cuda(cuda_.timeout).module; }

void Hardware::choose_gpus(const HardwareOptions& options, int skipped_gpus) {
  const int wanted = count_or(options.gpus, 1, "--gpus");
  const GpuSurvey survey = list_gpus(cuda_.timeout);
  const std::vector<Gpu> usable = survey.usable();
  if (std::ssize(usable) >= skipped_gpus + wanted) {
    gpus_.assign(usable.begin() + skipped_gpus, usable.begin() + skipped_gpus + wanted);
  } else if (may_fall_back_) {
    description_ = in_vain(survey);
  } else {
    refuse("{} needs {} GPU{}, but found {}. Use {}--device cpu.",
           options.gpus == 0 ? "--device cuda" : fmt::format("--gpus {}", wanted), wanted,
           wanted == 1 ? "" : "s", findings(survey),
           usable.empty() ? "" : fmt::format("--gpus {} or ", usable.size()));
  }
}

// A launcher may show each rank all of its host's GPUs, or its own alone as number 0. So each takes
// the first that it sees and no lower rank has taken.
void Hardware::claim_gpu(const HardwareOptions& options, ProcessGroup& group) {
  const bool wants_one = may_use_gpus(options);
  const GpuSurvey survey = wants_one ? list_gpus(cuda_.timeout) : GpuSurvey{};
  const std::vector<Gpu> usable = survey.usable();
  constexpr std::size_t kUuidBytes = 16;
  std::string own;
  for (const Gpu& gpu : usable) own += cuda_module().uuid(gpu.ordinal);
  const std::vector<std::string> seen = group.all_gather_texts(own);
  std::set<std::string> taken;
  for (int rank = 0; rank < group.size(); ++rank) {
    for (std::size_t i = 0; i < seen[rank].size() / kUuidBytes; ++i) {
      if (!taken.insert(seen[rank].substr(i * kUuidBytes, kUuidBytes)).second) continue;
      if (rank == group.rank()) gpus_ = {usable[i]};
      break;
    }
  }
  if (!wants_one || has_gpus()) return;
  if (!taken.empty() || !may_fall_back_) {
    refuse(
        "each rank needs a GPU of its own, but found {}{}. Start one rank for each GPU, or use "
        "--device cpu.",
        findings(survey), usable.empty() ? "" : ", which lower ranks have taken");
  }
  description_ = in_vain(survey);
}

Placement Hardware::placement(bool sharding_pays) const {
  return first_shard().replicas > 1 && shard_first_layer_.value_or(sharding_pays)
             ? Placement::kSharded
             : Placement::kMirrored;
}

std::vector<Device> Hardware::make_devices() const {
  if (gpus_.empty()) {
    std::vector<Device> devices = cpu::make_devices(group_ == nullptr ? replicas_ : 1, threads_);
    if (group_ != nullptr) devices.front().collective = cpu::make_host_collective(*group_);
    return devices;
  }
  cuda::Settings settings{.ordinals = std::vector<int>(replicas_), .options = cuda_};
  for (int rank = 0; rank < replicas_; ++rank) {
    settings.ordinals[rank] = gpus_[rank % gpus_.size()].ordinal;
  }
  if (group_ != nullptr) {
    settings.transport = &group_->transport();
    settings.broadcast = [this](std::span<char> bytes) { group_->broadcast(bytes); };
  }
  std::vector<Device> devices = cuda_module().make_devices(settings);
  for (Device& device : devices) device.host_threads = threads_ / replicas_;
  return devices;
}

std::string describe_hardware(const HardwareOptions& options) {
  return Hardware(options).description();
}

}  // namespace sparsetrain
