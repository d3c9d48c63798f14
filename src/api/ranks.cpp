#include "sparsetrain/ranks.hpp"

#include <chrono>
#include <cstdlib>
#include <future>

#include "base/errors.hpp"
#include "distributed/agreement.hpp"
#include "distributed/mpi/module.hpp"
#include "distributed/process_group.hpp"
#include "io/formats/numbers.hpp"
#include "modules/modules.hpp"

namespace sparsetrain {
namespace {

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

bool works_alone() {
  const char* value = std::getenv("SPARSETRAIN_ALONE");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

[[noreturn]] void refuse_launch(std::string_view problem, std::string_view remedy) {
  refuse(
      "this is one of {} tasks, but {}. {} For tasks that each work alone, set "
      "SPARSETRAIN_ALONE=1.",
      Ranks::launched(), problem, remedy);
}

[[noreturn]] void refuse_strangers() {
  refuse_launch("MPI cannot reach the others",
                "Use srun --mpi=pmix, or the mpirun of the MPI that sparsetrain was built with.");
}

const mpi::Module& load_mpi() {
  const OpenedModule opened = open_module("mpi");
  if (opened.handle == nullptr) {
    refuse_launch(fmt::format("the MPI module cannot be loaded ({})", opened.problem),
                  "Install it, or install Open MPI and build again.");
  }
  return *opened.function<decltype(sparsetrain_mpi_module)>("sparsetrain_mpi_module")();
}

// Until all have joined there are no heartbeats, and MPI would wait for ever.
std::unique_ptr<Transport> join_in_time(const Ranks::OnLost& on_lost) {
  static constexpr std::chrono::seconds kLimit{300};
  std::future<void> timer;  // It outlives the promise, whose end wakes it.
  std::promise<void> joining;
  timer = std::async(std::launch::async, [&on_lost, ended = joining.get_future()] {
    if (ended.wait_for(kLimit) == std::future_status::ready || !on_lost) return;
    on_lost(Error(fmt::format("the ranks have not all met within {} s. Check that each has "
                              "started, and that no firewall stands between the hosts.",
                              kLimit.count())),
            true);
  });
  return load_mpi().join(on_lost);
}

}  // namespace

// Open MPI's, MPICH's and srun's. SLURM_NTASKS would not do: a batch script has it too.
int Ranks::launched() {
  if (works_alone()) return 1;
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* count = std::getenv(variable)) {
      return std::max(static_cast<int>(parsing::whole_from(count).value_or(1)), 1);
    }
  }
  return 1;
}

// torchrun and the Kubernetes operators set the first pair, and Hydra with -pmi-port the second.
std::optional<int> Ranks::place_among_copies() {
  if (works_alone() || launched() > 1) return std::nullopt;
  const auto number = [](const char* variable) {
    return is_set(variable)
               ? static_cast<int>(parsing::whole_from(std::getenv(variable)).value_or(0))
               : 0;
  };
  if (number("WORLD_SIZE") > 1) return number("RANK");
  return is_set("PMI_PORT") ? std::optional(number("PMI_ID")) : std::nullopt;
}

Ranks::Ranks(const OnLost& on_lost) {
  // Open MPI would abort the process under an srun that offers it no way to the others.
  if (launched() > 1 && !is_set("PMIX_RANK") && !is_set("PMI_RANK")) refuse_strangers();
  group_ = std::make_shared<ProcessGroup>(join_in_time(on_lost));
  if (launched() > 1 && size() == 1) refuse_strangers();
  require_agreement(group_.get(), [] { return Settings{{"build of sparsetrain", build_stamp()}}; });
}

int Ranks::rank() const { return group_->rank(); }

int Ranks::size() const { return group_->size(); }

void Ranks::set_timeout(double seconds) const {
  constexpr double kLeast = 2;  // Four heartbeats.
  if (!(seconds >= kLeast)) {
    refuse("--rank-timeout must be {} or more seconds, not {}.", kLeast, seconds);
  }
  group_->transport().set_timeout(seconds);
}

void Ranks::together(const std::function<void()>& work) const { group_->run_collectively(work); }

}  // namespace sparsetrain
