#include "engine/replica.hpp"

namespace sparsetrain {

Replica::Replica(Device& device, const Network& network, const std::optional<TrainConfig>& training,
                 Placement placement, Precision precision)
    : backend_(*device.backend),
      collective_(*device.collective),
      memory_(backend_, network, training, shard(), placement, precision) {}

void Replica::start_from(const WeightSource& source, int threads) {
  if (collective_.rank() == 0 || memory_.view().table().is_sharded() ||
      source.optimizer_state() != nullptr) {
    memory_.write_from(source, threads);
  }
  for (const std::span<float> weights : memory_.common_weights()) {
    collective_.wait(collective_.broadcast(weights));
  }
  backend_.finish();
}

void Replica::plan_segments(bool training) {
  const NetworkView& view = memory_.view();
  segments_.assign(1, {});
  const auto add = [&](Op::Kind kind, int layer) {
    segments_.back().steps.push_back({kind, layer});
  };
  const auto add_norm = [&](Op::Kind kind, int layer, Direction direction) {
    const NormView& norm = view.layers[layer].norm;
    if (training && norm.kind == Norm::kBatch) {
      segments_.back().exchange = direction;
      segments_.back().layer = layer;
      segments_.emplace_back();
    }
    if (norm.exists()) add(kind, layer);
  };
  if (view.tied.exists()) {
    add(Op::kScaleUsers, 0);
  } else if (view.table().is_sharded()) {
    add(Op::kFinishTable, 0);
  }
  const int last = view.layer_count() - 1;
  const bool is_wide = training && view.wide.exists();
  for (int layer = 0; layer <= last - int{is_wide}; ++layer) {
    if (layer > 0) add(Op::kForward, layer);
    add_norm(Op::kNormalize, layer, Direction::kForward);
  }
  if (is_wide) {
    segments_.back().trains_wide_layer = true;
    segments_.emplace_back();
  } else {
    add(Op::kLoss, last);
  }
  for (int layer = last; training && layer > 0; --layer) {
    add(is_wide && layer == last ? Op::kFinishDeltas : Op::kBackward, layer);
    add_norm(Op::kDenormalize, layer - 1, Direction::kBackward);
  }
}

void Replica::run_ops() {
  backend_.table_forward();
  if (memory_.view().table().is_sharded()) {
    collective_.wait(collective_.reduce_scatter(memory_.batch_sums()));
  }
  for (const Segment& segment : segments_) {
    if (!segment.steps.empty()) backend_.run_ops(segment.steps);
    if (segment.trains_wide_layer) train_wide_layer();
    if (!segment.exchange) continue;
    const BatchStatistics& statistics = memory_.view().layers[segment.layer].norm.statistics;
    backend_.column_sums(segment.layer, *segment.exchange);
    collective_.wait(collective_.all_gather(
        std::span(statistics.shares, 2 * statistics.width * collective_.size())));
    backend_.merge_columns(segment.layer, *segment.exchange);
  }
}

// Sharers exchange [batch, inputs] twice, in place of the gradient, [inputs, outputs].
void Replica::train_wide_layer() {
  const NetworkView& view = memory_.view();
  const WideLayer& wide = view.wide;
  const Index floats = wide.rows * view.layers.back().inputs();
  if (wide.is_shared()) collective_.wait(collective_.all_gather(std::span(wide.inputs, floats)));
  if (view.objective.is_softmax()) {
    backend_.sum_softmax();
    const std::span parts(reinterpret_cast<float*>(wide.softmax_parts), wide.softmax_floats());
    if (wide.is_shared()) collective_.wait(collective_.all_gather(parts));
  }
  backend_.train_wide_layer();
  if (wide.is_shared())
    collective_.wait(collective_.reduce_scatter(std::span(wide.input_deltas, floats)));
}

// Between passes every replica has all columns, so scoring and saving know nothing of sharers.
void Replica::gather_shared_outputs() {
  const Range own = memory_.view().wide.columns;
  for (const RowTable& table : memory_.shared_outputs()) {
    backend_.clear(table.columns({0, own.begin}));
    backend_.clear(table.columns({own.end, table.width}));
    collective_.wait(collective_.all_reduce(std::span(table.weights, table.rows * table.width)));
    backend_.finish();
  }
}

// With nothing to exchange or measure, no gradient need reach memory.
void Replica::step_fused() {
  run_ops();
  backend_.dense_gradients(Sink::kUpdate);
  backend_.table_gradients(Sink::kUpdate);
  backend_.advance();
}

// Deltas are divided by the real rows of the global batch, so summing shards gives its mean. The
// table and the other layers have nothing in common from there on, unless gradients are measured or
// one update serves both, so they go side by side.
void Replica::step_exchanging() {
  const bool exchanges_deltas = memory_.view().table().takes_whole_batch();
  const bool updates_apart = exchanges_deltas && !memory_.measures();
  if (memory_.view().sampled.exists()) backend_.gather_outputs();
  run_ops();

  const Pending deltas =
      exchanges_deltas ? collective_.all_gather(memory_.batch_deltas()) : Pending{};
  backend_.branch([this, updates_apart] {
    exchange_dense_gradients();
    if (updates_apart) update_dense();
  });
  if (exchanges_deltas) {
    collective_.wait(deltas);
    backend_.table_gradients(updates_apart ? Sink::kUpdate : Sink::kMeasure);
  } else {
    backend_.table_gradients(Sink::kStore);
    collective_.wait(collective_.all_reduce(memory_.table_gradients()));
  }
  backend_.join();

  if (memory_.measures()) {
    clip_and_check();
    if (exchanges_deltas) backend_.table_gradients(Sink::kUpdate);
  }
  if (!updates_apart) update_dense();
  backend_.advance();
}

// Every replica needs all vectors, and adds to the deltas of all.
void Replica::step_tied() {
  const RowTable& table = memory_.view().table();
  backend_.table_forward();
  collective_.wait(table.is_sharded() ? collective_.all_reduce(memory_.batch_sums())
                                      : collective_.all_gather(memory_.batch_sums()));
  backend_.contrast();
  collective_.wait(collective_.all_reduce(memory_.batch_deltas()));
  if (table.takes_whole_batch()) {
    backend_.table_gradients(memory_.measures() ? Sink::kMeasure : Sink::kUpdate);
  } else {
    backend_.table_gradients(Sink::kStore);
  }
  collective_.wait(collective_.all_reduce(memory_.gradients()));
  if (memory_.measures()) {
    clip_and_check();
    if (table.takes_whole_batch()) backend_.table_gradients(Sink::kUpdate);
  }
  update_dense();
  backend_.advance();
}

// The rows of a sharded table go to their places among zeros, so that a sum brings them together.
void Replica::copy_item_vectors() {
  const NetworkView& view = memory_.view();
  const RowTable& all = view.layers.back().weights;
  const Ownership ownership = view.table().ownership;
  const std::span values(all.weights, all.rows * all.width);
  if (view.table().is_sharded()) backend_.clear(all);
  if (const Index own = ownership.slots_below(all.rows); own > 0) {
    const RowTable places{.weights = all.weights + ownership.rank * all.width,
                          .rows = own,
                          .width = all.width,
                          .stride = ownership.owners * all.width};
    backend_.copy_rows({view.table(), own}, view.state, {places});
  }
  backend_.scale_vectors({all.weights, all.rows, all.width, view.tied.users.length});
  if (view.table().is_sharded()) collective_.wait(collective_.all_reduce(values));
  backend_.finish();
}

void Replica::exchange_dense_gradients() {
  backend_.dense_gradients(Sink::kStore);
  collective_.wait(collective_.all_reduce(memory_.dense_gradients()));
  if (!memory_.view().sampled.exists()) return;
  collective_.wait(collective_.all_reduce(memory_.sampled_gradients()));
}

void Replica::update_dense() {
  for (const FlatPart& part : memory_.flat_parts()) backend_.update(part.table, part.gradients);
  if (memory_.view().sampled.exists()) backend_.update_outputs();
}

// Replicas hold the same gradients but for a sharded table's, so all reach the same verdict.
void Replica::clip_and_check() {
  const NetworkView& view = memory_.view();
  if (view.table().is_sharded()) {
    collective_.wait(collective_.all_reduce(
        std::span(&view.measures->squared_norm, sizeof(Measure) / sizeof(float))));
  }
  Measure* next = view.measures + 1;
  for (const FlatPart& part : memory_.flat_parts()) {
    backend_.measure(part.table, part.gradients, next++);
  }
  if (view.sampled.exists()) {
    const Layer& last = view.layers.back();
    RowTable flat = last.weights;
    flat.width = flat.stride = std::exchange(flat.rows, 1) * last.weights.width;
    backend_.measure(flat, last.weight_gradients, next);
    backend_.measure(last.bias, last.bias_gradients, next + 1);
  }
  backend_.clip_and_check();
}

LossStats Replica::train(const Pass& pass, const GoOn& go_on, const LearningRates& rates) {
  const auto step = memory_.view().tied.exists()  ? &Replica::step_tied
                    : memory_.gradients().empty() ? &Replica::step_fused
                                                  : &Replica::step_exchanging;
  begin(pass, rates);
  LossStats stats = run(pass, [&] { (this->*step)(); }, go_on);
  gather_shared_outputs();
  if (collective_.rank() == 0 && memory_.config().loss_has_penalty())
    stats.loss += backend_.load(memory_.view().state).penalty_sum;
  return stats;
}

LossStats Replica::score(const Pass& pass, const GoOn& go_on) {
  begin(pass, nullptr);
  if (memory_.view().sampled.exists()) backend_.gather_outputs();
  const auto answer = [&](Index batches_done) {
    if (pass.query != nullptr) backend_.answer_query(batches_done - 1);
    return !go_on || go_on(batches_done);
  };
  return run(pass, [this] { run_ops(); }, answer);
}

void Replica::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  memory_.read(tensor, first_row, values);
}

void Replica::begin(const Pass& pass, const LearningRates& rates) {
  memory_.reserve(pass, rates);
  plan_segments(pass.purpose == Purpose::kTrain);
  if (memory_.view().tied.exists() && pass.purpose != Purpose::kTrain) copy_item_vectors();
  backend_.begin_pass(memory_.view(), pass);
}

LossStats Replica::run(const Pass& pass, const std::function<void()>& step, const GoOn& go_on) {
  const std::function<void()> replay = backend_.record(step);
  for (Index batch = 0; batch < pass.batches.count(); ++batch) {
    backend_.prepare_batch(batch);
    replay();
    if (go_on && !go_on(batch + 1)) break;
  }
  return backend_.end_pass();
}

}  // namespace sparsetrain
