#include "backend/cuda/tied_head.hpp"

namespace sparsetrain::cuda {

void TiedHead::begin_pass(const NetworkView& network) {
  network_ = &network;
  format_ = blas_.format_for(network.precision);
  const Index users = step().own.size();
  const Index width = step().vectors.width;
  negatives_ = users_ = logits_ = {};
  lay_out_in(memory_, [&](Arena& arena) {
    arena.take(row_stats_, users);
    arena.take(bias_gradient_, 1);
    if (network.precision == Precision::kFp32) return;
    negatives_ = take_rounded(arena, step().layout.negatives, width, network.precision, format_);
    users_ = take_rounded(arena, users, width, network.precision, format_);
    logits_ = take_rounded(arena, users, step().layout.negatives, network.precision, format_);
  });
  clear_stats(queue_, row_stats_, users);
  const BiasGradient bias{step().deltas + step().own.begin * width, network.tied.bias_gradients,
                          width};
  queue_.upload(std::as_bytes(std::span(&bias, 1)), bias_gradient_);
}

Blas::Operand TiedHead::operand(float* values, Index rows, Index width, const Rounded& copy) const {
  if (copy.values == nullptr) return {values, width};
  check(round_rows(queue_.launch(),
                   {.weights = values, .rows = rows, .width = width, .stride = width}, copy));
  return {copy.values, copy.stride};
}

void TiedHead::contrast() const {
  const Phase phase("contrast");
  const Launch launch = queue_.launch();
  const Vectors& vectors = step().vectors;
  const Index width = vectors.width;
  const Index drawn = step().layout.negatives;
  const Range own = step().own;
  check(scale_vectors(launch, vectors, step().deltas));
  if (own.size() > 0) {
    const Blas::Operand negatives = operand(vectors.values, drawn, width, negatives_);
    const Blas::Operand users = operand(vectors.row(own.begin), own.size(), width, users_);
    blas_.multiply(format_, users, negatives.transposed(), step().logits, own.size(), drawn, width);
    check(cuda::contrast(launch, step(), row_stats_));
    const Blas::Operand deltas = operand(step().logits, own.size(), drawn, logits_);
    blas_.multiply(format_, deltas, negatives, step().deltas + own.begin * width, own.size(), width,
                   drawn);
    blas_.multiply(format_, deltas.transposed(), users, step().deltas, drawn, width, own.size());
    check(unscale_deltas(launch, step()));
  }
  check(
      sum_bias_gradients(launch, bias_gradient_, 1, width, static_cast<std::int32_t>(own.size())));
}

}  // namespace sparsetrain::cuda
