#pragma once

#include <memory>

#include "backend/transport.hpp"
#include "sparsetrain/ranks.hpp"

// All that the library sees of the MPI module. It names no MPI type.

namespace sparsetrain::mpi {

struct Module {
  std::unique_ptr<Transport> (*join)(Ranks::OnLost on_lost);
};

}  // namespace sparsetrain::mpi

extern "C" [[gnu::visibility("default")]] const sparsetrain::mpi::Module* sparsetrain_mpi_module();
