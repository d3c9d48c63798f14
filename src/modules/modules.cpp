#include "modules/modules.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "modules/stamp.hpp"

namespace sparsetrain {

const char* build_stamp() { return kBuildStamp; }

void* OpenedModule::symbol(const char* name) const { return dlsym(handle, name); }

OpenedModule open_module(std::string_view name) {
  const std::string file = fmt::format("libsparsetrain_{}.so", name);
  // MPI's own plug-ins look for its symbols in the global scope.
  OpenedModule opened{dlopen(file.c_str(), name == "mpi" ? RTLD_NOW | RTLD_GLOBAL : RTLD_NOW)};
  if (opened.handle == nullptr) return {.problem = dlerror()};
  auto* stamp = opened.function<decltype(sparsetrain_module_stamp)>("sparsetrain_module_stamp");
  const std::string_view theirs = stamp != nullptr ? stamp() : "an earlier build";
  if (theirs == kBuildStamp) return opened;
  return {.problem =
              fmt::format("{} is from {}, but this program is from {}", file, theirs, kBuildStamp)};
}

}  // namespace sparsetrain
