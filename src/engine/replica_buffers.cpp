// What a replica needs for the length of one pass, and the history of its steps.

#include <bit>
#include <limits>

#include "base/errors.hpp"
#include "base/flush_denormals.hpp"
#include "engine/replica_memory.hpp"
#include "engine/step_history.hpp"
#include "kernels/math/advance.hpp"

namespace sparsetrain {

Index ReplicaMemory::floats_for(const Pass& pass) {
  Index total = 0;
  lay_out_rows(pass, [&](Index floats) {
    total += aligned(floats);
    return nullptr;
  });
  return total;
}

void ReplicaMemory::reserve(const Pass& pass, const LearningRates& rates) {
  auto* next = rows_.reserve<float>(*backend_, floats_for(pass));
  lay_out_rows(pass, [&](Index floats) {
    return floats == 0 ? nullptr : std::exchange(next, next + aligned(floats));
  });

  const bool training = pass.purpose == Purpose::kTrain;
  // A tied model's batches come with their features hidden.
  view_.input_dropout = training && !network_.tied ? network_.input_dropout : 0;
  for (int layer = 0; layer + 1 < network_.layers(); ++layer) {
    view_.layers[layer].rule.dropout = training ? network_.dropout_after(layer) : 0;
  }
  view_.sampled.candidates = nullptr;
  if (!training) return;
  reserve_steps(pass.batches.count(), rates);
  if (network_.tied) upload_links(pass.batches.tied);
  if (view_.sampled.exists()) {
    auto* candidates = candidates_.reserve<Entry>(*backend_, std::ssize(pass.batches.candidates));
    backend_->upload(std::as_bytes(pass.batches.candidates), candidates);
    view_.sampled.candidates = candidates;
  }
}

void ReplicaMemory::lay_out_rows(const Pass& pass, const Take& take) {
  const bool training = pass.purpose == Purpose::kTrain;
  const Index rows = pass.shard.length(pass.batches.batch_size);
  const Index shard_floats = rows * view_.table().width;
  const auto whole_batch = [&](bool needed) {
    float* floats = take(needed ? pass.shard.replicas * shard_floats : 0);
    return std::span(floats, floats == nullptr ? 0 : pass.shard.replicas * shard_floats);
  };
  batch_deltas_ = whole_batch(training && (view_.table().takes_whole_batch() || network_.tied));
  batch_sums_ = whole_batch(view_.table().is_sharded() || (training && network_.tied));
  if (view_.sampled.exists()) lay_out_candidates(pass, take);
  const bool is_wide = training && view_.wide.exists();

  for (Layer& layer :
       std::span(view_.layers).first(training && network_.tied ? 0 : network_.layers())) {
    const Index width = layer.width();
    const auto matrix = [&](bool needed) { return take(needed ? rows * width : 0); };
    layer.outputs = matrix(!(is_wide && &layer == &view_.layers.back()));
    layer.sums = matrix(training && layer.rule.needs_sums());
    // Wide logits and their deltas are most of what a step moves through memory.
    const bool overwrites = training && !layer.rule.hidden && !config().keeps_gradients;
    layer.deltas = overwrites ? layer.outputs : matrix(training);

    NormView& norm = layer.norm;
    norm.normalized = matrix(norm.exists());
    norm.deltas = matrix(training && norm.exists());
    norm.inverses = take(norm.kind == Norm::kLayer ? rows : 0);
    if (norm.kind != Norm::kBatch) continue;
    BatchStatistics& statistics = norm.statistics;
    statistics.width = width;
    statistics.shares = take(2 * width * pass.shard.replicas);
    statistics.means = training ? take(width) : statistics.moving_means;
    statistics.variances = training ? take(width) : statistics.moving_variances;
    statistics.mean_deltas = take(width);
    statistics.mean_products = take(width);
  }
  Layer& first = view_.layers.front();
  if (!batch_deltas_.empty()) first.deltas = &batch_deltas_[pass.shard.rank * shard_floats];
  if (!batch_sums_.empty()) first.outputs = &batch_sums_[pass.shard.rank * shard_floats];
  view_.table_sums = batch_sums_.data();
  view_.table_deltas = view_.table().takes_whole_batch() ? batch_deltas_.data() : first.deltas;
  if (network_.tied) lay_out_tied(pass, take);
  if (is_wide) lay_out_wide(pass, take);
}

void ReplicaMemory::lay_out_wide(const Pass& pass, const Take& take) {
  WideLayer& wide = view_.wide;
  Layer& last = view_.layers.back();
  Layer& before = view_.layers[view_.layers.size() - 2];
  const Index shard_floats = pass.shard_rows() * before.width();
  wide.rows = pass.shard_rows() * wide.sharers.replicas;
  wide.inputs = before.outputs;
  if (wide.is_shared()) {
    const bool has_all_sums = &before == view_.layers.data() && view_.table().is_sharded();
    wide.inputs = has_all_sums ? batch_sums_.data() : take(wide.rows * before.width());
    if (wide.inputs != nullptr) before.outputs = wide.inputs + wide.sharers.rank * shard_floats;
  }
  wide.input_deltas = take(wide.rows * before.width());
  wide.softmax_parts = reinterpret_cast<SoftmaxPart*>(take(wide.softmax_floats()));
  if (fuses_dense_updates_) return;
  last.deltas = last.outputs = take(wide.rows * wide.columns.size());
  if (!wide.updates) return;
  last.weight_gradients = take(before.width() * wide.columns.size());
  last.bias_gradients = take(wide.columns.size());
}

void ReplicaMemory::lay_out_tied(const Pass& pass, const Take& take) {
  const Index width = network_.width(0);
  const Index items = network_.outputs();
  const bool training = pass.purpose == Purpose::kTrain;
  view_.layers.back().weights = {.weights = take(training ? 0 : items * width),
                                 .rows = items,
                                 .width = width,
                                 .stride = width};
  TiedView& tied = view_.tied;
  tied.users = {.values = view_.layers.front().outputs,
                .rows = pass.shard_rows(),
                .width = width,
                .length = 1 / std::sqrt(network_.temperature),
                .bias = tied.bias.weights,
                .users = {0, pass.shard_rows()}};
  if (!training) return;
  const TiedLayout& layout = pass.batches.tied;
  const Range own = pass.shard.real_part(layout.users, layout.users);
  const Index rows = pass.shard_rows() * pass.shard.replicas;
  tied.step = {.layout = layout,
               .vectors = {batch_sums_.data(),
                           rows,
                           width,
                           tied.users.length,
                           tied.bias.weights,
                           {layout.negatives, layout.first_target()},
                           take(rows)},
               .own = {layout.negatives + own.begin, layout.negatives + own.end},
               .logits = take(own.size() * layout.negatives),
               .pulls = take(own.size() * width),
               .deltas = batch_deltas_.data(),
               .state = view_.state};
}

void ReplicaMemory::upload_links(const TiedLayout& layout) {
  const std::span starts(layout.link_starts, layout.all_users + 1);
  const std::span links(layout.links, starts.back() - starts.front());
  auto* starts_there = link_starts_.reserve<Index>(*backend_, std::ssize(starts));
  auto* links_there = candidates_.reserve<Entry>(*backend_, std::ssize(links));
  backend_->upload(std::as_bytes(starts), starts_there);
  if (!links.empty()) backend_->upload(std::as_bytes(links), links_there);
  TiedStep& step = view_.tied.step;
  step.layout.link_starts = starts_there;
  step.layout.links = links_there;
  step.first_batch = view_.first_batch;
}

void ReplicaMemory::lay_out_candidates(const Pass& pass, const Take& take) {
  const bool training = pass.purpose == Purpose::kTrain;
  const RowTable& all = view_.sampled.weights;
  const Index count = training ? pass.batches.candidates_a_batch : all.rows;
  Layer& last = view_.layers.back();
  last.weights = {.weights = take(count * all.width),
                  .rows = count,
                  .width = all.width,
                  .stride = all.width,
                  .penalty = all.penalty};
  last.bias = {.weights = take(count), .rows = 1, .width = count, .stride = count};
  const Index before_bias = aligned(count * all.width);
  last.weight_gradients = take(training ? before_bias + count : 0);
  if (last.weight_gradients == nullptr) return;
  sampled_gradients_ = std::span(last.weight_gradients, before_bias + count);
  last.bias_gradients = last.weight_gradients + before_bias;
}

void ReplicaMemory::reserve_steps(Index steps, const LearningRates& rates) {
  StepState state = backend_->load(view_.state);
  if (state.batches_done + steps >= std::numeric_limits<std::int32_t>::max()) {
    fail("an epoch is limited to 2^30 steps. Raise --batch-size.");
  }
  const Index length = state.steps_done + steps + 1;
  if (config().keeps_history() && bytes_of<StepRecord>(length) > history_.bytes()) {
    write_history(read_optimizer_state().history, 2 * length, state);
  }

  std::vector<double> values(steps, config().optimizer.learning_rate());
  for (Index i = 0; rates && i < steps; ++i) values[i] = rates(state.all_steps() + i);
  state.first_step = state.steps_done;
  state.rate_count = static_cast<std::int32_t>(steps);
  state.rates = values.data();
  open_step(state);
  auto* on_device = rates_.reserve<double>(*backend_, steps);
  backend_->upload(std::as_bytes(std::span(values)), on_device);
  state.rates = on_device;
  state.penalty_sum = 0;
  backend_->store(state, view_.state);
  view_.first_batch = state.batches_done;
}

void ReplicaMemory::restart_history() {
  const StepState before = backend_->load(view_.state);
  StepState after = before;
  const std::vector<StepRecord> fresh = sparsetrain::restart_history(after);
  if (config().keeps_history()) {
    std::vector<StepRecord> records = read_optimizer_state().history;
    StepState on_host = before;
    on_host.history = records.data();
    for (const Tensor& tensor : network_.tensors()) {
      if (config().has_idle_rows(tensor)) catch_up(tensor, on_host, after.steps_done);
    }
    write_history(fresh, std::ssize(fresh), after);
  }
  backend_->store(after, view_.state);
}

void ReplicaMemory::catch_up(const Tensor& tensor, const StepState& state,
                             std::int32_t new_last_step) {
  const FlushDenormals flush;
  const RowTable table = table_of(tensor);
  const Index block_slots = divide_up(1 << 18, table.width);
  std::vector<float> values;
  std::vector<float> last_steps;
  for (Index index = 0; index < divide_up(table.rows, block_slots); ++index) {
    const Range slots = piece(table.rows, block_slots, index);
    values.resize(slots.size() * table.width);
    last_steps.resize(slots.size());
    read_own(tensor.in(Slot::kLastSteps), slots.begin, last_steps);
    read_own(tensor, slots.begin, values);
    backend_->write_rows(values, table_of(tensor.in(Slot::kRaw)), slots.begin);
    for (const Slot moment : {Slot::kFirstMoment, Slot::kSecondMoment}) {
      const RowTable moments = table_of(tensor.in(moment));
      if (moments.weights == nullptr) continue;
      read_own(tensor.in(moment), slots.begin, values);
      for (Index i = 0; i < slots.size(); ++i) {
        const Gap gap = state.decays_since(std::bit_cast<std::int32_t>(last_steps[i]));
        const float decay = moment == Slot::kFirstMoment ? gap.first_decay : gap.second_decay;
        for (float& value : std::span(values).subspan(i * table.width, table.width)) value *= decay;
      }
      backend_->write_rows(values, moments, slots.begin);
    }
    std::ranges::fill(last_steps, std::bit_cast<float>(new_last_step));
    backend_->write_rows(last_steps, table_of(tensor.in(Slot::kLastSteps)), slots.begin);
  }
}

void ReplicaMemory::write_history(const std::vector<StepRecord>& records, Index length,
                                  StepState& state) {
  state.history = history_.reserve<StepRecord>(*backend_, length);
  backend_->upload(std::as_bytes(std::span(records)), state.history);
}

}  // namespace sparsetrain
