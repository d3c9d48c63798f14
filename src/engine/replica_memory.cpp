// Where a replica's parameters lie, and how they get there and back.

#include "engine/replica_memory.hpp"

#include <algorithm>
#include <cmath>

#include "base/thread_pool.hpp"
#include "sparse/tied_batches.hpp"

namespace sparsetrain {
namespace {

/// So many floats of a flat table, from `offset` on, as a table of that shape.
RowTable table_within(const RowTable& flat, Index offset, Index rows, Index width) {
  const auto within = [&](float* array) { return array == nullptr ? nullptr : array + offset; };
  return {.weights = within(flat.weights),
          .first_moments = within(flat.first_moments),
          .second_moments = within(flat.second_moments),
          .rows = rows,
          .width = width,
          .stride = width};
}

}  // namespace

ReplicaMemory::ReplicaMemory(Backend& backend, const Network& network,
                             const std::optional<TrainConfig>& training, Shard shard,
                             Placement placement, Precision precision)
    : ReplicaMemory(&backend, backend.fuses_dense_updates(), network, training, shard, placement,
                    precision) {
  backend.store(training ? training->first_state(precision) : StepState{}, view_.state);
}

ReplicaMemory::ReplicaMemory(Backend* backend, bool fuses_dense_updates, const Network& network,
                             const std::optional<TrainConfig>& training, Shard shard,
                             Placement placement, Precision precision)
    : backend_(backend),
      fuses_dense_updates_(fuses_dense_updates),
      network_(network),
      training_(training) {
  view_.objective = network.objective();
  view_.precision = precision;
  if (training) {
    view_.objective.smoothing = training->objective.label_smoothing;
    view_.objective.logit_offset = static_cast<float>(-std::log(training->objective.negative_rate));
    view_.seed = training->seed;
  }
  view_.layers.resize(network.layers());
  view_.layers.back().transposed = network.last_layer_transposed || network.tied;
  for (int layer = 0; !network.tied && layer + 1 < network.layers(); ++layer) {
    view_.layers[layer].rule = {.hidden = true, .activation = network.activation};
    view_.layers[layer].norm.kind = network.norm;
  }

  const bool sharded = placement == Placement::kSharded && shard.replicas > 1;
  const std::vector<Tensor> tensors = network.tensors();
  storage_.resize(tensors.size());
  const auto has_own_rules = [&](const Tensor& tensor) {
    return tensor.is_bf16 || !tensor.is_trained() ||
           (training && (training->has_idle_rows(tensor) || training->has_row_moments(tensor)));
  };
  if (training && !training->keeps_gradients && has_wide_outputs(network))
    divide_outputs(shard, sharded || has_own_rules(tensors.front()));
  std::vector<Tensor> flat;
  for (const Tensor& tensor : tensors) {
    if (tensor.is_table() && sharded) {
      lay_out_alone(tensor, {shard.rank, shard.replicas});
    } else if (has_own_rules(tensor) ||
               (view_.wide.updates && tensor.layer + 1 == network.layers())) {
      lay_out_alone(tensor, {});
    } else {
      flat.push_back(tensor);
    }
  }
  lay_out_flat(std::move(flat), fuses_dense_updates && shard.replicas == 1 && !network.tied);
  for (const Tensor& tensor : tensors) attach(tensor);
  if (network.tied) {
    Layer& first = view_.layers.front();
    view_.tied = {first.bias, first.bias_gradients};
    first.bias = {.width = network.width(0)};
    view_.layers.back().bias = {.width = network.outputs()};
  }
  view_.measures = allocate<Measure>(NetworkView::kMeasures);
  view_.state = allocate<StepState>(1);
}

void* ReplicaMemory::placeholder() {
  return reinterpret_cast<void*>(std::uintptr_t{4096});  // NOLINT(performance-no-int-to-ptr)
}

double ReplicaMemory::bytes_needed(const Network& network,
                                   const std::optional<TrainConfig>& training, Shard shard,
                                   Placement placement, Precision precision, const Batches& batches,
                                   bool fuses_dense_updates) {
  // No machine has this much, and the layout's sums would overflow.
  if (network.parameters() > 1e16) return 4 * network.parameters();
  ReplicaMemory dry(nullptr, fuses_dense_updates, network, training, shard, placement, precision);
  Index floats = dry.floats_for({.shard = shard, .purpose = Purpose::kEvaluate});
  if (training) {
    Pass pass{batches, shard};
    if (const Index draws = training->objective.sampled_softmax; draws > 0) {
      pass.batches.candidates_a_batch =
          std::min(network.outputs(), std::min(network.outputs(), draws) + batches.most_targets());
    }
    if (network.tied) pass.batches = TiedBatches::sizes_of(batches, training->objective.negatives);
    floats = std::max(floats, dry.floats_for(pass));
  }
  return static_cast<double>(dry.lasting_bytes_) + 4 * static_cast<double>(floats);
}

// A measure needs all gradients in one place, and sharers need the targets of the whole batch.
void ReplicaMemory::divide_outputs(Shard shard, bool has_whole_batch) {
  constexpr Index kUnit = 16;  // Columns start on a cache line.
  const Index outputs = network_.outputs();
  const Index units = divide_up(outputs, kUnit);
  WideLayer& wide = view_.wide;
  wide.updates =
      !measures() && (shard.replicas == 1 || (has_whole_batch && shard.replicas <= units));
  if (wide.updates) wide.sharers = shard;
  const auto boundary = [&](int rank) {
    return std::min(units * rank / wide.sharers.replicas * kUnit, outputs);
  };
  wide.columns = {boundary(wide.sharers.rank), boundary(wide.sharers.rank + 1)};
}

void ReplicaMemory::lay_out_alone(const Tensor& tensor, Ownership ownership) {
  const std::optional<TrainConfig> training = tensor.is_trained() ? training_ : std::nullopt;
  const bool has_firsts = training && training->has_first_moments();
  const bool has_seconds = training && training->has_second_moments(tensor);
  RowTable& table = storage_[tensor.position].table;
  table.ownership = ownership;
  table.is_bf16 = tensor.is_bf16;
  table.rows = divide_up(tensor.rows, ownership.owners);  // So no table is ever empty.
  table.width = tensor.width;
  const Index array_floats = divide_up(table.width * table.cell_bytes(), 4);
  const Index row_floats = (1 + int{has_firsts} + int{has_seconds}) * array_floats;
  table.stride = 4 * row_floats / table.cell_bytes();
  table.weights = allocate<float>(table.rows * row_floats);
  if (!table.is_sharded()) common_weights_.emplace_back(table.weights, table.rows * row_floats);
  if (!training) return;
  if (has_firsts) table.first_moments = table.weights + array_floats;
  if (has_seconds) table.second_moments = table.weights + row_floats - array_floats;
  if (training->has_row_moments(tensor)) table.row_moments = allocate<float>(table.rows);
  if (training->has_idle_rows(tensor)) table.last_steps = allocate<std::int32_t>(table.rows);
  if (tensor.is_table() && training->scales_penalty())
    table.penalty_scales = penalty_scales_ = allocate<float>(table.rows);
}

void ReplicaMemory::lay_out_flat(std::vector<Tensor> tensors, bool may_fuse) {
  std::ranges::sort(tensors, {}, [](const Tensor& tensor) {
    return std::pair(!tensor.is_matrix(), tensor.position);
  });
  Index total = 0;
  Index matrices = 0;
  for (const Tensor& tensor : tensors) {
    total += aligned(tensor.size());
    if (tensor.is_matrix()) matrices = total;
    if (tensor.is_table()) table_gradient_floats_ = total;
  }
  RowTable flat{.weights = allocate<float>(total)};
  common_weights_.emplace_back(flat.weights, total);
  if (training_) {
    // Large arrays start on huge pages, so the shifts keep the three out of each other's cache
    // sets.
    constexpr Index kShift = 320;
    const auto shifted = [&](Index shift) { return allocate<float>(total + shift) + shift; };
    if (training_->has_first_moments()) flat.first_moments = shifted(kShift);
    if (training_->has_second_moments()) flat.second_moments = shifted(2 * kShift);
    if (!may_fuse || training_->keeps_gradients || training_->samples_outputs() || measures()) {
      gradients_ = std::span(allocate<float>(total), total);
    }
  }

  const auto gradients_at = [&](Index offset) {
    return gradients_.empty() ? nullptr : gradients_.data() + offset;
  };
  Index offset = 0;
  for (const Tensor& tensor : tensors) {
    storage_[tensor.position] = {table_within(flat, offset, tensor.rows, tensor.width),
                                 gradients_at(offset)};
    offset += aligned(tensor.size());
  }
  const Index penalised = training_ && training_->has_penalty() ? matrices : 0;
  if (penalised > 0) {
    flat_parts_.push_back({table_within(flat, 0, 1, penalised), gradients_at(0)});
    flat_parts_.back().table.penalty = config().penalty();
  }
  flat_parts_.push_back(
      {table_within(flat, penalised, 1, total - penalised), gradients_at(penalised)});
}

void ReplicaMemory::attach(const Tensor& tensor) {
  auto [table, gradients] = storage_[tensor.position];
  if (training_ && tensor.is_matrix()) table.penalty = training_->penalty();
  if (tensor.transposed && table.last_steps != nullptr) {
    (tensor.is_matrix() ? view_.sampled.weights : view_.sampled.bias) = table;
    return;
  }
  Layer& layer = view_.layers[tensor.layer];
  NormView& norm = layer.norm;
  switch (tensor.role) {
    case Role::kWeight:
      layer.weights = table;
      layer.weight_gradients = gradients;
      break;
    case Role::kBias:
      layer.bias = table_within(table, 0, 1, tensor.size());
      layer.bias_gradients = gradients;
      break;
    case Role::kGamma:
      norm.gamma = table;
      norm.gamma_gradients = gradients;
      break;
    case Role::kBeta:
      norm.beta = table;
      norm.beta_gradients = gradients;
      break;
    case Role::kMovingMean:
      norm.statistics.moving_means = table.weights;
      break;
    case Role::kMovingVariance:
      norm.statistics.moving_variances = table.weights;
      break;
  }
}

void ReplicaMemory::write_from(const WeightSource& source, int threads) {
  const OptimizerState* saved = training_ ? source.optimizer_state() : nullptr;
  if (saved != nullptr) {
    StepState state = backend_->load(view_.state);
    static_cast<StepCounters&>(state) = saved->counters;
    if (!state.scales_loss) state.loss_scale = 1;
    if (config().keeps_history()) write_history(saved->history, state.steps_done + 1, state);
    backend_->store(state, view_.state);
  }
  const std::vector<Tensor> tensors =
      saved == nullptr ? network_.tensors() : config().state_tensors(network_);
  ThreadPool pool(threads);
  Array<float> block;
  for (const Tensor& tensor : tensors) {
    const RowTable table = table_of(tensor);
    const Index slots = table.ownership.slots_below(tensor.rows);
    // Blocks span many huge pages, so that threads seldom wait for the same one to be cleared.
    const Index block_slots = divide_up(Index{std::min(threads, 8)} << 20, table.width);
    const Index task_slots = divide_up(1 << 16, table.width);
    for (Index index = 0; index < divide_up(slots, block_slots); ++index) {
      const Range some = piece(slots, block_slots, index);
      block.reserve(some.size() * table.width);
      const auto values = [&](Range part) {
        return std::span(block.data() + (part.begin - some.begin) * table.width,
                         part.size() * table.width);
      };
      pool.run_fallible(divide_up(some.size(), task_slots), [&](Index task) {
        const Range part = piece(some, task_slots, task);
        source.read_share(tensor, table.ownership, part.begin, values(part));
      });
      backend_->write_rows(values(some), table, some.begin);
    }
  }
}

void ReplicaMemory::set_penalty_scales(std::span<const float> scales) {
  const Ownership ownership = view_.table().ownership;
  Array<float> own(ownership.slots_below(std::ssize(scales)));
  for (Index slot = 0; slot < own.size(); ++slot) own[slot] = scales[ownership.id(slot)];
  if (!own.empty()) backend_->upload(std::as_bytes(std::span(own)), penalty_scales_);
}

void ReplicaMemory::copy_from(const ReplicaMemory& other) {
  for (const Tensor& tensor : network_.tensors()) {
    backend_->copy_rows({other.table_of(tensor)}, other.view_.state, {table_of(tensor)});
  }
}

double ReplicaMemory::penalty(const Tensor& tensor) const {
  RowTable table = table_of(tensor);
  table.penalty = config().penalty();
  return backend_->penalty({table});
}

void ReplicaMemory::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  const RowTable table = table_of(tensor);
  if (!table.is_sharded()) return read_own(tensor, first_row, values);
  const Ownership ownership = table.ownership;
  const Index width = table.width;
  const Range owned = slots_among(ownership, {first_row, first_row + std::ssize(values) / width});
  const Index block_slots = divide_up(1 << 18, width);
  std::vector<float> block(std::min(owned.size(), block_slots) * width);
  for (Index index = 0; index < divide_up(owned.size(), block_slots); ++index) {
    const Range slots = piece(owned, block_slots, index);
    const std::span<float> share = std::span(block).first(slots.size() * width);
    read_own(tensor, slots.begin, share);
    place_rows(ownership, slots, share, first_row, values);
  }
}

