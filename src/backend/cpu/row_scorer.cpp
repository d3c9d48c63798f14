#include "backend/cpu/row_scorer.hpp"

#include "backend/cpu/work_split.hpp"
#include "base/ranking.hpp"

namespace sparsetrain::cpu {
namespace {

RowSums sums_of(std::span<const float> logits, bool is_softmax) {
  const float largest = std::ranges::max(logits);
  double total = 0;
  std::int32_t above_zero = 0;
  for (const float logit : logits) {
    total += total_term(is_softmax, logit, largest);
    above_zero += logit > 0 ? 1 : 0;
  }
  return finish_sums(is_softmax, largest, above_zero, total);
}

}  // namespace

void RowScorer::begin_pass(const NetworkView& network, const Pass& pass) {
  pass_ = &pass;
  if (pass.query == nullptr) return;
  last_ = &network.layers.back();
  is_softmax_ = network.objective.is_softmax();
  best_.resize(pass.shard_rows() * query().top_k);
  sums_.resize(pass.shard_rows());
  half_wins_.assign(query().rivals == nullptr ? 0 : last_->width(), 0);
}

std::span<const float> RowScorer::outputs_of(Index i) const {
  return std::span(last_->outputs + i * last_->width(), last_->width());
}

void RowScorer::answer(Index batch) {
  const Range places = pass_->own_places(batch);
  const Index count = places.size();
  if (count == 0) return;
  const std::span<const std::int32_t> rows = pass_->batches.order.subspan(places.begin, count);
  const bool sums = query().sums || (query().rivals != nullptr && is_softmax_);
  if (sums || query().top_k > 0) {
    const EvenRuns runs({0, count}, 16 * last_->width(), pool_.threads());
    pool_.run(runs.count(), [&](Index task, int) {
      for (Index i = runs.run(task).begin; i < runs.run(task).end; ++i) {
        if (sums) sums_[i] = sums_of(outputs_of(i), is_softmax_);
        if (query().top_k > 0) rank(i, rows[i]);
      }
    });
  }
  if (query().rivals != nullptr) count_half_wins(count);
  target_logits_.clear();
  for (Index i = 0; query().sums && i < count; ++i) {
    for (const std::int32_t column : pass_->batches.examples.targets->columns_of(rows[i])) {
      target_logits_.push_back(outputs_of(i)[column]);
    }
  }
  if (!query().visit) return;
  query().visit({.first = places.begin,
                 .count = count,
                 .outputs = std::span(last_->outputs, query().outputs ? count * last_->width() : 0),
                 .best = std::span(best_).first(count * query().top_k),
                 .sums = query().sums ? sums_.data() : nullptr,
                 .target_logits = target_logits_});
}

void RowScorer::rank(Index i, std::int32_t row) {
  const SparseMatrix* excluded = query().excluded;
  const auto columns =
      excluded != nullptr ? excluded->columns_of(row) : std::span<const std::int32_t>();
  const auto is_excluded = [&](Index column) {
    return (!query().barred.empty() && query().barred[column] != 0) ||
           std::ranges::binary_search(columns, column);
  };
  const std::span<Entry> best = std::span(best_).subspan(i * query().top_k, query().top_k);
  std::ranges::fill(best.subspan(rank_largest(outputs_of(i), is_excluded, best)),
                    Entry{kNoOutput, NAN});
}

void RowScorer::count_half_wins(Index rows) {
  const EvenRuns runs({0, last_->width()}, 64 * rows, pool_.threads());
  pool_.run(runs.count(), [&](Index task, int) {
    for (Index output = runs.run(task).begin; output < runs.run(task).end; ++output) {
      const std::span<const float> rivals = query().rivals->values_of(output);
      std::uint64_t half_wins = 0;
      for (Index i = 0; i < rows && !rivals.empty(); ++i) {
        half_wins += half_wins_of(rivals.data(), std::ssize(rivals),
                                  comparable_score(is_softmax_, outputs_of(i)[output], sums_[i]));
      }
      half_wins_[output] += half_wins;
    }
  });
}

void RowScorer::end_pass() {
  if (pass_->query != nullptr && query().rivals != nullptr) query().add_half_wins(half_wins_);
}

}  // namespace sparsetrain::cpu
