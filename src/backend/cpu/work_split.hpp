#pragma once

#include <algorithm>

#include "base/arithmetic.hpp"
#include "kernels/cpu/kernels.hpp"

// How a pass is cut into tasks. No sum is ever cut, so none of this affects a result.

namespace sparsetrain::cpu {

/// How many tasks to make of `work` multiply-adds: `per_thread` each, so that threads can even out
/// their loads, but none so small that handing it over costs more than doing it.
inline Index task_count(Index work, int threads, Index per_thread) {
  constexpr Index kLeastWork = 1 << 15;
  return threads == 1 ? 1 : std::clamp<Index>(work / kLeastWork, 1, threads * per_thread);
}

/// Cuts items of equal cost into runs of whole vectors.
class EvenRuns {
 public:
  /// An item costs `cost` multiply-adds.
  EvenRuns(Range items, Index cost, int threads)
      : items_(items),
        length_(round_up(divide_up(std::max<Index>(items.size(), 1),
                                   task_count(items.size() * cost, threads, 4)),
                         16)) {}

  Index count() const { return divide_up(items_.size(), length_); }
  Range run(Index index) const { return piece(items_, length_, index); }

 private:
  Range items_;
  Index length_;
};

/// How many rows a task should take through all layers alone, or 0 if the shard is too short: each
/// such task packs all the weights for itself.
inline Index independent_rows(Index rows, int threads) {
  constexpr Index kFewest = 32;
  if (rows < kFewest * threads) return 0;
  return divide_up(rows, round_up(divide_up(rows, kBlockRows), threads));
}

/// Cuts the result of a product into blocks.
class BlockGrid {
 public:
  BlockGrid(Range some_rows, Index columns, Index depth, int threads)
      : rows_(some_rows), columns_(columns) {
    const Index rows = some_rows.size();
    constexpr Index kRowUnit = 6;  // Multiples of these fill the register tiles.
    constexpr Index kColumnUnit = 16;
    Index down = divide_up(std::max<Index>(rows, 1), kBlockRows);
    Index across = divide_up(columns, kBlockColumns);
    // Cutting rows repeats the packing of the other operand, so short blocks are cut by columns.
    const Index wanted = task_count(rows * std::max(columns, kColumnUnit) * depth, threads, 2);
    while (down * across < wanted) {
      const bool can_cut_rows = rows / down >= 2 * kRowUnit;
      const bool short_and_wide = rows / down < kBlockRows && columns / across >= 4 * kColumnUnit;
      if (!can_cut_rows && columns / across < 2 * kColumnUnit) break;
      (can_cut_rows && !short_and_wide ? down : across) *= 2;
    }
    block_rows_ = round_up(divide_up(std::max<Index>(rows, 1), down), kRowUnit);
    block_columns_ = round_up(divide_up(columns, across), kColumnUnit);
  }

  /// Runs of whole rows, however wide, each of whose floats costs `cost` multiply-adds.
  static BlockGrid of_rows(Range rows, Index columns, Index cost, int threads) {
    BlockGrid grid(rows, 1, 0, 1);
    grid.columns_ = grid.block_columns_ = columns;
    grid.block_rows_ = divide_up(rows.size(), task_count(rows.size() * columns * cost, threads, 4));
    return grid;
  }

  Index count() const { return divide_up(rows_.size(), block_rows_) * across(); }

  Block block(Index index) const {
    const Range rows = piece(rows_, block_rows_, index / across());
    const Range columns = piece(columns_, block_columns_, index % across());
    return {rows.begin, rows.size(), columns.begin, columns.size()};
  }

 private:
  Index across() const { return divide_up(columns_, block_columns_); }

  Range rows_;
  Index columns_;
  Index block_rows_;
  Index block_columns_;
};

/// Whether a batch reads the table's rows several times each, and they are wide enough to cut.
inline bool rereads_rows(CsrView rows, const RowTable& table) {
  return rows.starts[rows.count] - rows.starts[0] >= 2 * table.rows && table.width >= 128;
}

/// Cuts such a forward pass by columns first, since a slab of the table fits a cache.
class SlabGrid {
 public:
  SlabGrid(CsrView rows, Index width, int threads)
      : rows_(rows.count),
        width_(width),
        slab_rows_(divide_up(rows_, divide_up(Index{4} * threads, across()))) {}

  Index count() const { return across() * down(); }

  Block block(Index index) const {
    const Range rows = piece(rows_, slab_rows_, index % down());
    const Range columns = piece(width_, kSlabColumns, index / down());
    return {rows.begin, rows.size(), columns.begin, columns.size()};
  }

 private:
  static constexpr Index kSlabColumns = 64;

  Index across() const { return divide_up(width_, kSlabColumns); }
  Index down() const { return divide_up(rows_, slab_rows_); }

  Index rows_;
  Index width_;
  Index slab_rows_;
};

/// Cuts sparse lines into runs of about equal cost. Under Zipf's law a few columns hold most of
/// the entries, so equal counts would not do.
class LineRuns {
 public:
  /// A line costs as much as `line_cost` entries, and an entry `width` multiply-adds.
  LineRuns(CsrView lines, Index line_cost, Index width, int threads)
      : lines_(lines),
        line_cost_(line_cost),
        count_(task_count(cost_before(lines.count) * std::max<Index>(width, 32), threads, 16)) {}

  Index count() const { return count_; }
  Range run(Index index) const { return {boundary(index), boundary(index + 1)}; }

 private:
  Index cost_before(Index line) const {
    return lines_.starts[line] - lines_.starts[0] + line * line_cost_;
  }

  Index boundary(Index index) const {
    const Index cost = cost_before(lines_.count) * index / count_;
    const Index* found = std::partition_point(
        lines_.starts, lines_.starts + lines_.count,
        [&](const Index& start) { return cost_before(&start - lines_.starts) < cost; });
    return found - lines_.starts;
  }

  CsrView lines_;
  Index line_cost_;
  Index count_;
};

}  // namespace sparsetrain::cpu
