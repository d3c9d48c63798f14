// One rank of a check of real NCCL. Rank 0 passes the group's id to the others through a file.

#include <fmt/format.h>

#include <filesystem>
#include <iostream>
#include <thread>

#include "backend/cuda/module.hpp"
#include "base/bytes.hpp"
#include "base/input_file.hpp"
#include "io/bytes/atomic_file.hpp"
#include "tests/backend/cuda/nccl_rank.hpp"

namespace sparsetrain::testing {
namespace {

cuda::NcclId share_id(int rank, const std::filesystem::path& path) {
  cuda::NcclId id{};
  if (rank == 0) {
    id = cuda::make_nccl_id();
    AtomicFile file(path);
    file.append(bytes_in(id));
    file.commit();
    return id;
  }
  for (int tries = 0; tries < 300 && !std::filesystem::exists(path); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  InputFile(path).read(0, std::as_writable_bytes(std::span(id)));
  return id;
}

bool check_rank(const std::vector<std::string>& arguments) {
  if (arguments.size() != 4) throw Error("usage: nccl_rank RANK RANKS ID_FILE graphs|launches");
  const Shard place{std::stoi(arguments[0]), std::stoi(arguments[1])};
  const GpuSurvey survey = sparsetrain_cuda_module()->list_devices(60);
  if (survey.gpus.empty()) throw Error("there is no GPU: " + survey.problem);
  const int ordinal = place.rank % static_cast<int>(survey.gpus.size());
  const float difference =
      train_as_rank(ordinal, place, share_id(place.rank, arguments[2]), arguments[3] == "graphs");
  fmt::print("rank {} on GPU {}: weights within {:.1e} of one CPU's\n", place.rank, ordinal,
             difference);
  return difference < 1e-4;
}

}  // namespace
}  // namespace sparsetrain::testing

int main(int argc, char** argv) {
  try {
    return sparsetrain::testing::check_rank({argv + 1, argv + argc}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
