// Assembles batches from matrices in device memory, and groups their entries by column.

#include "kernels/cuda/library_calls.hpp"
#include "kernels/cuda/row_groups.cuh"

namespace sparsetrain::cuda {
namespace {

/// A thread for each entry searches for its row, so that long rows hold nobody up.
__device__ std::int32_t row_of_entry(const BatchGroup& group, Index entry) {
  return count_below(group.row_starts, group.rows(), entry + 1) - 1;
}

__device__ bool is_used(const BatchGroup& group, Index entry) {
  return entry < group.row_starts[group.rows()];
}

__global__ void find_rows_kernel(Selection selection, BatchGroup group, GroupScratch scratch) {
  for_each_line(group.rows() + 1, [&](Index i) {
    scratch.lengths[i] = 0;
    const std::int32_t batch = static_cast<std::int32_t>(i) / group.batch_rows;
    const Index position = i - Index{batch} * group.batch_rows + selection.first_position;
    const Index place = batch * selection.batch_size + position;
    if (position >= selection.batch_size || place >= selection.count) return;

    const Picks& picks = selection.picks;
    const Index row = picks.rows != nullptr ? picks.rows[place] : place;
    const Index* offsets = selection.features.offsets + row;
    const std::uint64_t key =
        dropout_key(selection.seed, selection.first_batch + batch, kInputLayer);
    scratch.sources[i] = {offsets[0], subkey(key, position),
                          picks.scales != nullptr ? picks.scales[row] : 1};
    scratch.lengths[i] = static_cast<std::int32_t>(offsets[1] - offsets[0]);
    if (selection.target_offsets == nullptr) return;
    offsets = selection.target_offsets + row;
    group.target_rows[i] = {offsets[0], offsets[1]};
    group.weights[i] = picks.weights != nullptr ? picks.weights[row] : 1;
  });
}

__global__ void copy_rows_kernel(Selection selection, BatchGroup group, GroupScratch scratch) {
  for_each_line(group.row_starts[group.rows()], [&](Index k) {
    const std::int32_t i = row_of_entry(group, k);
    const SelectedRow row = scratch.sources[i];
    const Index source = row.offset + k - group.row_starts[i];
    const std::int32_t id = selection.features.indices[source];
    group.row_entries[k] = {selection.ownership.slot(id),
                            scalar::input_value(id, selection.features.values[source], row.scale,
                                                selection.dropout, row.dropout_key)};
  });
}

__global__ void count_entries_kernel(const Index* offsets, const std::int32_t* rows, Index count,
                                     Index batch_size, std::int32_t* entries) {
  for_each_line((count + batch_size - 1) / batch_size, [&](Index batch) {
    const Index first = batch * batch_size;
    std::int32_t own = 0;
    for_each_column<1>(count - first < batch_size ? count - first : batch_size, [&](Index i) {
      own += static_cast<std::int32_t>(offsets[rows[first + i] + 1] - offsets[rows[first + i]]);
    });
    own = row_group_sum(own);
    if (threadIdx.x == 0) entries[batch] = own;
  });
}

__global__ void transpose_kernel(BatchGroup group, GroupScratch scratch) {
  for_each_line(group.capacity(), [&](Index k) {
    const bool used = is_used(group, k);
    const Entry entry = used ? group.row_entries[k] : Entry{};
    const std::int32_t row = used ? row_of_entry(group, k) : 0;
    scratch.keys[k] =
        used ? row / group.batch_rows * group.table_rows + entry.index : group.last_key();
    scratch.pairs[k] = {row % group.batch_rows, entry.value};
  });
}

__global__ void mark_columns_kernel(BatchGroup group, GroupScratch scratch) {
  for_each_line(group.capacity() + 1, [&](Index k) {
    scratch.marks[k] =
        is_used(group, k) && (k == 0 || group.column_keys[k] != group.column_keys[k - 1]);
  });
}

/// Lists the touched columns or, where the group does not count those, all. Returns how many.
__device__ __forceinline__ std::int32_t list_columns(const BatchGroup& group, std::int32_t index,
                                                     Range entries, const Batch& batch) {
  const std::uint32_t* keys = group.column_keys + entries.begin;
  const Index first_key = Index{index} * group.table_rows;
  const auto used = static_cast<std::int32_t>(entries.size());
  if (group.columns_before == nullptr) {
    for_each_line(batch.most_columns, [&](Index slot) {
      batch.column_starts[slot] = count_below(keys, used, first_key + slot);
      batch.slots[slot] = static_cast<std::int32_t>(slot);
    });
    return batch.most_columns;
  }
  const std::int32_t* before = group.columns_before + entries.begin;
  for_each_line(used, [&](Index k) {
    if (before[k + 1] == before[k]) return;
    batch.column_starts[before[k] - before[0]] = static_cast<std::int32_t>(k);
    batch.slots[before[k] - before[0]] = static_cast<std::int32_t>(keys[k] - first_key);
  });
  return before[used] - before[0];
}

__global__ void take_batch_kernel(BatchGroup group, std::int32_t index, BatchCounts counts,
                                  Batch batch) {
  const Index first_row = Index{index} * batch.rows;
  const std::int32_t* starts = group.row_starts + first_row;
  const Range entries{starts[0], starts[batch.rows]};
  const bool sorted = batch.most_columns > 0;
  for_each_line(batch.rows + 1, [&](Index i) { batch.row_starts[i] = starts[i] - starts[0]; });
  const Index first_target = first_row + (batch.has_all_targets ? 0 : batch.first_own);
  const Index targets = batch.has_all_targets ? counts.real_rows : counts.own_rows;
  for_each_line(batch.targets.rows == nullptr ? 0 : targets, [&](Index i) {
    batch.targets.rows[i] = group.target_rows[first_target + i];
    batch.targets.weights[i] = group.weights[first_target + i];
  });
  for_each_line(entries.size(), [&](Index k) {
    batch.row_entries[k] = group.row_entries[entries.begin + k];
    if (!sorted) return;
    batch.column_keys[k] = group.column_keys[entries.begin + k];
    batch.column_entries[k] = group.column_entries[entries.begin + k];
  });
  const std::int32_t columns = sorted ? list_columns(group, index, entries, batch) : 0;
  for_each_line(1, [&](Index) {
    *batch.counts = {counts.real_rows, counts.own_rows, columns};
    batch.column_starts[columns] = static_cast<std::int32_t>(entries.size());
  });
}

__global__ void pad_to_csr_kernel(CsrView lines, FixedCsr csr) {
  const std::int32_t count = *lines.count;
  const std::int32_t first = lines.starts[0];
  const std::int32_t used = lines.starts[count] - first;
  for_each_line(csr.rows + Index{1}, [&](Index row) {
    const Index padded = used + (row > lines.most ? row - lines.most : 0) * csr.columns;
    const Index end = padded < csr.nonzeros ? padded : csr.nonzeros;
    csr.offsets[row] = row < count ? lines.starts[row] - first : static_cast<std::int32_t>(end);
  });
  for_each_line(csr.nonzeros, [&](Index k) {
    const Entry entry = k < used ? lines.entries[first + k]
                                 : Entry{static_cast<std::int32_t>(k - used) % csr.columns, 0};
    csr.indices[k] = entry.index;
    csr.values[k] = entry.value;
  });
}

}  // namespace

cudaError_t select_rows(Launch launch, const Selection& selection, const BatchGroup& group,
                        const GroupScratch& scratch) {
  SPARSETRAIN_TRY(
      run(launch, grid_for(launch, group.rows() + 1), find_rows_kernel, selection, group, scratch));
  SPARSETRAIN_TRY(
      exclusive_sum(launch, scratch, scratch.lengths, group.rows() + 1, group.row_starts));
  return run(launch, grid_for(launch, group.capacity()), copy_rows_kernel, selection, group,
             scratch);
}

cudaError_t count_entries(Launch launch, const Index* offsets, std::span<const std::int32_t> rows,
                          Index batch_size, std::int32_t* entries) {
  const Index count = std::ssize(rows);
  return run(launch, grid_of_row_groups(launch, (count + batch_size - 1) / batch_size, batch_size),
             count_entries_kernel, offsets, rows.data(), count, batch_size, entries);
}

cudaError_t sort_columns(Launch launch, const BatchGroup& group, const GroupScratch& scratch) {
  const Grid entries = grid_for(launch, group.capacity() + 1);
  SPARSETRAIN_TRY(run(launch, entries, transpose_kernel, group, scratch));
  SPARSETRAIN_TRY(sort_by_key(launch, scratch, group));
  if (group.columns_before == nullptr) return cudaSuccess;
  SPARSETRAIN_TRY(run(launch, entries, mark_columns_kernel, group, scratch));
  return exclusive_sum(launch, scratch, scratch.marks, group.capacity() + 1, group.columns_before);
}

cudaError_t take_batch(Launch launch, const BatchGroup& group, std::int32_t index,
                       BatchCounts counts, const Batch& batch) {
  return run(launch, grid_for(launch, std::max({batch.rows, batch.capacity, batch.most_columns})),
             take_batch_kernel, group, index, counts, batch);
}

cudaError_t pad_to_csr(Launch launch, const CsrView& lines, const FixedCsr& csr) {
  return run(launch, grid_for(launch, std::max(csr.rows, csr.nonzeros)), pad_to_csr_kernel, lines,
             csr);
}

}  // namespace sparsetrain::cuda
