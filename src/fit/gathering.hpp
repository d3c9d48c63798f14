#pragma once

#include <functional>
#include <vector>

#include "distributed/process_group.hpp"
#include "model/weights.hpp"

namespace sparsetrain {

using Sources = std::vector<const WeightSource*>;

/// All ranks call it, and `use` runs on rank 0 alone. Where the table is `sharded`, each of `own`
/// has only this rank's share of it. `use` is given sources that fetch the others' rows as they are
/// read, so that no rank holds more than a block of them. If `use` cannot write its file, or meets
/// NaN, all ranks throw that error, and can go on working together.
void use_on_first_rank(ProcessGroup& group, bool sharded, const Sources& own,
                       const std::function<void(const Sources&)>& use);

/// Each rank does its own `work`. If any throws NotFinite or a WriteError, all throw that.
void save_together(ProcessGroup& group, const std::function<void()>& work);

}  // namespace sparsetrain
