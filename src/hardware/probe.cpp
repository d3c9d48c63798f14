#include "hardware/probe.hpp"

#include "engine/replica.hpp"

namespace sparsetrain {

Probe probe_first_step(Device& device, const Network& network, const WeightSource& weights,
                       const Batches& batch, const TrainConfig& training, Precision precision) {
  const TrainConfig idle{
      .optimizer = {.lr = 0, .first_layer = FirstLayer::kDense, .kind = Optimizer::kSgd},
      .seed = training.seed,
      .objective = {.label_smoothing = training.objective.label_smoothing,
                    .negative_rate = training.objective.negative_rate},
      .keeps_gradients = true};
  Backend& backend = *device.backend;
  Replica replica(device, network, idle, Placement::kMirrored, precision);
  replica.start_from(StoredWeights(network, weights), 1);
  const NetworkView& view = replica.memory().view();
  const Pass pass{.batches = batch,
                  .most_nonzeros = batch.most_nonzeros(),
                  .most_targets = batch.most_nonzeros(*batch.examples.targets)};
  Probe probe;
  for (StepState state = backend.load(view.state); state.steps_done == 0 && state.loss_scale >= 1;
       state = backend.load(view.state)) {
    probe.loss_scale = state.loss_scale;
    state.batches_done = 0;  // Each try drops the same units.
    backend.store(state, view.state);
    replica.train(pass);
  }

  const auto fetch = [&](const float* from, Index count, float scale) {
    std::vector<float> values(count);
    backend.download(from, std::as_writable_bytes(std::span(values)));
    for (float& value : values) value /= scale;
    return values;
  };
  for (const Layer& layer : view.layers) {
    probe.outputs.push_back(fetch(layer.outputs, batch.batch_size * layer.width(), 1));
  }
  for (const Tensor& tensor : network.tensors()) {
    const float* gradients = replica.memory().gradients_of(tensor);
    probe.gradients.push_back(
        fetch(gradients, tensor.is_trained() ? tensor.size() : 0, probe.loss_scale));
  }
  return probe;
}

}  // namespace sparsetrain
