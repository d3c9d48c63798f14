#pragma once

#include <cstdint>
#include <vector>

#include "dataset/encoded_data.hpp"

// A network that has converged on some rows learns badly from those rows and new ones together: the
// old rows give it no gradient, and it ends well below a fresh network. Shrinking its weights first
// closes that gap (Ash and Adams, "On Warm-Starting Neural Network TrainConfig", 2020), but would
// make it forget rows that are not shown again. So a model keeps a MinHash sketch of its training
// data.

namespace sparsetrain {

using Sketch = std::vector<std::uint64_t>;

/// The least hashes, in ascending order, of the rows that occur once or, where the labels are the
/// features, of the pairs of row and item.
Sketch sketch_of(const EncodedData& rows);

/// The share by which to shrink a model of the `earlier` data: 0 unless `today` repeats most of it
/// and is not the same.
double shrink_for(const Sketch& earlier, const Sketch& today);

}  // namespace sparsetrain
