#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataset/dataset_info.hpp"
#include "model/network.hpp"
#include "sparse/batches.hpp"

namespace sparsetrain::testing {

struct Sizes {
  Index rows = 100;
  Index features = 200;
  Index most_nonzeros = 8;  ///< in a row; some rows are empty
  std::vector<Index> hidden{12};
  Index classes = 3;  ///< or, with a `loss`, outputs
  Activation activation = Activation::kTanh;
  float dropout = 0;

  /// If given, a row has soft labels, some labels or amounts, as the loss suits, and not one class.
  std::optional<Loss> loss{};
  Norm norm = Norm::kNone;
  std::vector<float> layer_dropout{};
  float input_dropout = 0;
  bool weighted = false;  ///< Rows have weights, some of them 0.
  bool scaled = false;    ///< Rows have scales.
  bool transposed = false;
  bool tied = false;  ///< A row's labels are then its features, which are positive.
  bool stated_only = false;
  bool bf16_table = false;
};

/// Seeded random rows, in which low columns are common and high ones rare, and a network for them.
struct Problem {
  explicit Problem(const Sizes& sizes);

  Examples examples() const { return {&features, &targets, weights, row_scales}; }
  Batches batches(Index batch_size) const { return {examples(), order, batch_size}; }

  Network network;
  SparseMatrix features;
  Array<std::int32_t> classes;
  SparseMatrix targets;
  std::vector<float> weights;
  std::vector<float> row_scales;
  Array<std::int32_t> order;  ///< all rows, shuffled
};

/// Of rows that outlive it.
Source source_of(const Rows& rows);

/// Of a copy of the features, and of any targets as labels.
Dataset dataset_of(const SparseMatrix& features, const SparseMatrix* targets = nullptr);

}  // namespace sparsetrain::testing
