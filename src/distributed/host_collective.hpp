#pragma once

#include <memory>

#include "backend/collective.hpp"
#include "distributed/process_group.hpp"

namespace sparsetrain::cpu {

/// This process's end of an exchange between processes. Its sums have the bits of those between as
/// many threads.
std::unique_ptr<Collective> make_host_collective(ProcessGroup& group);

}  // namespace sparsetrain::cpu
