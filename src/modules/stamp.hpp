#pragma once

// Whatever includes this is compiled again after each commit.
#include "sparsetrain_commit.h"

namespace sparsetrain {

constexpr const char* kBuildStamp = SPARSETRAIN_VERSION ", commit " SPARSETRAIN_COMMIT;

}  // namespace sparsetrain

/// Every module has it.
extern "C" [[gnu::visibility("default")]] const char* sparsetrain_module_stamp();
