#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/math/range.hpp"
#include "kernels/math/row_table.hpp"
#include "kernels/math/step_state.hpp"

// A tied model's step. An item is a row with one feature, so the table takes items and users in one
// batch, forward and back, as it takes any rows. Every replica gets all the sums, takes
// the loss of its own users, and all-reduces the deltas. About 32 hidden items of a long history
// are sampled, and a user's loss is divided by the fourth root of the history's length.

namespace sparsetrain {

/// A batch's rows are its negatives, then its users, and then their targets. Any may be empty.
struct TiedLayout {
  Index negatives = 0;
  Index users = 0;

  /// Of all users, batch after batch: each has the negatives that it has met and then its targets,
  /// by their rows in its batch. A target's value is its weight.
  Index all_users = 0;
  const Index* link_starts = nullptr;  ///< [all_users + 1]
  const Entry* links = nullptr;        ///< from link_starts[0] on

  constexpr Index first_target() const { return negatives + users; }
};

/// Rows that are scaled to one length, in place. A row of zeros stays so.
struct Vectors {
  float* values = nullptr;  ///< [rows, width]
  Index rows = 0;
  Index width = 0;
  float length = 1;             ///< The product of two such vectors is a logit.
  const float* bias = nullptr;  ///< is first added to the rows of `users`
  Range users{};
  float* factors = nullptr;  ///< [rows] what each was multiplied by; may be null

  constexpr float* row(Index i) const { return values + i * width; }
  constexpr bool is_user(Index i) const { return i >= users.begin && i < users.end; }
  constexpr float factor_for(float squares) const {
    return squares == 0 ? 0 : length / std::sqrt(squares);
  }
};

/// What one target adds to its user's loss.
struct Contrast {
  float loss;
  float slope;  ///< by the target's logit
  float share;  ///< The slope by a negative's logit is this times its exp(logit).
};

/// Where one replica's part of the step lies. It has all vectors, and takes the loss of some users.
struct TiedStep {
  TiedLayout layout{};  ///< of the pass, in the back end's memory
  Vectors vectors{};
  Range own{};              ///< its users' rows
  float* logits = nullptr;  ///< [own, negatives] and then their deltas
  float* pulls = nullptr;   ///< [own, width] what its targets add to each user's delta
  float* deltas = nullptr;  ///< [rows, width] by the rows' sums, from its own users' loss
  const StepState* state = nullptr;
  std::int32_t first_batch = 0;  ///< StepState::batches_done when the pass begins

  constexpr Index users_before() const {
    return (state->batches_done - first_batch) * layout.users;
  }
  constexpr Index real_users() const {
    const Index left = layout.all_users - users_before();
    return left < layout.users ? left : layout.users;
  }
  constexpr bool is_real(Index row) const { return row - layout.negatives < real_users(); }

  /// The positions in TiedLayout::links of those of a real user.
  constexpr Range links_of(Index row) const {
    const Index* start = layout.link_starts + users_before() + row - layout.negatives;
    return {start[0] - layout.link_starts[0], start[1] - layout.link_starts[0]};
  }
};

}  // namespace sparsetrain
