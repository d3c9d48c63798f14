#pragma once

#include <map>
#include <string>

#include "distributed/process_group.hpp"

namespace sparsetrain {

/// As text: flags with their values, and parts of the data with their fingerprints.
using Settings = std::map<std::string, std::string>;

/// Throws an InputError on all ranks, which names what differs and where, unless all have the same
/// settings. With no process group they are not even worked out.
void require_agreement(ProcessGroup* group, const std::function<Settings()>& settings);

}  // namespace sparsetrain
