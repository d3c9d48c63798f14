#include <fmt/format.h>

#include "kernels/cpu/kernels.hpp"
#include "modules/modules.hpp"
#include "sparsetrain/devices.hpp"

namespace sparsetrain {

std::string describe_build() {
  std::string text = fmt::format("sparsetrain {}\nbuild: {}\nvectors: {}", SPARSETRAIN_VERSION,
                                 build_stamp(), cpu::best_kernels().instruction_set);
  for (const char* name : {"cuda", "mpi", "parquet"}) {
    const OpenedModule module = open_module(name);
    text += fmt::format("\n{}: {}", name,
                        module.handle != nullptr ? "found" : "not usable (" + module.problem + ")");
  }
  return text;
}

}  // namespace sparsetrain
