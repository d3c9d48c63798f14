#include "modules/stamp.hpp"

const char* sparsetrain_module_stamp() { return sparsetrain::kBuildStamp; }
