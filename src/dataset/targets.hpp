#pragma once

#include <memory>

#include "io/labels.hpp"
#include "sparse/remap.hpp"
#include "sparsetrain/schema.hpp"

namespace sparsetrain {

/// The labels as Examples::targets, for a model with this schema and loss. A matrix that serves as
/// it is, is not copied. Throws an InputError where they do not suit the model. Entries for
/// unknown ids, or beyond the outputs where the width is open, are left out and counted.
std::shared_ptr<const SparseMatrix> targets_for(const Labels& labels, const Schema& schema,
                                                Loss loss, Dropped* dropped = nullptr);

}  // namespace sparsetrain
