#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sparse/batches.hpp"

namespace sparsetrain {

struct RowStream;

/// What a visitor reads. With kLabels, the features and their scales may be absent.
enum class Need { kLabels, kAll };

/// Some rows of a data set: in memory or, if there is a `stream`, in that alone.
struct Rows {
  using Visit = std::function<void(const Rows&)>;

  Examples examples{};
  std::span<const std::int32_t> order{};
  const SparseMatrix* seen = nullptr;  ///< for each row, the outputs that rankings leave out
  const RowStream* stream = nullptr;

  Index count() const;

  /// Shows them all in order, some at a time, in memory. Where they are cut depends on the data and
  /// its memory limit alone, so all ranks of a job make the same calls.
  void for_each(Need need, const Visit& visit) const;
};

/// Rows beyond memory, in chunks that can be read in any order and by any thread.
struct RowStream {
  struct Chunk {
    Range place;  ///< among the data set's rows
    Index rows;   ///< those of them that this stream has
    Index bytes;  ///< that all of them take in memory
  };

  /// Texts that differ where the rows do.
  struct Checksums {
    std::string features{};
    std::string labels{};
    std::string weights{};
    std::string choice{};  ///< of rows
  };

  std::vector<Chunk> chunks{};  ///< in the files' order
  std::function<void(Index chunk, Need, const Rows::Visit&)> read{};
  Index memory_limit = 0;
  Checksums checksums{};

  Index rows() const;

  // Two windows for training and two for scoring leave an eighth of the limit to the chunks that
  // are being read.
  Index training_window_bytes() const { return memory_limit / 8 * 3; }
  Index scoring_window_bytes() const { return memory_limit / 16; }

  /// The same chunks, each of which `change` alters as it is read, and then shows to `visit`.
  using Change = std::function<void(Index chunk, Rows rows, const Rows::Visit& visit)>;
  RowStream through(Change change) const;
};

}  // namespace sparsetrain
