#pragma once

#include <cstdint>
#include <vector>

#include "dataset/dataset_contents.hpp"
#include "fit/fit_task.hpp"

// A network that has converged on some rows learns badly from those rows and new ones together: the
// old rows give it no gradient, and it ends well below a fresh network. Shrinking its weights first
// closes that gap (Ash and Adams, "On Warm-Starting Neural Network TrainConfig", 2020), but would
// make it forget rows that are not shown again. So a model keeps a MinHash sketch of its training
// data.

namespace sparsetrain {

using Sketch = std::vector<std::uint64_t>;

/// Whether validation, and not the number of epochs, is likely to end the fit.
bool runs_to_convergence(const FitTask& task);

/// The least hashes, in ascending order, of the rows that occur once or, where the labels are the
/// features, of the pairs of row and item.
Sketch sketch_of(const ModelRows& rows);

/// The share by which to shrink a model of the `earlier` data: 0 unless `today` repeats most of it
/// and is not the same.
double shrink_for(const Sketch& earlier, const Sketch& today);

}  // namespace sparsetrain
