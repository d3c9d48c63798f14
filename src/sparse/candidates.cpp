#include "sparse/candidates.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/machine.hpp"
#include "base/radix_sort.hpp"
#include "kernels/math/random_keys.hpp"

namespace sparsetrain {
namespace {

/// The outputs of one batch, ascending. `ids` and `spare` are scratch.
std::span<const std::int32_t> choose_outputs(const Batches& batches, Index batch, Index draws,
                                             std::uint64_t key, std::vector<std::int32_t>& ids,
                                             std::vector<std::int32_t>& spare) {
  const SparseMatrix& targets = *batches.examples.targets;
  const std::span<const std::int32_t> rows = batches.rows(batch);
  const auto outputs = static_cast<std::uint64_t>(targets.columns);
  const std::uint64_t batch_key = subkey(key, batch);
  ids.clear();
  for (Index i = 0; i < draws; ++i) {
    ids.push_back(
        static_cast<std::int32_t>(draws == targets.columns ? i : subkey(batch_key, i) % outputs));
  }
  for (Index i = 0; i < std::ssize(rows); ++i) {
    visit_row<Fetch::kColumns>(targets, rows, i,
                               [&](std::int32_t id, float) { ids.push_back(id); });
  }
  spare.resize(ids.size());
  const std::span<std::int32_t> sorted = radix_sort(
      std::span(ids), std::span(spare), targets.columns, [](std::int32_t id) { return id; });
  return {sorted.begin(), std::unique(sorted.begin(), sorted.end())};
}

/// For each output, the log of the chance that a row lacks it.
Array<float> log_absences(const Batches& batches) {
  const SparseMatrix& targets = *batches.examples.targets;
  Array<std::int32_t> counts(targets.columns);
  for (Index i = 0; i < std::ssize(batches.order); ++i) {
    visit_row<Fetch::kColumns>(targets, batches.order, i,
                               [&](std::int32_t id, float) { ++counts[id]; });
  }
  Array<float> logs(targets.columns);
  std::transform(counts.begin(), counts.end(), logs.begin(), [&](std::int32_t count) {
    const double share = count / static_cast<double>(batches.order.size());
    return static_cast<float>(std::log1p(-std::min(share, 1 - 1e-15)));
  });
  return logs;
}

}  // namespace

Candidates::Candidates(const Batches& batches, Index draws, std::uint64_t key) : batches_(batches) {
  const SparseMatrix& targets = *batches.examples.targets;
  draws = std::min(draws, targets.columns);
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> spare;
  Index most = 0;
  for (Index batch = 0; batch < batches.count(); ++batch) {
    most = std::max(most, std::ssize(choose_outputs(batches, batch, draws, key, ids, spare)));
  }
  const Index length = round_up(most, 16);
  require_memory(8 * static_cast<double>(length * batches.count() + targets.nonzeros()),
                 "an epoch's sampled outputs", "Raise --batch-size, or lower --sampled-softmax.");
  candidates_ = Array<Entry>(length * batches.count());
  targets_ = {targets.rows, length, targets.offsets.copy(), Array<std::int32_t>(targets.nonzeros()),
              targets.values.copy()};

  const Array<float> absences = log_absences(batches);
  const auto never_drawn = static_cast<float>(
      draws == targets.columns
          ? -HUGE_VAL
          : static_cast<double>(draws) * std::log1p(-1 / static_cast<double>(targets.columns)));
  Array<std::int32_t> positions(targets.columns);
  for (Index batch = 0; batch < batches.count(); ++batch) {
    const auto other_rows = static_cast<float>(batches.rows(batch).size() - 1);
    Entry* const first = candidates_.data() + batch * length;
    Entry* next = first;
    for (const std::int32_t id : choose_outputs(batches, batch, draws, key, ids, spare)) {
      positions[id] = static_cast<std::int32_t>(next - first);
      *next++ = {id, -std::log(-std::expm1(never_drawn + other_rows * absences[id]))};
    }
    std::fill(next, first + length, kNoCandidate);
    for (const std::int32_t row : batches.rows(batch)) {
      for (Index k = targets.offsets[row]; k < targets.row(row).end; ++k) {
        targets_.indices[k] = positions[targets.indices[k]];
      }
    }
  }
  batches_.examples.targets = &targets_;
  batches_.candidates = candidates_;
  batches_.candidates_a_batch = length;
}

}  // namespace sparsetrain
