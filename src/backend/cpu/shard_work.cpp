#include "backend/cpu/shard_work.hpp"

namespace sparsetrain::cpu {
namespace {

Dense dense_of(const Layer& layer, Precision precision) {
  return {layer.weights.weights, layer.inputs(),   layer.width(),
          layer.weights.stride,  layer.transposed, precision};
}

Normalization normalization_of(const Layer& layer) {
  const NormView& norm = layer.norm;
  return {.values = norm.normalized,
          .width = layer.width(),
          .gamma = norm.gamma.weights,
          .row_inverses = norm.inverses,
          .means = norm.statistics.means,
          .variances = norm.statistics.variances,
          .mean_deltas = norm.statistics.mean_deltas,
          .mean_products = norm.statistics.mean_products};
}

}  // namespace

BlockGrid ShardWork::cut(Op step, Range rows, int threads) const {
  const Layer& layer = network.layers[step.layer];
  if (step.kind == Op::kForward) return {rows, layer.width(), layer.inputs(), threads};
  if (step.kind == Op::kBackward) return {rows, layer.inputs(), layer.width(), threads};
  if (step.kind == Op::kFinishDeltas) return BlockGrid::of_rows(rows, layer.inputs(), 8, threads);
  return BlockGrid::of_rows(rows, layer.width(), step.kind == Op::kLoss ? 64 : 8, threads);
}

void ShardWork::run(Op step, Block block, float* scratch) const {
  const Layer& layer = network.layers[step.layer];
  const Range rows{block.first_row, block.first_row + block.rows};
  switch (step.kind) {
    case Op::kFinishTable:
      return kernels.finish_rows(rows, layer.outputs, sums_of(0));
    case Op::kScaleUsers:
      return kernels.scale_vectors(rows, network.tied.users);
    case Op::kForward:
      return kernels.dense_forward(block, network.layers[step.layer - 1].outputs,
                                   dense_of(layer, network.precision), sums_of(step.layer),
                                   scratch);
    case Op::kNormalize:
      return kernels.normalize(rows, normalization_of(layer), outputs_of(step.layer));
    case Op::kLoss:
      return finish_last_layer(rows);
    case Op::kBackward:
      return kernels.dense_backward(block, layer.deltas, dense_of(layer, network.precision),
                                    outputs_of(step.layer - 1),
                                    network.layers[step.layer - 1].output_deltas(), scratch);
    case Op::kFinishDeltas:
      return kernels.finish_delta_rows(rows, network.own_input_deltas(), outputs_of(step.layer - 1),
                                       network.layers[step.layer - 1].output_deltas());
    case Op::kDenormalize:
      return kernels.denormalize(rows, normalization_of(layer), layer.norm.deltas, layer.deltas);
  }
}

Outputs ShardWork::sums_of(int index) const {
  const Layer& layer = network.layers[index];
  if (!layer.norm.exists()) return outputs_of(index);
  return {.values = layer.norm.normalized, .width = layer.width(), .bias = layer.bias.weights};
}

Outputs ShardWork::outputs_of(int index) const {
  const Layer& layer = network.layers[index];
  return {.values = layer.outputs,
          .width = layer.width(),
          .bias = (layer.norm.exists() ? layer.norm.beta : layer.bias).weights,
          .rule = layer.rule,
          .dropout_key = dropout_key(network.seed, network.state->batches_done, index),
          .first_position = batch.positions().begin,
          .sums = layer.sums};
}

void ShardWork::finish_last_layer(Range rows) const {
  const Layer& last = network.layers.back();
  if (purpose == Purpose::kLogits) return;
  if (purpose == Purpose::kPredict) {
    return kernels.probabilities(rows, last.outputs, last.width(), network.objective);
  }
  kernels.losses(rows,
                 {.values = last.outputs,
                  .width = last.width(),
                  .objective = network.objective,
                  .targets = batch.targets(),
                  .weights = batch.weights(),
                  .delta_scale = network.state->loss_scale / static_cast<float>(batch.real_rows()),
                  .deltas = last.deltas,
                  .row_stats = row_stats});
}

}  // namespace sparsetrain::cpu
