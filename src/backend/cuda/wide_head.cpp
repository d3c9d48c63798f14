#include "backend/cuda/wide_head.hpp"

namespace sparsetrain::cuda {

void WideHead::begin_pass(const NetworkView& network, const Batch& batch) {
  network_ = &network;
  batch_ = &batch;
  format_ = layers_.blas().format_for(network.precision);
  const Index columns = wide().columns.size();
  inputs_ = weights_ = deltas_ = {};
  lay_out_in(memory_, [&](Arena& arena) {
    arena.take(row_stats_, wide().rows);
    arena.take(bias_gradient_, 1);
    if (network.precision == Precision::kFp32) return;
    inputs_ = take_rounded(arena, wide().rows, layer().inputs(), network.precision, format_);
    weights_ = take_rounded(arena, layer().inputs(), columns, network.precision, format_);
    deltas_ = take_rounded(arena, wide().rows, columns, network.precision, format_);
  });
  clear_stats(queue_, row_stats_, wide().rows);
  const BiasGradient gradient{layer().deltas, layer().bias_gradients, columns};
  queue_.upload(std::as_bytes(std::span(&gradient, 1)), bias_gradient_);
}

Logits WideHead::logits() const {
  return {.values = layer().outputs,
          .rows = static_cast<std::int32_t>(wide().rows),
          .width = static_cast<std::int32_t>(wide().columns.size()),
          .bias = bias().weights,
          .objective = network_->objective,
          .counts = batch_->counts,
          .state = network_->state,
          .targets = batch_->targets,
          .deltas = {layer().deltas, deltas_},
          .row_stats = row_stats_,
          .sharers = wide().sharers.replicas,
          .first_column = static_cast<std::int32_t>(wide().columns.begin),
          .outputs = static_cast<std::int32_t>(layer().width()),
          .softmax_parts = wide().softmax_parts};
}

void WideHead::forward() const {
  const Index inputs = layer().inputs();
  if (inputs_.values != nullptr) {
    const RowTable all{
        .weights = wide().inputs, .rows = wide().rows, .width = inputs, .stride = inputs};
    check(round_rows(queue_.launch(), all, inputs_));
    check(round_rows(queue_.launch(), weights(), weights_));
  }
  layers_.blas().multiply(format_, inputs_operand(), weights_operand(), layer().outputs,
                          wide().rows, wide().columns.size(), inputs);
}

// With all columns at hand, the loss kernel sums the softmax itself.
void WideHead::sum_softmax() const {
  const Phase phase("wide layer");
  forward();
  if (wide().is_shared())
    check(cuda::sum_softmax(queue_.launch(), logits(), wide().own_softmax_parts()));
}

void WideHead::train() const {
  const Phase phase("wide layer");
  if (!network_->objective.is_softmax()) forward();
  check(take_loss(queue_.launch(), logits()));
  const Index columns = wide().columns.size();
  const auto rows = static_cast<std::int32_t>(wide().rows);
  const Blas::Operand deltas = operand_of(layer().deltas, columns, deltas_);
  queue_.branch([&] {
    layers_.branch_blas().multiply(format_, inputs_operand().transposed(), deltas,
                                   layer().weight_gradients, layer().inputs(), columns, rows);
    check(sum_bias_gradients(queue_.launch(), bias_gradient_, 1, columns, rows));
  });
  layers_.blas().multiply(format_, deltas, weights_operand().transposed(), wide().input_deltas,
                          rows, layer().inputs(), columns);
  if (!wide().updates) return;
  // This branch waits for that product, which needs the weights as they were.
  queue_.branch([&] {
    check(update(queue_.launch(), weights(), layer().weight_gradients, network_->state));
    check(update(queue_.launch(), bias(), layer().bias_gradients, network_->state));
  });
}

}  // namespace sparsetrain::cuda
