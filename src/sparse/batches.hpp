#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/arithmetic.hpp"
#include "kernels/math/row_table.hpp"
#include "kernels/math/tied_batch.hpp"
#include "sparse/sparse_matrix.hpp"

namespace sparsetrain {

/// A view of rows in memory.
struct Examples {
  const SparseMatrix* features = nullptr;

  /// [rows, outputs] What each output should be, whatever the task: a class is a single 1, and a
  /// binary task's negative row is empty. Null where that is not known.
  const SparseMatrix* targets = nullptr;

  std::span<const float> weights{};     ///< [rows] of each row's loss; empty for all 1
  std::span<const float> row_scales{};  ///< [rows] of each row's features; empty for all 1

  // If not 0, the array never changes under this number, so a device can keep its copy.
  std::uint64_t weights_identity = 0;
  std::uint64_t scales_identity = 0;
};

/// Some of the examples' rows, in the order in which they are taken.
struct Rows {
  Examples examples{};
  std::span<const std::int32_t> order{};
  const SparseMatrix* seen =
      nullptr;  ///< the items that each row has met, where those are not just its features

  /// The values of each row's labels for which the model has no output. Null for none.
  const SparseMatrix* missed = nullptr;

  const SparseMatrix* seen_items() const { return seen != nullptr ? seen : examples.features; }

  Index count() const { return std::ssize(order); }
};

/// Some examples, in the order in which they are taken, cut into global batches. The last batch
/// may be short.
struct Batches {
  Examples examples;
  std::span<const std::int32_t> order;
  Index batch_size = 1;

  /// Under sampled softmax, [count(), candidates_a_batch]: the outputs that each batch is trained
  /// on, each with what is added to its logit, and then kNoCandidate. The targets' columns are then
  /// positions among their batch's candidates.
  std::span<const Entry> candidates{};
  Index candidates_a_batch = 0;

  /// If not 0, most_nonzeros() of these batches or of more that they are part of. cuSPARSE pads
  /// each batch to that count, so with this its bits do not depend on where an epoch is cut.
  Index known_most_nonzeros = 0;
  std::optional<Index> known_most_targets{};  ///< the same of the targets

  TiedLayout tied{};      ///< of TiedBatches, in host memory
  bool is_share = false;  ///< The features are known to be only those that this rank owns.

  Index count() const { return divide_up(std::ssize(order), batch_size); }

  Batches part(Range batches) const {
    const Index first = batches.begin * batch_size;
    const Index end = std::min(batches.end * batch_size, std::ssize(order));
    TiedLayout links = tied;
    if (tied.users > 0) {
      links.all_users =
          std::min(batches.end * tied.users, tied.all_users) - batches.begin * tied.users;
      links.link_starts += batches.begin * tied.users;
      links.links += *links.link_starts - *tied.link_starts;
    }
    return {
        examples,
        order.subspan(first, end - first),
        batch_size,
        candidates.subspan(batches.begin * candidates_a_batch, batches.size() * candidates_a_batch),
        candidates_a_batch,
        known_most_nonzeros,
        known_most_targets,
        links,
        is_share};
  }

  std::span<const std::int32_t> rows(Index batch) const {
    const Range range = piece(std::ssize(order), batch_size, batch);
    return order.subspan(range.begin, range.size());
  }

  /// The non-zeros that the fullest batch has of `matrix`, by which back ends size their buffers.
  Index most_nonzeros(const SparseMatrix& matrix) const {
    Index most = 0;
    for (Index batch = 0; batch < count(); ++batch) {
      Index total = 0;
      const Range places = piece(std::ssize(order), batch_size, batch);
      for (Index i = places.begin; i < places.end; ++i) {
        if (i + 32 < std::ssize(order)) __builtin_prefetch(&matrix.offsets[order[i + 32]]);
        total += matrix.row(order[i]).size();
      }
      most = std::max(most, total);
    }
    return most;
  }
  Index most_nonzeros() const {
    return known_most_nonzeros > 0 ? known_most_nonzeros : most_nonzeros(*examples.features);
  }
  Index most_targets() const {
    if (known_most_targets) return *known_most_targets;
    return examples.targets == nullptr ? 0 : most_nonzeros(*examples.targets);
  }
};

enum class Fetch { kColumns, kColumnsAndValues };

/// Calls `visit(column, value)` for the non-zeros of rows[i]. Shuffled rows lie anywhere in
/// memory, so it also asks for those that are coming.
template <Fetch kFetch = Fetch::kColumnsAndValues, class Visit>
void visit_row(const SparseMatrix& features, std::span<const std::int32_t> rows, Index i,
               const Visit& visit) {
  const std::int32_t* const indices = features.indices.data();
  const float* const values = features.values.data();
  if (i + 12 < std::ssize(rows)) __builtin_prefetch(features.offsets.data() + rows[i + 12]);
  if (i + 5 < std::ssize(rows)) {
    const Range coming = features.row(rows[i + 5]);
    for (Index k = coming.begin / 16 * 16; k < std::min(coming.end, coming.begin + 256); k += 16) {
      __builtin_prefetch(indices + k);
      if (kFetch == Fetch::kColumnsAndValues) __builtin_prefetch(values + k);
    }
  }
  const Range row = features.row(rows[i]);
  for (Index k = row.begin; k < row.end; ++k) visit(indices[k], values[k]);
}

/// One replica's part of every batch. All shards have the same length, the short last batch's
/// too: real rows fill them in rank order, and what is left over is padding.
struct Shard {
  int rank = 0;
  int replicas = 1;

  Index length(Index batch_size) const { return divide_up(batch_size, replicas); }

  /// The positions, in a batch of `real_rows`, of the rows that this shard holds.
  Range real_part(Index batch_size, Index real_rows) const {
    return piece(real_rows, length(batch_size), rank);
  }
};

}  // namespace sparsetrain
