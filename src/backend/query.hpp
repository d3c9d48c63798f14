#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>

#include "kernels/math/row_table.hpp"
#include "sparse/sparse_matrix.hpp"

namespace sparsetrain {

struct RowSums;

/// What a Query asked for, of some consecutive rows among those that are scored.
struct ScoredRows {
  Index first = 0;
  Index count = 0;
  std::span<const float> outputs{};  ///< [count, outputs]

  /// [count, top_k] The largest outputs, best first; of equal ones, the lower position. NaNs,
  /// -infinity and excluded outputs are left out, so a row may end in kNoOutput with values of NaN.
  std::span<const Entry> best{};

  const RowSums* sums = nullptr;           ///< [count]
  std::span<const float> target_logits{};  ///< one for each target, row after row
};

/// What a scoring pass hands to the host. Wide outputs take far longer to download than to compute,
/// so the back end reduces them where they lie. All that this views outlives the pass.
struct Query {
  bool outputs = false;
  Index top_k = 0;                         ///< at most the outputs
  const SparseMatrix* excluded = nullptr;  ///< [examples, outputs] what a row's ranking leaves out
  std::span<const std::uint8_t>
      barred{};       ///< [outputs] 1 for what all rankings leave out, or empty
  bool sums = false;  ///< with the target logits

  /// Needed for any of those. Replicas call it at the same time, each on its own thread.
  std::function<void(const ScoredRows&)> visit{};

  /// For the AUC: a row of ascending scores for each output. After the pass each replica gives, for
  /// each output, the sum over its rows of half_wins_of() their comparable_score().
  const SparseMatrix* rivals = nullptr;
  std::function<void(std::span<const std::uint64_t>)> add_half_wins{};

  bool needs_sums() const { return sums || rivals != nullptr; }
};

/// Asks for all outputs, and copies them to `to`, [scored rows, outputs].
inline Query outputs_into(float* to) {
  return {.outputs = true, .visit = [to](const ScoredRows& rows) {
            std::ranges::copy(rows.outputs,
                              to + rows.first * (std::ssize(rows.outputs) / rows.count));
          }};
}

}  // namespace sparsetrain
