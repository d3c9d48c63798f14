#pragma once

#include <cstdint>

#include "kernels/math/bf16.hpp"
#include "kernels/math/objective.hpp"
#include "kernels/math/range.hpp"

namespace sparsetrain {

/// A non-zero of a sparse line. Aligned so that one access moves it.
struct alignas(8) Entry {
  std::int32_t index;
  float value;
};

/// Pads a list of sampled outputs. Its logit is so low that its probability and delta are 0.
inline constexpr Entry kNoCandidate{-1, -1e30F};

/// Pads a ranking where too few outputs are left to fill it.
inline constexpr std::int32_t kNoOutput = -1;

/// Which rows of a table a replica holds: those whose id is `rank` modulo `owners`. A mirrored
/// table has one owner. Batches name rows by slot, so the step's kernels never meet ids or owners.
struct Ownership {
  std::int32_t rank = 0;
  std::int32_t owners = 1;

  constexpr bool owns(std::int32_t id) const { return owners == 1 || id % owners == rank; }
  constexpr std::int32_t slot(std::int32_t id) const { return owners == 1 ? id : id / owners; }
  constexpr Index id(Index slot) const { return slot * owners + rank; }

  /// How many of the ids below `limit` it owns.
  constexpr Index slots_below(Index limit) const { return (limit - rank + owners - 1) / owners; }
};

/// One of a RowTable's three arrays, as cells of the table's own type.
template <class Cell>
constexpr Cell* cells(float* array) {
  void* const untyped = array;  // reinterpret_cast is not constexpr, as device code needs.
  return static_cast<Cell*>(untyped);
}

/// A view of rows of weights with their optimizer's moments, in a back end's memory.
struct RowTable {
  float* weights = nullptr;

  // Each is null where nothing is trained, or where the optimizer has no use for it.
  float* first_moments = nullptr;
  float* second_moments = nullptr;

  /// [rows] The step that last wrote each row. The steps since then are applied whenever the row
  /// is read, unless it is settled(). Null where every step writes every row.
  std::int32_t* last_steps = nullptr;

  Index rows = 0;
  Index width = 0;
  Index stride = 0;  ///< cells from a row to the next, in all three arrays
  Ownership ownership{};
  Penalty penalty{};
  const float* penalty_scales = nullptr;  ///< [rows] what each row's is multiplied by; null for 1

  // Only the first layer's table may have these.
  bool is_bf16 = false;          ///< The three arrays hold Bf16: see cells().
  float* row_moments = nullptr;  ///< [rows] under row-wise Adagrad, in place of second moments

  constexpr Index cell_bytes() const { return is_bf16 ? 2 : 4; }

  /// Some columns of a table of floats.
  constexpr RowTable columns(Range some) const {
    RowTable part = *this;
    part.width = some.size();
    part.weights += some.begin;
    if (first_moments != nullptr) part.first_moments += some.begin;
    if (second_moments != nullptr) part.second_moments += some.begin;
    return part;
  }

  constexpr Penalty penalty_of_row(Index slot) const {
    if (penalty_scales == nullptr) return penalty;
    return {penalty.l1 * penalty_scales[slot], penalty.l2 * penalty_scales[slot]};
  }

  constexpr bool is_sharded() const { return ownership.owners > 1; }

  /// Whether its gradient is summed over the global batch by each replica, and never exchanged.
  constexpr bool takes_whole_batch() const {
    return last_steps != nullptr || is_sharded() || is_bf16 || row_moments != nullptr;
  }
};

/// Some rows of a table: those that `slots` lists or, where it is null, those from `first` on.
struct ChosenRows {
  RowTable table{};
  Index count = table.rows;
  Index first = 0;
  const std::int32_t* slots = nullptr;  ///< in the same memory as the table

  constexpr Index slot(Index i) const { return slots != nullptr ? slots[i] : first + i; }

  template <class Cell>
  constexpr Cell* weights(Index i) const {
    return cells<Cell>(table.weights) + slot(i) * table.stride;
  }
};

}  // namespace sparsetrain
