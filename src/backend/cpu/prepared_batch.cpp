#include "backend/cpu/prepared_batch.hpp"

#include "base/radix_sort.hpp"
#include "kernels/math/scalar.hpp"

namespace sparsetrain::cpu {

void PreparedBatch::reserve(const Pass& pass, const RowTable& table) {
  const Index most_nonzeros = pass.most_nonzeros;
  row_starts_.reserve(pass.batches.batch_size + 1);
  row_entries_.reserve(most_nonzeros);
  weights_.reserve(pass.batches.batch_size);
  target_starts_.reserve(weights_.size() + 1);
  targets_.reserve(pass.most_targets);
  if (pass.purpose != Purpose::kTrain) return;
  const Index columns = table.last_steps == nullptr ? table.rows : most_nonzeros;
  column_starts_.reserve(columns + 1);
  slots_.reserve(columns + 1);
  idle_steps_.reserve(columns);
  column_entries_.reserve(most_nonzeros);
  unsorted_entries_.reserve(most_nonzeros);
  keys_.reserve(2 * most_nonzeros);
}

/// `value_in_row(i)` gives what makes the entries' values for rows[i].
template <class Value>
void PreparedBatch::copy_rows(const SparseMatrix& features, std::span<const std::int32_t> rows,
                              Ownership ownership, const Value& value_in_row) {
  Index next = 0;
  Entry* entries = row_entries_.data();
  for (Index i = 0; i < std::ssize(rows); ++i) {
    // Ownership is a coin toss, so write always and advance without a branch.
    visit_row(features, rows, i, [&, made = value_in_row(i)](std::int32_t id, float value) {
      entries[next] = {ownership.slot(id), made(id, value)};
      next += static_cast<Index>(ownership.owns(id));
    });
    row_starts_[i + 1] = next;
  }
}

void PreparedBatch::fill(const Pass& pass, const NetworkView& network, Index batch,
                         const std::uint8_t* idle_steps) {
  const RowTable& table = network.table();
  const std::span<const std::int32_t> all = pass.batches.rows(batch);
  real_rows_ = std::ssize(all);
  positions_ = pass.shard.real_part(pass.batches.batch_size, real_rows_);
  const std::span<const std::int32_t> own = all.subspan(positions_.begin, positions_.size());
  const Examples& examples = pass.batches.examples;
  const bool training = pass.purpose == Purpose::kTrain;
  if (pass.has_targets()) copy_targets(examples, training && network.wide.is_shared() ? all : own);
  const bool whole = table.is_sharded() || (training && table.takes_whole_batch());
  const std::span<const std::int32_t> rows = whole ? all : own;
  if (examples.row_scales.empty() && network.input_dropout == 0) {
    copy_rows(*examples.features, rows, table.ownership,
              [](Index) { return [](std::int32_t, float value) { return value; }; });
  } else {
    const std::uint64_t batch_key = dropout_key(
        network.seed, network.first_batch + static_cast<std::int32_t>(batch), kInputLayer);
    copy_rows(*examples.features, rows, table.ownership, [&](Index i) {
      const float scale = examples.row_scales.empty() ? 1 : examples.row_scales[rows[i]];
      const std::uint64_t key = subkey(batch_key, (whole ? 0 : positions_.begin) + i);
      return [scale, key, rate = network.input_dropout](std::int32_t id, float value) {
        return scalar::input_value(id, value, scale, rate, key);
      };
    });
  }
  forward_rows_ = whole && !table.is_sharded() ? positions_ : Range{0, std::ssize(rows)};
  if (training) group_columns(std::ssize(rows), table, idle_steps);
}

void PreparedBatch::copy_targets(const Examples& examples, std::span<const std::int32_t> rows) {
  target_rows_ = std::ssize(rows);
  Index next = 0;
  Entry* entries = targets_.data();
  for (Index i = 0; i < std::ssize(rows); ++i) {
    visit_row(*examples.targets, rows, i,
              [&](std::int32_t output, float value) { entries[next++] = {output, value}; });
    target_starts_[i + 1] = next;
    weights_[i] = examples.weights.empty() ? 1 : examples.weights[rows[i]];
  }
}

void PreparedBatch::group_columns(Index rows, const RowTable& table,
                                  const std::uint8_t* idle_steps) {
  const Index count = row_starts_[rows];
  for (std::int32_t row = 0, k = 0; row < rows; ++row) {
    for (const Index end = row_starts_[row + 1]; k < end; ++k) {
      keys_[k] = {row_entries_[k].index, k};
      unsorted_entries_[k] = {row, row_entries_[k].value};
    }
  }
  // The sort is stable, so a column's rows ascend and its gradient has one order of summation.
  const std::span<const Key> sorted =
      radix_sort(std::span(keys_.data(), count), std::span(keys_.data() + count, count), table.rows,
                 [](const Key& key) { return key.slot; });
  for (Index k = 0; k < count; ++k) column_entries_[k] = unsorted_entries_[sorted[k].entry];

  Index columns = 0;
  if (table.last_steps == nullptr) {
    for (Index k = 0; columns < table.rows; ++columns) {
      slots_[columns] = static_cast<std::int32_t>(columns);
      column_starts_[columns] = k;
      while (k < count && sorted[k].slot == columns) ++k;
    }
  } else {
    // Again without a branch.
    std::int32_t previous = -1;
    for (Index k = 0; k < count; ++k) {
      slots_[columns] = sorted[k].slot;
      column_starts_[columns] = k;
      columns += static_cast<Index>(sorted[k].slot != previous);
      previous = sorted[k].slot;
    }
    for (Index i = 0; i < columns; ++i) {
      idle_steps_[i] = idle_steps == nullptr ? 0 : idle_steps[sorted[column_starts_[i]].entry];
    }
  }
  column_starts_[columns] = count;
  column_count_ = columns;
}

}  // namespace sparsetrain::cpu
