// One program for all targets. FUZZ_TARGET chooses one, and FUZZ_SEEDS names a folder for its
// seeds. With no such target, it lists them.

#include <fmt/format.h>

#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.hpp"

namespace sparsetrain::fuzz {
namespace {

Target chosen_target;

void choose_target() {
  const char* name = std::getenv("FUZZ_TARGET");
  for (const Target& target : all_targets()) {
    if (name != nullptr && target.name == name) chosen_target = target;
  }
  if (chosen_target.read == nullptr) {
    for (const Target& target : all_targets()) fmt::print("{}\n", target.name);
    std::exit(name == nullptr ? 0 : 2);
  }
  if (const char* folder = std::getenv("FUZZ_SEEDS")) {
    int number = 0;
    for (const std::string& seed : chosen_target.seeds()) {
      write_file(fmt::format("{}/seed-{}", folder, number++), seed);
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  choose_target();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  accepts(chosen_target, {reinterpret_cast<const char*>(bytes), size});
  return 0;
}

}  // namespace sparsetrain::fuzz
