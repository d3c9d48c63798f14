#include "backend/cuda/row_scorer.hpp"

#include <vector>

#include "kernels/math/row_sums.hpp"

namespace sparsetrain::cuda {
namespace {

/// Queues the upload of some rows' columns, and returns how many those are.
Index upload_lists(const SparseMatrix& matrix, std::span<const std::int32_t> rows,
                   ColumnLists pinned, ColumnLists device, cudaStream_t stream) {
  Index count = pinned.starts[0] = 0;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    visit_row<Fetch::kColumns>(
        matrix, rows, i, [&](std::int32_t column, float) { pinned.columns[count++] = column; });
    pinned.starts[i + 1] = count;
  }
  copy_async(pinned.starts, std::ssize(rows) + 1, device.starts, stream);
  copy_async(pinned.columns, count, device.columns, stream);
  return count;
}

}  // namespace

void RowScorer::begin_pass(const NetworkView& network, const Pass& pass) {
  network_ = &network;
  pass_ = &pass;
  if (pass.query == nullptr) return;
  const Index rows = pass.shard_rows();
  const Index width = last_layer().width();
  const Index targets = query().sums ? pass.most_targets : 0;
  const Index excluded =
      query().excluded == nullptr ? 0 : pass.batches.most_nonzeros(*query().excluded);
  const auto lay_out = [&](Arena& arena, Arrays& arrays) {
    arena.take(arrays.targets.columns, targets);
    arena.take(arrays.target_logits, targets);
    arena.take(arrays.excluded.columns, excluded);
    arena.take(arrays.best, rows * query().top_k);
    arena.take(arrays.targets.starts, rows + 1);
    arena.take(arrays.excluded.starts, rows + 1);
    arena.take(arrays.sums, rows);
  };
  const SparseMatrix* rivals = query().rivals;
  lay_out_in(device_memory_, [&](Arena& arena) {
    if (rivals != nullptr) {
      arena.take(rivals_.offsets, width + 1);
      arena.take(rivals_.values, rivals->nonzeros());
      arena.take(half_wins_, width);
    }
    arena.take(barred_, std::ssize(query().barred));
    lay_out(arena, device_);
  });
  lay_out_in(pinned_memory_, [&](Arena& arena) {
    for (Answer& answer : answers_) {
      arena.take(answer.outputs, query().outputs ? rows * width : 0);
      lay_out(arena, answer.pinned);
      answer.places = {};
    }
  });
  if (!query().barred.empty()) queue_.upload(std::as_bytes(query().barred), barred_);
  if (rivals == nullptr) return;
  queue_.upload(std::as_bytes(std::span(rivals->offsets.data(), width + 1)), rivals_.offsets);
  queue_.upload(std::as_bytes(std::span(rivals->values.data(), rivals->nonzeros())),
                rivals_.values);
  check(cudaMemsetAsync(half_wins_, 0, bytes_of<std::uint64_t>(width), queue_.stream()));
}

void RowScorer::answer(Index batch) {
  const Range places = pass_->own_places(batch);
  if (places.size() == 0) return;
  Answer& answer = answers_[batch % 2];
  {
    const Phase phase("answer query");
    const Launch launch = queue_.launch();
    const auto rows = pass_->batches.order.subspan(places.begin, places.size());
    const ShardScores scores{last_layer().outputs, static_cast<std::int32_t>(places.size()),
                             static_cast<std::int32_t>(last_layer().width()),
                             network_->objective.is_softmax()};
    const Arrays& pinned = answer.pinned;
    if (query().outputs) {
      copy_async(scores.values, places.size() * scores.width, answer.outputs, launch.stream);
    }
    if (query().needs_sums()) check(sum_rows(launch, scores, device_.sums));
    if (query().sums) {
      const Index count = upload_lists(*pass_->batches.examples.targets, rows, pinned.targets,
                                       device_.targets, launch.stream);
      check(pick_listed(launch, scores, device_.targets, device_.target_logits));
      copy_async(device_.sums, places.size(), pinned.sums, launch.stream);
      copy_async(device_.target_logits, count, pinned.target_logits, launch.stream);
    }
    if (query().rivals != nullptr) {
      check(count_half_wins(launch, scores, device_.sums, rivals_, half_wins_));
    }
    // Ranking comes last, since excluding overwrites the scores.
    if (query().top_k > 0) {
      if (query().excluded != nullptr) {
        upload_lists(*query().excluded, rows, pinned.excluded, device_.excluded, launch.stream);
        check(exclude_listed(launch, scores, device_.excluded));
      }
      if (!query().barred.empty()) check(exclude_barred(launch, scores, barred_));
      check(rank_rows(launch, scores, static_cast<std::int32_t>(query().top_k), device_.best));
      copy_async(device_.best, places.size() * query().top_k, pinned.best, launch.stream);
    }
    check(cudaEventRecord(answer.ready.get(), launch.stream));
  }
  answer.places = places;
  deliver(answers_[(batch + 1) % 2]);
}

void RowScorer::deliver(Answer& answer) const {
  const Range places = std::exchange(answer.places, {});
  if (places.size() == 0 || !query().visit) return;
  queue_.await(answer.ready);
  const Arrays& pinned = answer.pinned;
  const Index count = places.size();
  query().visit(
      {.first = places.begin,
       .count = count,
       .outputs = std::span(answer.outputs, query().outputs ? count * last_layer().width() : 0),
       .best = std::span(pinned.best, count * query().top_k),
       .sums = query().sums ? pinned.sums : nullptr,
       .target_logits =
           std::span(pinned.target_logits, query().sums ? pinned.targets.starts[count] : 0)});
}

void RowScorer::end_pass() {
  if (pass_->query == nullptr) return;
  for (Answer& answer : answers_) deliver(answer);
  if (query().rivals == nullptr) return;
  std::vector<std::uint64_t> half_wins(last_layer().width());
  queue_.download(half_wins_, std::as_writable_bytes(std::span(half_wins)));
  query().add_half_wins(half_wins);
}

}  // namespace sparsetrain::cuda
