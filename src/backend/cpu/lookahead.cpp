#include "backend/cpu/lookahead.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "kernels/cpu/kernels.hpp"
#include "kernels/math/advance.hpp"

namespace sparsetrain::cpu {

void Lookahead::begin_pass(const Pass& pass, const RowTable& table, const StepState& state,
                           int threads) {
  // One thread sweeps, at about the cost for each non-zero of updating eight weights.
  pays_ = pass.purpose == Purpose::kTrain && table.last_steps != nullptr && can_foresee(state) &&
          table.width >= Index{8} * threads;
  if (!pays_) return;
  batches_ = pass.batches;
  ownership_ = table.ownership;
  window_ = state.window;
  covered_ = {};
  // Each sweep starts up to kLongIdle batches past those that it covers, so longer ones waste less.
  constexpr Index kBytes = 16 << 20;
  span_ = std::clamp<Index>(kBytes / (pass.most_nonzeros + 1), kLongIdle, 16 * kLongIdle);
  span_ = std::min(span_, batches_.count());
  starts_.resize(span_);
  idle_steps_.reserve(span_ * pass.most_nonzeros + 1);
  slots_.reserve(pass.most_nonzeros);
  last_seen_.reserve(table.rows);
}

void Lookahead::cover(Range batches) {
  if (!pays_ || batches.end <= covered_.end) return;
  covered_ = {batches.begin, std::min(batches.begin + span_, batches_.count())};
  const Index horizon = std::min(covered_.end + kLongIdle, batches_.count());
  if (clock_ + kLongIdle + horizon - covered_.begin > std::numeric_limits<std::uint16_t>::max()) {
    std::fill(last_seen_.begin(), last_seen_.end(), 0);
    clock_ = 0;
  }
  clock_ += kLongIdle;  // What earlier sweeps saw now seems far off.
  std::uint8_t* next = idle_steps_.data();
  for (Index batch = horizon - 1; batch >= covered_.begin; --batch) {
    if (batch >= covered_.end) {
      sweep(batch, next);
    } else {
      starts_[batch - covered_.begin] = next - idle_steps_.data();
      next = sweep(batch, next);
    }
  }
}

std::uint8_t* Lookahead::sweep(Index batch, std::uint8_t* idle_steps) {
  const std::uint16_t now = ++clock_;
  // A row that no batch in sight touches may be read when the pass ends. Its drift can be added
  // only if that has stopped changing by then.
  const bool drift_ends = window_ <= std::min(kLongIdle, batches_.count() - 1 - batch);
  const std::uint8_t out_of_sight = drift_ends ? kLongIdle : 0;
  const std::span<const std::int32_t> rows = batches_.rows(batch);
  const Ownership ownership = ownership_;
  std::int32_t* const slots = slots_.data();
  Index count = 0;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    visit_row<Fetch::kColumns>(*batches_.examples.features, rows, i, [&](std::int32_t id, float) {
      // Ownership is a coin toss, so write always and advance without a branch.
      slots[count] = ownership.slot(id);
      count += static_cast<Index>(ownership.owns(id));
    });
  }
  // In a loop of their own, these reads from all over the table overlap.
  std::uint16_t* const last_seen = last_seen_.data();
  for (Index k = 0; k < count; ++k) {
    const auto idle = static_cast<std::uint16_t>(now - std::exchange(last_seen[slots[k]], now) - 1);
    idle_steps[k] = idle < kLongIdle ? idle : out_of_sight;
  }
  return idle_steps + count;
}

}  // namespace sparsetrain::cpu
