#include "backend/cuda/resident_data.hpp"

#include <vector>

#include "sparse/shares.hpp"

namespace sparsetrain::cuda {

namespace {

// A block at a time, so that the host needs no copy of the share.
void upload_share(const Queue& queue, const SparseMatrix& matrix, Ownership ownership,
                  const Csr& to) {
  constexpr Index kBlockNonzeros = 1 << 22;
  const Index block_rows = divide_up(matrix.rows, divide_up(matrix.nonzeros(), kBlockNonzeros));
  std::vector<Index> offsets;
  std::vector<std::int32_t> indices;
  std::vector<float> values;
  for (Index block = 0, done = 0; block < divide_up(matrix.rows, block_rows); ++block) {
    const Range rows = piece(matrix.rows, block_rows, block);
    offsets.assign(rows.size() + 1, 0);
    indices.resize(matrix.offsets[rows.end] - matrix.offsets[rows.begin] + 1);
    values.resize(indices.size());
    copy_owned(matrix, rows, ownership, &offsets[1], indices.data(), values.data());
    queue.upload(std::as_bytes(std::span(indices).first(offsets.back())), to.indices + done);
    queue.upload(std::as_bytes(std::span(values).first(offsets.back())), to.values + done);
    for (Index& offset : offsets) offset += done;
    queue.upload(std::as_bytes(std::span(offsets)), to.offsets + rows.begin);
    done = offsets.back();
  }
}

}  // namespace

void lay_out_matrix(Arena& arena, Index rows, Index nonzeros, Csr& view) {
  arena.take(view.offsets, rows + 1);
  arena.take(view.indices, nonzeros);
  arena.take(view.values, nonzeros);
}

Index ResidentMatrix::growth(const SparseMatrix& matrix, Index owned, Ownership ownership) const {
  if (holds(matrix, ownership)) return 0;
  Arena measure;
  Csr unused{};
  lay_out_matrix(measure, matrix.rows, owned, unused);
  return memory_.growth(measure.bytes());
}

void ResidentMatrix::take(const Queue& queue, const SparseMatrix& matrix, Index owned,
                          Ownership ownership) {
  if (holds(matrix, ownership)) return;
  identity_ = 0;
  lay_out_in(memory_, [&](Arena& arena) { lay_out_matrix(arena, matrix.rows, owned, view_); });
  if (owned == matrix.nonzeros()) {
    queue.upload(std::as_bytes(std::span(matrix.offsets.data(), matrix.rows + 1)), view_.offsets);
    queue.upload(std::as_bytes(std::span(matrix.indices.data(), owned)), view_.indices);
    queue.upload(std::as_bytes(std::span(matrix.values.data(), owned)), view_.values);
  } else {
    upload_share(queue, matrix, ownership, view_);
  }
  identity_ = matrix.identity;
  owners_ = ownership.owners;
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

bool ResidentData::take(const Queue& queue, const Pass& pass, Ownership ownership, int sharers,
                        Index reserved) {
  const Examples& examples = pass.batches.examples;
  const std::span<const std::int32_t> order = pass.batches.order;
  // Room for a whole epoch, of which this pass may be the shortest part.
  const Index order_bytes =
      bytes_of<std::int32_t>(std::max(examples.features->rows, std::ssize(order)));
  const bool held = features_.holds(*examples.features, ownership) &&
                    (!pass.has_targets() || targets_.holds(*examples.targets));
  if (!held) {
    if (pass.purpose != Purpose::kTrain) return false;
    if (!features_.holds(*examples.features, ownership)) *this = {};
    const SparseMatrix& features = *examples.features;
    const Index owned = pass.batches.is_share
                            ? features.nonzeros()
                            : count_owned(features, {0, features.rows}, ownership);
    const Index targets = examples.targets->nonzeros();
    const Index growth = features_.growth(features, owned, ownership) +
                         targets_.growth(*examples.targets, targets) + order_.growth(order_bytes) +
                         scales_.memory.growth(bytes_of<float>(std::ssize(examples.row_scales))) +
                         weights_.memory.growth(bytes_of<float>(std::ssize(examples.weights)));
    // A fifth stays free for validation's buffers, graphs and the libraries.
    if (growth > 0 && growth + reserved > free_device_bytes() / 5 * 4 / sharers) return false;
    features_.take(queue, features, owned, ownership);
    targets_.take(queue, *examples.targets, targets);
  }
  queue.upload(std::as_bytes(order), order_.reserve(order_bytes));
  picks_.scales = scales_.take(queue, examples.row_scales, examples.scales_identity);
  picks_.weights = weights_.take(queue, examples.weights, examples.weights_identity);
  return true;
}

// The host would take longer over the rows' lengths than several GPUs take over their steps.
Index ResidentData::most_nonzeros(const Queue& queue, const Pass& pass) {
  const Phase phase("count entries");
  const Batches& batches = pass.batches;
  std::vector<std::int32_t> counts(batches.count());
  auto* on_device =
      reinterpret_cast<std::int32_t*>(counts_.reserve(bytes_of<std::int32_t>(batches.count())));
  check(count_entries(queue.launch(), features().offsets, {picks(0).rows, batches.order.size()},
                      batches.batch_size, on_device));
  queue.download(on_device, std::as_writable_bytes(std::span(counts)));
  return std::ranges::max(counts);
}

}  // namespace sparsetrain::cuda
