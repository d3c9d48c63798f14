#include "backend/cuda/batch_feed.hpp"

#include <algorithm>
#include <limits>

#include "backend/cuda/module.hpp"
#include "base/errors.hpp"
#include "kernels/cuda/library_calls.hpp"

namespace sparsetrain::cuda {
namespace {

/// Beyond this many, a sort's launches are a negligible part of its steps.
constexpr Index kMostGroupBatches = 64;

/// The thread that launches steps also stages a group, so the queued steps must outlast that.
constexpr Index kMostStagedBatches = Backend::kMostStepsQueued / 2;

/// About what two groups and the scratch for one take for each entry, and for each row.
constexpr Index kGroupBytes = 100;

std::int32_t narrow(Index count) {
  if (count >= kLargestDimension) refuse("a batch is too large for a GPU. Lower --batch-size.");
  return static_cast<std::int32_t>(count);
}

}  // namespace

BatchFeed::BatchFeed(const Queue& queue, const HardwareOptions::Cuda& options, int sharers)
    : queue_(queue), may_be_resident_(!options.stream_data), sharers_(sharers) {
  for (Event& event : earlier_steps_done_) event = make_event();
}

void BatchFeed::plan(const NetworkView& network, const Pass& pass) {
  network_ = &network;
  pass_ = &pass;
  const RowTable& table = network.table();
  const bool training = pass.purpose == Purpose::kTrain;
  whole_batch_ = training ? table.takes_whole_batch() : table.is_sharded();
  const Index shard_rows = pass.shard_rows();
  const Index capacity = std::max<Index>(pass.most_nonzeros, 1);
  const Index columns = table.last_steps != nullptr ? std::min(capacity, table.rows) : table.rows;
  const Batch sizes{.rows = narrow(shard_rows * (whole_batch_ ? pass.shard.replicas : 1)),
                    .capacity = narrow(capacity),
                    .shard_rows = narrow(shard_rows),
                    .first_own = narrow(whole_batch_ ? pass.shard.rank * shard_rows : 0),
                    .first_position = narrow(pass.shard.rank * shard_rows),
                    .most_columns = training ? narrow(columns) : 0,
                    .has_all_targets = training && network.wide.is_shared()};
  lay_out_batches(sizes);
  plan_groups(capacity, kMostGroupBatches);
}

// No result depends on how many batches are in a group.
void BatchFeed::plan_groups(Index capacity, Index most_batches) {
  const RowTable& table = network_->table();
  const Batch& sizes = sides_.front().batch;
  const Index batch_bytes = kGroupBytes * (capacity + sizes.rows);
  group_batches_ = std::min({preparing_bytes(queue_.memory()) / sharers_ / batch_bytes,
                             std::numeric_limits<std::uint32_t>::max() / table.rows,
                             pass_->batches.count(), most_batches});
  group_batches_ = std::max<Index>(group_batches_, 1);
  lay_out_groups({.batches = narrow(group_batches_),
                  .batch_rows = sizes.rows,
                  .batch_capacity = narrow(capacity),
                  .table_rows = static_cast<std::uint32_t>(table.rows)});
}

void BatchFeed::lay_out_batches(const Batch& sizes) {
  const Index sorted = sizes.most_columns > 0 ? sizes.capacity : 0;
  lay_out_in(batch_memory_, [&](Arena& arena) {
    for (Side& side : sides_) {
      Batch& batch = side.batch = sizes;
      arena.take(batch.counts, 1);
      arena.take(batch.row_starts, batch.rows + 1);
      arena.take(batch.row_entries, batch.capacity);
      if (pass_->has_targets()) {
        arena.take(batch.targets.rows, batch.rows);
        arena.take(batch.targets.weights, batch.rows);
      }
      arena.take(batch.column_keys, sorted);
      arena.take(batch.column_entries, sorted);
      arena.take(batch.slots, batch.most_columns);
      arena.take(batch.last_steps, batch.most_columns);
      arena.take(batch.column_starts, batch.most_columns + 1);
    }
  });
}

void BatchFeed::lay_out_groups(const BatchGroup& sizes) {
  // CUB does not promise that a shorter input needs no more memory.
  BatchGroup staged = sizes;
  staged.batches = std::min<std::int32_t>(sizes.batches, kMostStagedBatches);
  scratch_.library_bytes = 0;
  for (const BatchGroup& group : {sizes, staged}) check(reserve_library_bytes(group, scratch_));
  const bool training = pass_->purpose == Purpose::kTrain;
  const Index sorted = training ? sizes.capacity() : 0;
  lay_out_in(group_memory_, [&](Arena& arena) {
    for (Group& each : groups_) {
      BatchGroup& group = each.arrays = sizes;
      arena.take(group.row_starts, group.rows() + 1);
      arena.take(group.row_entries, group.capacity());
      arena.take(group.target_rows, group.rows());
      arena.take(group.weights, group.rows());
      arena.take(group.column_keys, sorted);
      arena.take(group.column_entries, sorted);
      if (training && network_->has_idle_rows()) arena.take(group.columns_before, sorted + 1);
    }
    arena.take(scratch_.sources, sizes.rows());
    arena.take(scratch_.lengths, sizes.rows() + 1);
    arena.take(scratch_.keys, sorted);
    arena.take(scratch_.pairs, sorted);
    arena.take(scratch_.marks, sorted + 1);
    arena.take(scratch_.library, static_cast<Index>(scratch_.library_bytes));
  });
}

void BatchFeed::start() {
  // Validation will score on a copy of a whole sampled or tied layer, and perhaps round that.
  const Layer& last = network_->layers.back();
  const Index floats = network_->tied.exists()
                           ? last.weights.rows * last.weights.width
                           : network_->sampled.weights.rows * network_->sampled.weights.width;
  const Index copies = network_->precision == Precision::kFp32 ? 1 : 2;
  const RowTable& table = network_->table();
  const Index reserved = bytes_of<float>(copies * floats);
  resident_ =
      may_be_resident_ && resident_data_.take(queue_, *pass_, table.ownership, sharers_, reserved);
  if (!resident_) {
    group_batches_ = std::min(group_batches_, kMostStagedBatches);
    staged_rows_.plan(*pass_, table.ownership, group_batches_);
  }
  // A sort takes a group's whole capacity, and a shard's batches have far fewer entries than that.
  if (table.is_sharded() && pass_->purpose == Purpose::kTrain && !pass_->batches.is_share) {
    const Index own =
        resident_ ? resident_data_.most_nonzeros(queue_, *pass_) : staged_rows_.most_nonzeros();
    plan_groups(std::max<Index>(own, 1), resident_ ? kMostGroupBatches : group_batches_);
  }
  const Csr& targets = resident_ ? resident_data_.targets() : staged_rows_.targets();
  for (Side& side : sides_) {
    side.batch.targets.indices = targets.indices;
    side.batch.targets.values = targets.values;
  }
}

int BatchFeed::prepare(Index batch) {
  const Phase phase("prepare batch");
  const auto done_before = [&](Index step) -> const Event& {
    return earlier_steps_done_[step % kStepsAhead];
  };
  if (batch >= kStepsAhead) queue_.await(done_before(batch));
  check(cudaEventRecord(done_before(batch).get(), queue_.stream()));
  // This side is free once the step before the last is done.
  check(cudaStreamWaitEvent(batch_stream_.get(), done_before(std::max<Index>(batch - 1, 0)).get(),
                            0));

  const Index index = batch / group_batches_;
  const Group& group = groups_[index % kSides];
  if (batch == 0) prepare_group(0, done_before(batch));
  if (batch % group_batches_ == 0) {
    check(cudaStreamWaitEvent(batch_stream_.get(), group.ready.get(), 0));
    prepare_group(index + 1, done_before(batch));
  }
  Side& side = sides_[batch % kSides];
  const BatchCounts counts{narrow(std::ssize(pass_->batches.rows(batch))),
                           narrow(pass_->own_places(batch).size()), 0};
  check(take_batch(queue_.launch_on(batch_stream_.get()), group.arrays,
                   narrow(batch % group_batches_), counts, side.batch));
  follow(queue_.stream(), batch_stream_.get(), side.ready);
  return static_cast<int>(batch % kSides);
}

// It takes the memory of the group before the last, whose staged targets are read until its last
// step is done.
void BatchFeed::prepare_group(Index index, const Event& earlier_steps_done) {
  const Batches& all = pass_->batches;
  const Range batches = piece(all.count(), group_batches_, index);
  if (batches.size() == 0) return;
  Group& group = groups_[index % kSides];
  const Launch launch = queue_.launch_on(group_stream_.get());
  check(cudaStreamWaitEvent(launch.stream, earlier_steps_done.get(), 0));
  if (!resident_) {
    if (index >= kSides) queue_.await(group.ready);  // Its last copy has left the pinned memory.
    staged_rows_.upload(batches, {whole_batch_, sides_.front().batch.has_all_targets},
                        static_cast<int>(index % kSides), launch.stream);
  }

  const Range places = piece(std::ssize(all.order), group_batches_ * all.batch_size, index);
  const Batch& sizes = sides_.front().batch;
  const Csr& targets = resident_ ? resident_data_.targets() : staged_rows_.targets();
  const Selection selection{
      .features = resident_ ? resident_data_.features() : staged_rows_.features(),
      .ownership = network_->table().ownership,
      .target_offsets = pass_->has_targets() ? targets.offsets : nullptr,
      .picks = resident_ ? resident_data_.picks(places.begin) : staged_rows_.picks(),
      .count = places.size(),
      .batch_size = all.batch_size,
      .first_position = sizes.first_position - sizes.first_own,
      .dropout = network_->input_dropout,
      .seed = network_->seed,
      .first_batch = narrow(network_->first_batch + batches.begin)};
  // The last group is padded. CUB might sort a shorter one with a kernel that it had yet to load,
  // and a first load can wait for a peer's exchange that waits for us.
  group.arrays.batches = narrow(group_batches_);
  check(select_rows(launch, selection, group.arrays, scratch_));
  if (pass_->purpose == Purpose::kTrain) check(sort_columns(launch, group.arrays, scratch_));
  check(cudaEventRecord(group.ready.get(), launch.stream));
}

void BatchFeed::end_pass() { follow(queue_.stream(), group_stream_.get(), groups_.front().ready); }

}  // namespace sparsetrain::cuda
