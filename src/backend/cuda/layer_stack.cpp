#include "backend/cuda/layer_stack.hpp"

namespace sparsetrain::cuda {

Blas::Operand operand_of(const float* values, Index stride, const Rounded& copy) {
  return copy.values == nullptr ? Blas::Operand{values, stride}
                                : Blas::Operand{copy.values, copy.stride};
}

Rounded take_rounded(Arena& arena, Index rows, Index width, Precision precision, Precision format) {
  const Index stride = round_up(width, 8);
  std::byte* values = nullptr;
  arena.take(values, rows * stride * (is_16_bit(format) ? 2 : 4));
  return {values, stride, precision, format};
}

void clear_stats(const Queue& queue, LossStats* row_stats, Index rows) {
  if (rows == 0) return;
  queue.upload(std::as_bytes(std::span<const LossStats>(std::vector<LossStats>(rows))), row_stats);
}

LossStats total_stats(const Queue& queue, const LossStats* row_stats, Index rows) {
  std::vector<LossStats> each(rows);
  rows == 0 ? queue.drain() : queue.download(row_stats, std::as_writable_bytes(std::span(each)));
  LossStats total;
  for (const LossStats& stats : each) total += stats;
  return total;
}

void LayerStack::begin_pass(const NetworkView& network, const Pass& pass, const Batch& batch) {
  network_ = &network;
  batch_ = &batch;
  purpose_ = pass.purpose;
  rank_ = pass.shard.rank;
  format_ = blas_.format_for(network.precision);
  copies_.assign(network.layers.size(), {});
  lay_out_in(memory_, [&](Arena& arena) {
    arena.take(row_stats_, rows());
    arena.take(bias_gradients_, network.layer_count());
    arena.take(candidates_last_steps_, pass.batches.candidates_a_batch);
    if (network.precision != Precision::kFp32) lay_out_copies(arena);
  });
  clear_stats(queue_, row_stats_, rows());
  if (training()) return list_bias_gradients();
  for (int index = 1; index <= last(); ++index) {
    if (index < last() || !network.sampled.exists()) round_weights(index);
  }
}

void LayerStack::list_bias_gradients() {
  std::vector<BiasGradient> list;
  widest_ = 0;
  for (const Layer& layer : std::span(network_->layers).first(last_taken() + 1)) {
    if (layer.trains_bias()) list.push_back({layer.deltas, layer.bias_gradients, layer.width()});
    widest_ = std::max(widest_, layer.width());
  }
  trained_biases_ = static_cast<int>(list.size());
  queue_.upload(std::as_bytes(std::span(list)), bias_gradients_);
}

bool LayerStack::fuses_last_layer() const {
  const Layer& layer = layer_at(last());
  return training() && last() > 0 && !layer.transposed &&
         layer.width() <= NarrowLayer::kMostOutputs;
}

bool LayerStack::is_finished_by_loss(int index) const {
  // The gather finishes a mirrored table's outputs itself.
  return fuses_last_layer() && index == last() - 1 && !layer_at(index).norm.exists() &&
         (index > 0 || network_->table().is_sharded());
}

void LayerStack::lay_out_copies(Arena& arena) {
  const auto take = [&](Index height, Index width) {
    return take_rounded(arena, height, width, network_->precision, format_);
  };
  for (int index = 1; index <= last_taken(); ++index) {
    const Layer& layer = layer_at(index);
    copies_[index - 1].outputs = take(rows(), layer.inputs());
    copies_[index].weights = take(layer.weights.rows, layer.weights.width);
    if (training()) copies_[index].deltas = take(rows(), layer.width());
  }
}

void LayerStack::round_weights(int index) const {
  const Rounded& copy = copies_[index].weights;
  if (copy.values != nullptr) check(round_rows(launch(), layer_at(index).weights, copy));
}

Blas::Operand LayerStack::inputs_operand(int index) const {
  return operand_of(layer_at(index - 1).outputs, layer_at(index).inputs(),
                    copies_[index - 1].outputs);
}

Blas::Operand LayerStack::weights_operand(int index) const {
  const Layer& layer = layer_at(index);
  return operand_of(layer.weights.weights, layer.weights.stride, copies_[index].weights)
      .transposed(layer.transposed);
}

Blas::Operand LayerStack::deltas_operand(int index) const {
  return operand_of(layer_at(index).deltas, layer_at(index).width(), copies_[index].deltas);
}

Outputs LayerStack::outputs_of(int index) const {
  const Layer& layer = layer_at(index);
  return {.values = layer.outputs,
          .rows = rows(),
          .width = layer.width(),
          .bias = layer.norm.exists() ? layer.norm.beta.weights : layer.bias.weights,
          .rule = layer.rule,
          .sums = training() && layer.rule.needs_sums() ? layer.sums : nullptr,
          .rounded = copies_[index].outputs,
          .layer = index,
          .first_position = batch_->first_position,
          .state = network_->state};
}

Outputs LayerStack::after_sums(int index) const {
  const Layer& layer = layer_at(index);
  if (!layer.norm.exists()) return outputs_of(index);
  return {.values = layer.norm.normalized,
          .rows = rows(),
          .width = layer.width(),
          .bias = layer.bias.weights,
          .state = network_->state};
}

Deltas LayerStack::deltas_into(int index) const {
  const NormView& norm = layer_at(index).norm;
  return norm.exists() ? Deltas{norm.deltas} : deltas_of(index);
}

Normed LayerStack::norm_of(int index) const {
  const NormView& norm = layer_at(index).norm;
  return {.kind = norm.kind,
          .rows = rows(),
          .width = layer_at(index).width(),
          .counts = batch_->counts,
          .gamma = norm.gamma.weights,
          .normalized = norm.normalized,
          .deltas = norm.deltas,
          .inverses = norm.inverses,
          .statistics = norm.statistics};
}

void LayerStack::run(Op step) const {
  const int index = step.layer;
  switch (step.kind) {
    case Op::kFinishTable:
      if (is_finished_by_loss(0)) return;
      return check(finish_outputs(launch(), layer_at(0).outputs, after_sums(0)));
    case Op::kScaleUsers:
      return scale_users();
    case Op::kForward:
      return forward(index);
    case Op::kNormalize:
      return check(normalize(launch(), norm_of(index), outputs_of(index)));
    case Op::kLoss:
      return finish_logits();
    case Op::kBackward:
      return backward(index);
    case Op::kFinishDeltas:
      return check(finish_deltas(launch(), network_->own_input_deltas(), outputs_of(index - 1),
                                 deltas_into(index - 1)));
    case Op::kDenormalize:
      return check(denormalize(launch(), norm_of(index), deltas_of(index)));
  }
}

void LayerStack::scale_users() const {
  const Vectors& users = network_->tied.users;
  check(scale_vectors(launch(), users));
  if (copies_[0].outputs.values == nullptr) return;
  const RowTable all{
      .weights = users.values, .rows = users.rows, .width = users.width, .stride = users.width};
  check(round_rows(launch(), all, copies_[0].outputs));
}

// The last layer's bias waits for finish_logits(), which saves a launch and a pass over the logits.
void LayerStack::forward(int index) const {
  if (index == last() && fuses_last_layer()) return;
  const Phase phase("forward");
  const Outputs outputs = after_sums(index);
  if (training()) round_weights(index);
  blas_.multiply(format_, inputs_operand(index), weights_operand(index), outputs.values, rows(),
                 outputs.width, layer_at(index).inputs());
  if (index == last() || is_finished_by_loss(index)) return;
  check(finish_outputs(launch(), outputs.values, outputs));
}

void LayerStack::finish_logits() const {
  const Phase phase("loss");
  const Layer& layer = layer_at(last());
  const Logits logits{.values = layer.outputs,
                      .rows = rows(),
                      .width = static_cast<std::int32_t>(layer.width()),
                      .bias = last() > 0 ? layer.bias.weights : nullptr,
                      .objective = network_->objective,
                      .counts = batch_->counts,
                      .state = network_->state,
                      .targets = batch_->targets,
                      .deltas = training() ? deltas_of(last()) : Deltas{},
                      .row_stats = row_stats_};
  if (fuses_last_layer()) {
    const NarrowLayer narrow{.weights = layer.weights,
                             .precision = network_->precision,
                             .inputs = outputs_of(last() - 1),
                             .finishes_inputs = is_finished_by_loss(last() - 1),
                             .input_deltas = deltas_into(last() - 1)};
    check(train_narrow_layer(launch(), narrow, logits));
  } else if (training() || purpose_ == Purpose::kEvaluate) {
    check(take_loss(launch(), logits));
  } else if (purpose_ == Purpose::kPredict && !logits.objective.is_regression()) {
    check(make_probabilities(launch(), logits));
  } else if (logits.bias != nullptr) {
    check(finish_outputs(launch(), layer.outputs, outputs_of(last())));
  }
}

void LayerStack::backward(int index) const {
  const Phase phase("backward");
  queue_.branch([&] { store_weight_gradient(index); });
  if (index == last() && fuses_last_layer()) return;
  const Deltas deltas = deltas_into(index - 1);
  blas_.multiply(format_, deltas_operand(index), weights_operand(index).transposed(), deltas.values,
                 rows(), layer_at(index).inputs(), layer_at(index).width());
  check(finish_deltas(launch(), deltas.values, outputs_of(index - 1), deltas));
}

void LayerStack::store_weight_gradient(int index) const {
  const Layer& layer = layer_at(index);
  Blas::Operand left = inputs_operand(index);
  Blas::Operand right = deltas_operand(index);
  if (layer.transposed) std::swap(left, right);
  branch_blas_.multiply(format_, left.transposed(), right, layer.weight_gradients,
                        layer.weights.rows, layer.weights.width, rows());
}

void LayerStack::column_sums(int index, Direction direction) const {
  const Normed norm = norm_of(index);
  float* share = norm.statistics.shares + 2 * norm.width * rank_;
  check(sum_columns(launch(), norm, direction, share, share + norm.width));
}

void LayerStack::merge_columns(int index, Direction direction) const {
  check(cuda::merge_columns(launch(), norm_of(index), direction));
}

void LayerStack::store_gradients() const {
  const Phase phase("dense gradients");
  check(sum_bias_gradients(launch(), bias_gradients_, trained_biases_, widest_, rows()));
  for (int index = 0; index < last(); ++index) {
    const NormView& norm = layer_at(index).norm;
    if (!norm.exists()) continue;
    check(sum_columns(launch(), norm_of(index), Direction::kBackward, norm.beta_gradients,
                      norm.gamma_gradients));
  }
}

SampledRows LayerStack::sampled_rows() const {
  return {.weights = network_->sampled.weights,
          .bias = network_->sampled.bias,
          .state = network_->state,
          .candidates = training() ? network_->sampled.candidates : nullptr,
          .first_batch = network_->first_batch,
          .count = layer_at(last()).width(),
          .last_steps = candidates_last_steps_};
}

void LayerStack::gather_outputs() const {
  const Phase phase("gather outputs");
  const Layer& layer = layer_at(last());
  check(cuda::gather_outputs(launch(), sampled_rows(), layer.weights.weights, layer.bias.weights));
  if (!training()) round_weights(last());
}

void LayerStack::update_outputs() const {
  const Phase phase("update outputs");
  const Layer& layer = layer_at(last());
  check(
      cuda::update_outputs(launch(), sampled_rows(), layer.weight_gradients, layer.bias_gradients));
}

}  // namespace sparsetrain::cuda
