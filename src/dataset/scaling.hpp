#pragma once

#include <memory>

#include "dataset/row_source.hpp"
#include "distributed/process_group.hpp"
#include "encoding/units.hpp"

// Brings columns that are far from unit scale near it. Nothing is subtracted, so zeros stay zeros.

namespace sparsetrain {

/// Sums over the non-zeros of each column of the features, in the rows in use and with their
/// scales.
struct ColumnSums {
  struct Column {
    Index count = 0;
    double squares = 0;
    Index exponents = 0;  ///< binary

    void operator+=(const Column& other) {
      *this = {count + other.count, squares + other.squares, exponents + other.exponents};
    }
  };

  /// All `sharers`, if there are any, make it together.
  ColumnSums(const RowSource& source, Index width, ProcessGroup* sharers);

  Index rows;
  Array<Column> columns;
  std::vector<std::int32_t> seen;  ///< the columns that have any, ascending
  double squared_lengths = 0;      ///< the sum over the rows of their count of non-zeros, squared
};

/// Keeps the `known` units of the features before `first_new`, in which `features` are counted.
Units choose_feature_units(const ColumnSums& features, Units known, Index first_new);

/// The features that are scaled down for the sake of a few huge values, so far that the rest
/// vanish.
std::vector<Index> features_with_outliers(const ColumnSums& features, Index first_new);

/// From the spread of each of a regression's targets.
Units choose_target_units(const RowSource& source, Index outputs);

/// It shares all but the values with `matrix`.
std::shared_ptr<const SparseMatrix> in_units(const std::shared_ptr<const SparseMatrix>& matrix,
                                             const Units& units);

/// Whether the targets are such as play counts, and not such as ratings: some are above 10, and
/// their root mean square is well above their geometric mean.
bool has_heavy_tail(const RowSource& source);

}  // namespace sparsetrain
