#include "backend/cuda/table_passes.hpp"

namespace sparsetrain::cuda {

TablePasses::TablePasses(const Queue& queue, SparseKernels kernels) : queue_(queue) {
  if (kernels != SparseKernels::kCusparse) return;
  rows_product_ = std::make_unique<SparseProduct>(queue);
  columns_product_ = std::make_unique<SparseProduct>(queue);
}

void TablePasses::begin_pass(const NetworkView& network, const Pass& pass, const Batch& batch) {
  network_ = &network;
  batch_ = &batch;
  training_ = pass.purpose == Purpose::kTrain;
  const Index owners = pass.batches.is_share ? 1 : table().ownership.owners;
  mean_length_ = pass.most_nonzeros / pass.batches.batch_size / owners;
  measured_.reset();
  if (uses_cusparse()) rows_product_->plan(lines().most, batch.capacity, table());
  if (!training_) return;
  const Index width = table().width;
  if (uses_cusparse()) {
    columns_product_->plan(
        batch.most_columns, batch.capacity,
        {.weights = network.table_deltas, .rows = batch.rows, .width = width, .stride = width});
  } else {
    lay_out_in(memory_, [&](Arena& arena) {
      arena.take(chunk_sums_, batch.capacity / kChunkEntries * width);
    });
  }
}

void TablePasses::forward(Outputs outputs) const {
  const Phase phase("table forward");
  const Launch launch = queue_.launch();
  if (table().is_sharded()) {
    outputs = {.values = network_->table_sums,
               .rows = batch_->rows,
               .width = table().width,
               .state = network_->state};
  }
  // cuSPARSE needs idle rows caught up in place, and scoring must leave the table as it is.
  if (!uses_cusparse() || (network_->has_idle_rows() && !training_)) {
    return check(gather_rows(launch, lines(), mean_length_, table(), outputs));
  }
  if (network_->has_idle_rows()) check(catch_up_columns(launch, *batch_, table(), network_->state));
  check(finish_outputs(launch, rows_product_->multiply(lines()), outputs));
}

void TablePasses::gradients(Sink sink, Measuring measuring) {
  const Phase phase("table gradients");
  const Launch launch = queue_.launch();
  TableGradients job{*batch_, table(), network_->state, network_->table_deltas, chunk_sums_};
  if (measured_) {
    job = *measured_;
  } else if (uses_cusparse()) {
    job.sums = columns_product_->multiply(batch_->columns());
  } else {
    check(sum_chunks(launch, job));
  }
  measured_ = sink == Sink::kMeasure ? std::optional(job) : std::nullopt;
  switch (sink) {
    case Sink::kStore:
      return check(store_table_gradients(launch, job, network_->layers.front().weight_gradients));
    case Sink::kMeasure:
      return check(measure_table(launch, job, measuring));
    case Sink::kUpdate:
      return check(update_table(launch, job));
  }
}

}  // namespace sparsetrain::cuda
