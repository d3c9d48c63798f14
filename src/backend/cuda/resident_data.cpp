#include "backend/cuda/resident_data.hpp"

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

const float* ResidentData::RowValues::take(const Queue& queue, std::span<const float> values,
                                           std::uint64_t their_identity) {
  if (values.empty()) return nullptr;
  if (std::exchange(identity, 0) != their_identity || their_identity == 0) {
    queue.upload(std::as_bytes(values), memory.reserve(bytes_of<float>(std::ssize(values))));
  }
  identity = their_identity;
  return reinterpret_cast<const float*>(memory.data());
}

bool ResidentData::take(const Queue& queue, const Pass& pass, int sharers, Index reserved) {
  const Examples& examples = pass.batches.examples;
  const std::span<const std::int32_t> order = pass.batches.order;
  // Room for a whole epoch, of which this pass may be the shortest part.
  const Index order_bytes =
      bytes_of<std::int32_t>(std::max(examples.features->rows, std::ssize(order)));
  const bool held = features_.holds(*examples.features) &&
                    (!pass.has_targets() || targets_.holds(*examples.targets));
  if (!held) {
    if (pass.purpose != Purpose::kTrain) return false;
    if (!features_.holds(*examples.features)) *this = {};
    const Index growth = features_.growth(*examples.features) + targets_.growth(*examples.targets) +
                         order_.growth(order_bytes) +
                         scales_.memory.growth(bytes_of<float>(std::ssize(examples.row_scales))) +
                         weights_.memory.growth(bytes_of<float>(std::ssize(examples.weights)));
    // A fifth stays free for validation's buffers, graphs and the libraries.
    if (growth > 0 && growth + reserved > free_device_bytes() / 5 * 4 / sharers) return false;
    features_.take(queue, *examples.features);
    targets_.take(queue, *examples.targets);
  }
  queue.upload(std::as_bytes(order), order_.reserve(order_bytes));
  picks_.scales = scales_.take(queue, examples.row_scales, examples.scales_identity);
  picks_.weights = weights_.take(queue, examples.weights, examples.weights_identity);
  return true;
}

}  // namespace sparsetrain::cuda
