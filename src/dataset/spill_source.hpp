#pragma once

#include "dataset/row_source.hpp"

namespace sparsetrain {

/// Rows beyond `memory_limit`, which `read` fetches from disk. `features` is their fingerprint, and
/// `file` is for messages. So many `readers` decode the chunks of a window for training.
Source spill_source(std::string file, std::vector<RowSource::ChunkInfo> chunks,
                    std::function<Chunk(Range rows, Need)> read, Index memory_limit,
                    std::string features, Index readers = loader_threads());

}  // namespace sparsetrain
