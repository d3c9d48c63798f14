#pragma once

#include <string>
#include <string_view>

// CUDA, MPI and Arrow are each linked by a module alone, libsparsetrain_NAME.so, so that a program
// starts without them. A module shares C++ types with the library, so it must be of the same build.

namespace sparsetrain {

/// The release and its commit.
const char* build_stamp();

struct OpenedModule {
  void* handle = nullptr;
  std::string problem{};  ///< Why there is no handle.

  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }
  void* symbol(const char* name) const;
};

/// It is never unloaded: the exit handlers of CUDA and MPI need it.
OpenedModule open_module(std::string_view name);

}  // namespace sparsetrain
