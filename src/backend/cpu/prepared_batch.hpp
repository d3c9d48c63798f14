#pragma once

#include <cstdint>

#include "backend/backend.hpp"
#include "base/array.hpp"
#include "kernels/cpu/kernels.hpp"

namespace sparsetrain::cpu {

/// A batch laid out for the kernels: the shard's rows side by side and, for training, the
/// non-zeros grouped by column.
class PreparedBatch {
 public:
  /// Makes room for any batch of the pass.
  void reserve(const Pass& pass, const RowTable& table);

  /// Allocates nothing. With idle rows in the table, only touched columns are listed. They span
  /// the global batch if the table takes it whole, and so do the rows if the table is sharded.
  /// `idle_steps` is what Lookahead gives.
  void fill(const Pass& pass, const NetworkView& network, Index batch,
            const std::uint8_t* idle_steps);

  Index real_rows() const { return real_rows_; }

  /// The positions of the shard's real rows in the global batch.
  Range positions() const { return positions_; }

  CsrView rows() const {
    return {row_starts_.data() + forward_rows_.begin, row_entries_.data(), forward_rows_.size()};
  }

  /// Of the shard or, where replicas share a WideLayer, of the global batch.
  CsrView targets() const { return {target_starts_.data(), targets_.data(), target_rows_}; }
  const float* weights() const { return weights_.data(); }
  Columns columns() const {
    return {{column_starts_.data(), column_entries_.data(), column_count_},
            slots_.data(),
            idle_steps_.data()};
  }

 private:
  struct alignas(8) Key {
    std::int32_t slot;
    std::int32_t entry;
  };

  template <class Value>
  void copy_rows(const SparseMatrix& features, std::span<const std::int32_t> rows,
                 Ownership ownership, const Value& value_in_row);
  void copy_targets(const Examples& examples, std::span<const std::int32_t> rows);
  void group_columns(Index rows, const RowTable& table, const std::uint8_t* idle_steps);

  Index real_rows_ = 0;
  Range positions_;
  Range forward_rows_;
  Array<Index> row_starts_;
  Array<Entry> row_entries_;
  Index target_rows_ = 0;
  Array<Index> target_starts_;
  Array<Entry> targets_;
  Array<float> weights_;

  Index column_count_ = 0;
  Array<Index> column_starts_;
  Array<Entry> column_entries_;
  Array<std::int32_t> slots_;
  Array<std::uint8_t> idle_steps_;
  Array<Entry> unsorted_entries_;
  Array<Key> keys_;
};

}  // namespace sparsetrain::cpu
