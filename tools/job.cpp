#include "tools/job.hpp"

#include <fmt/format.h>

#include <cstdlib>

namespace sparsetrain::command {

// mpirun removes its PMIx folder, and so the mark, when the job ends.
void warn_of_second_join() {
  const char* folder = std::getenv("PMIX_SERVER_TMPDIR");
  const char* job = std::getenv("PMIX_NAMESPACE");
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  if (folder == nullptr || job == nullptr || rank == nullptr || std::string_view(rank) != "0")
    return;
  std::error_code error;
  const std::string mark = fmt::format("{}/sparsetrain-joined-{}", folder, job);
  if (std::filesystem::create_directory(mark, error) || error) return;
  Console(false).warn(
      "These tasks have already joined for an earlier command, and Open MPI may abort a second. "
      "Give each command its own mpirun, or set SPARSETRAIN_ALONE=1 for one that works alone.");
}

void require_single_copy(Console& console) {
  const std::optional<int> place = Ranks::place_among_copies();
  if (!place) return;
  const std::string problem =
      "launcher such as torchrun, whose copies cannot train one model together. Start one copy "
      "with "
      "--gpus, or use mpirun or srun. For copies that each train a model of their own, set "
      "SPARSETRAIN_ALONE=1.";
  if (*place > 0) throw InputError(fmt::format("this is copy {} under a {}", *place, problem));
  console.warn("This is the first copy under a " + problem);
}

void join_job(const std::optional<Ranks>& ranks, CommonFlags& flags) {
  if (ranks) ranks->set_timeout(flags.rank_timeout);
  flags.trainer.hardware.ranks = ranks;
}

bool is_first_rank(const CommonFlags& flags) {
  return !flags.trainer.hardware.ranks || flags.trainer.hardware.ranks->rank() == 0;
}

void check_on_first_rank(const CommonFlags& flags, const std::function<void()>& check) {
  if (!flags.trainer.hardware.ranks) return check();
  flags.trainer.hardware.ranks->together([&] {
    if (is_first_rank(flags)) check();
  });
}

}  // namespace sparsetrain::command