OptimizerState ReplicaMemory::read_optimizer_state() const {
  const StepState state = backend_->load(view_.state);
  OptimizerState saved{state};
  if (config().keeps_history()) saved.history.resize(state.steps_done + 1);
  if (state.history != nullptr) {
    backend_->download(state.history, std::as_writable_bytes(std::span(saved.history)));
  }
  return saved;
}

std::vector<RowTable> ReplicaMemory::shared_outputs() const {
  std::vector<RowTable> tables;
  if (!view_.wide.is_shared()) return tables;
  for (const Tensor& tensor : network_.tensors()) {
    if (tensor.layer + 1 < network_.layers()) continue;
    const RowTable all = table_of(tensor);
    tables.push_back({.weights = all.weights,
                      .rows = all.rows * all.stride / all.width,
                      .width = all.width,
                      .stride = all.width});
  }
  return tables;
}

RowTable ReplicaMemory::table_of(const Tensor& tensor) const {
  RowTable table = storage_[tensor.position].table;
  if (tensor.slot == Slot::kValue) return table;
  if (tensor.slot == Slot::kFirstMoment) table.weights = table.first_moments;
  if (tensor.slot == Slot::kSecondMoment) table.weights = table.second_moments;
  if (tensor.slot == Slot::kLastSteps || tensor.slot == Slot::kRowMoment) {
    table.weights = tensor.slot == Slot::kRowMoment ? table.row_moments
                                                    : reinterpret_cast<float*>(table.last_steps);
    table.width = table.stride = 1;
    table.is_bf16 = false;
  }
  table.last_steps = nullptr;
  return table;
}

}  // namespace sparsetrain
