#include "backend/cuda/resident_data.hpp"

#include <vector>

namespace sparsetrain::cuda {

void lay_out_matrix(Arena& arena, Index rows, Index nonzeros, Csr& view) {
  arena.take(view.offsets, rows + 1);
  arena.take(view.indices, nonzeros);
  arena.take(view.values, nonzeros);
}

Index ResidentMatrix::growth(const SparseMatrix& matrix) const {
  Arena measure;
  Csr unused{};
  lay_out_matrix(measure, matrix.rows, matrix.nonzeros(), unused);
  return memory_.growth(measure.bytes());
}

void ResidentMatrix::take(const Queue& queue, const SparseMatrix& matrix) {
  if (holds(matrix)) return;
  identity_ = 0;
  lay_out_in(memory_,
             [&](Arena& arena) { lay_out_matrix(arena, matrix.rows, matrix.nonzeros(), view_); });
  queue.upload(std::as_bytes(std::span(matrix.offsets.data(), matrix.rows + 1)), view_.offsets);
  queue.upload(std::as_bytes(std::span(matrix.indices.data(), matrix.nonzeros())), view_.indices);
  queue.upload(std::as_bytes(std::span(matrix.values.data(), matrix.nonzeros())), view_.values);
  identity_ = matrix.identity;
}

bool ResidentData::take(const Queue& queue, const Pass& pass, int sharers, Index reserved) {
  const Examples& examples = pass.batches.examples;
  const std::span<const std::int32_t> order = pass.batches.order;
  // Room for a whole epoch, of which this pass may be the shortest part.
  const Index pick_bytes = bytes_of<Pick>(std::max(examples.features->rows, std::ssize(order)));
  const bool held = features_.holds(*examples.features) &&
                    (!pass.has_targets() || targets_.holds(*examples.targets));
  if (!held) {
    if (pass.purpose != Purpose::kTrain) return false;
    if (!features_.holds(*examples.features)) *this = {};
    const Index growth = features_.growth(*examples.features) + targets_.growth(*examples.targets) +
                         picks_.growth(pick_bytes);
    // A fifth stays free for validation's buffers, graphs and the libraries.
    if (growth > 0 && growth + reserved > free_device_bytes() / 5 * 4 / sharers) return false;
    features_.take(queue, *examples.features);
    targets_.take(queue, *examples.targets);
  }
  std::vector<Pick> picks(order.size());
  std::ranges::transform(order, picks.begin(),
                         [&](std::int32_t row) { return pick_row(examples, row); });
  queue.upload(std::as_bytes(std::span(picks)), picks_.reserve(pick_bytes));
  return true;
}

}  // namespace sparsetrain::cuda
