#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cuda/launch.hpp"
#include "kernels/math/range.hpp"
#include "kernels/math/row_table.hpp"

// A batch in device memory, and the kernels that prepare it.

namespace sparsetrain::cuda {

struct BatchCounts {
  std::int32_t real_rows;  ///< of the global batch
  std::int32_t own_rows;   ///< the real rows of the shard
  std::int32_t columns;    ///< set by take_batch()
};

/// Sparse lines: the rows of a shard, indexed by table slot, or a batch's columns, indexed by row.
struct CsrView {
  const std::int32_t* starts;  ///< [most + 1] positions in `entries`
  const Entry* entries;
  const std::int32_t* count;
  std::int32_t most;
};

/// What the real rows of the shard, or of the global batch, should give. Their indices and values
/// are read where they lie.
struct Targets {
  Range* rows;     ///< [rows] positions in `indices` and `values`
  float* weights;  ///< [rows]
  std::int32_t* indices;
  float* values;
};

/// A batch in buffers of fixed size. It holds the features of the shard's rows or, where the table
/// needs them, of the global batch's. Rows past the real ones are empty.
struct Batch {
  std::int32_t rows;
  std::int32_t capacity;  ///< entries
  std::int32_t shard_rows;
  std::int32_t first_own;       ///< the shard's first row here
  std::int32_t first_position;  ///< and in the global batch
  std::int32_t most_columns;
  bool has_all_targets;  ///< and not the shard's alone

  BatchCounts* counts;
  std::int32_t* row_starts;  ///< [rows + 1]
  Entry* row_entries;        ///< [capacity]
  Targets targets;

  // For training alone.
  std::uint32_t* column_keys;   ///< [capacity] equal for the column_entries of one column
  Entry* column_entries;        ///< [capacity]
  std::int32_t* column_starts;  ///< [most_columns + 1]
  std::int32_t* slots;          ///< [most_columns]
  std::int32_t* last_steps;     ///< [most_columns] of those slots, before the update

  constexpr CsrView shard() const {
    return {row_starts + first_own, row_entries, &counts->own_rows, shard_rows};
  }
  constexpr CsrView all_rows() const { return {row_starts, row_entries, &counts->real_rows, rows}; }
  constexpr CsrView columns() const {
    return {column_starts, column_entries, &counts->columns, most_columns};
  }
};

/// Consecutive batches, which are selected, copied and sorted together: one batch is far too short
/// to fill a GPU, and its sort would take as long as its step.
struct BatchGroup {
  std::int32_t batches;
  std::int32_t batch_rows;      ///< Batch::rows
  std::int32_t batch_capacity;  ///< Batch::capacity
  std::uint32_t table_rows;     ///< Times `batches`, it must fit 32 bits.

  std::int32_t* row_starts;  ///< [rows() + 1]
  Entry* row_entries;        ///< [capacity()]
  Range* target_rows;        ///< [rows()]
  float* weights;            ///< [rows()]

  // For training alone. A batch's entries lie at the same positions here as in row_entries.
  std::uint32_t* column_keys;    ///< [capacity()] batch * table_rows + slot
  Entry* column_entries;         ///< [capacity()]
  std::int32_t* columns_before;  ///< [capacity() + 1] null where batches list all columns

  constexpr std::int32_t rows() const { return batches * batch_rows; }
  constexpr std::int32_t capacity() const { return batches * batch_capacity; }

  /// Past every real key. Unused places get it, so that the sort needs no count from the device.
  constexpr std::uint32_t last_key() const { return batches * table_rows; }
};

/// A SparseMatrix in device memory.
struct Csr {
  Index* offsets;
  std::int32_t* indices;
  float* values;
};

/// Which rows of the matrices are taken, and what the examples say of each row beside them.
struct Picks {
  const std::int32_t* rows;  ///< [Selection::count]; null for 0, 1, 2 and so on
  const float* scales;       ///< null for all 1
  const float* weights;      ///< likewise
};

/// The rows of a group's global batches, in matrices that are in device memory.
struct Selection {
  Csr features;  ///< the non-zeros of the table's own rows alone
  Ownership ownership;
  const Index* target_offsets;  ///< null where the pass has no targets
  Picks picks;
  Index count;
  Index batch_size;
  std::int32_t first_position;  ///< in its global batch, of the first row that a Batch holds
  float dropout;
  std::uint64_t seed;
  std::int32_t first_batch;  ///< StepState::batches_done at the group's first step
};

/// How a selected row's entries are found and changed.
struct SelectedRow {
  Index offset;
  std::uint64_t dropout_key;
  float scale;
};

/// What preparing a group needs for a moment.
struct GroupScratch {
  SelectedRow* sources;   ///< [rows]
  std::int32_t* lengths;  ///< [rows + 1]
  std::uint32_t* keys;    ///< [capacity]
  Entry* pairs;           ///< [capacity]
  std::int32_t* marks;    ///< [capacity + 1] 1 for an entry that starts a column
  std::byte* library;
  std::size_t library_bytes;
};

/// Copies the selected rows side by side, by slot and as scalar::input_value() gives them.
cudaError_t select_rows(Launch launch, const Selection& selection, const BatchGroup& group,
                        const GroupScratch& scratch);

/// Sets `entries` to those of each batch of the rows. All three arrays are in device memory.
cudaError_t count_entries(Launch launch, const Index* offsets, std::span<const std::int32_t> rows,
                          Index batch_size, std::int32_t* entries);

/// Sorts each batch's entries by slot.
cudaError_t sort_columns(Launch launch, const BatchGroup& group, const GroupScratch& scratch);

/// Copies one of the group's batches to the buffers that a recorded step reads, and lists its
/// columns if the group is sorted.
cudaError_t take_batch(Launch launch, const BatchGroup& group, std::int32_t index,
                       BatchCounts counts, const Batch& batch);

/// A CSR matrix with the same number of non-zeros whatever its lines hold, for cuSPARSE in a
/// graph. Spare rows after the lines take up the difference in zeros.
struct FixedCsr {
  std::int32_t rows;
  std::int32_t columns;
  std::int32_t nonzeros;
  std::int32_t* offsets;
  std::int32_t* indices;
  float* values;
};

cudaError_t pad_to_csr(Launch launch, const CsrView& lines, const FixedCsr& csr);

}  // namespace sparsetrain::cuda
