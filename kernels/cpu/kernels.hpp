#pragma once

#include <cstdint>
#include <vector>

#include "kernels/math/nonlinearity.hpp"
#include "kernels/math/objective.hpp"
#include "kernels/math/range.hpp"
#include "kernels/math/row_table.hpp"
#include "kernels/math/softmax_part.hpp"
#include "kernels/math/step_state.hpp"
#include "kernels/math/tied_batch.hpp"

// Vectorised loops over raw memory, each for one thread. Matrices are row-major and unpadded.
// Every sum runs in one fixed order, so how the work is cut never changes a bit of the result.

namespace sparsetrain::cpu {

/// Sparse lines: the rows of a batch, indexed by table slot, or its columns, indexed by row.
struct CsrView {
  const Index* starts;  ///< [count + 1] positions in `entries`
  const Entry* entries;
  Index count;
};

/// Stands for this many idle steps or more.
inline constexpr Index kLongIdle = 255;

/// A batch's non-zeros, grouped by the row of the table that they touch.
struct Columns {
  CsrView lines;
  const std::int32_t* slots;  ///< [lines.count]

  // Where the table has idle rows.
  const std::uint8_t* idle_steps;  ///< [lines.count] before each is next read; 0 if not known
  const Gap* coming_gaps;          ///< [kLongIdle + 1] the drift of so many steps after this one
};

/// A part of a product's result, at most kBlockRows by kBlockColumns.
struct Block {
  Index first_row;
  Index rows;
  Index first_column;
  Index columns;
};

inline constexpr Index kBlockRows = 132;
inline constexpr Index kBlockColumns = 256;
inline constexpr Index kPackedFloats = 32768;  ///< a quarter of a small second-level cache
inline constexpr Index kRoundedFloats = 6144;
inline constexpr Index kScratchFloats = kPackedFloats + kBlockRows * kBlockColumns + kRoundedFloats;

/// A layer's outputs for a shard, and how they come from its sums.
struct Outputs {
  float* values;  ///< [rows, width]
  Index width;
  const float* bias;  ///< With none, the values are the bare sums.
  Nonlinearity rule;
  std::uint64_t dropout_key;
  Index first_position;  ///< of row 0, in the global batch
  float* sums;           ///< [rows, width] what the activation took; may be null
  bool accumulates;      ///< Bare sums are added to the values.
};

/// The weights of a dense layer.
struct Dense {
  const float* weights;  ///< [inputs, width], or transposed
  Index inputs;
  Index width;
  Index stride;  ///< from a row of the weights to the next
  bool transposed;
  Precision precision;
};

/// A layer's normalisation: by each column's statistics or, with none, by each row's own.
struct Normalization {
  float* values;  ///< [rows, width] the sums, and then their normalised values
  Index width;
  const float* gamma;
  float* row_inverses;
  const float* means;
  const float* variances;
  const float* mean_deltas;
  const float* mean_products;
};

/// Where a gradient goes: into `gradients`, into `measures`, or with neither, through the optimizer
/// into the table.
struct Destination {
  RowTable table;
  float* gradients;  ///< laid out as the table's weights are
  const StepState* state;
  Measure* measures;  ///< one for each of a batch's columns
};

/// Some columns of the last layer, with the targets of all.
struct Logits {
  const float* values;  ///< [rows, width]
  Index width;
  Objective objective;
  CsrView targets;
  const float* weights;  ///< [rows]
  float delta_scale;     ///< the loss scale / the real rows of the global batch
  float* deltas;         ///< [rows, width]; may be null, or `values`
  LossStats* row_stats;  ///< [rows] What concerns a whole row goes with its first column.

  Index first_column = 0;
  Index outputs = width;
  const SoftmaxPart* softmaxes = nullptr;  ///< [rows] of all outputs, unless these are all
};

/// The passes over a table with one type of cell.
struct TableKernels {
  /// Adds to the weights of these rows the drift that they still lack.
  void (*settle_rows)(const std::int32_t* slots, Index count, const RowTable& table,
                      const StepState& state);

  /// A block of the outputs, of any size, from sparse rows times a table that lacks no drift.
  void (*sparse_forward)(CsrView rows, Block block, const RowTable& table, const Outputs& outputs);

  /// The same for whole rows, from a table whose rows catch up as they are read and do not change.
  void (*drifting_forward)(CsrView rows, Range run, const RowTable& table, const StepState& state,
                           const Outputs& outputs);

  /// The gradients of the table's rows for a run of the batch's columns, which are settled.
  void (*table_gradients)(const Columns& columns, Range run, const float* deltas,
                          const Destination& destination, float* scratch);

  /// Copies out caught-up weights, and leaves the table as it is.
  void (*read_rows)(const RowTable& table, const StepState& state, Index first_row, Index rows,
                    float* weights);
};

struct Kernels {
  const char* instruction_set;
  TableKernels of_floats;
  TableKernels of_bf16;

  const TableKernels& of(const RowTable& table) const {
    return table.is_bf16 ? of_bf16 : of_floats;
  }

  /// Turns bare sums into outputs. They may share their memory.
  void (*finish_rows)(Range rows, const float* sums, const Outputs& outputs);

  /// From the deltas of some outputs, to those of their sums.
  void (*finish_delta_rows)(Range rows, const float* from, const Outputs& outputs, float* deltas);

  /// A block of the outputs, from inputs [rows, layer.inputs].
  void (*dense_forward)(Block block, const float* inputs, const Dense& layer,
                        const Outputs& outputs, float* scratch);

  /// Sets each of these columns' mean, and `width` floats after it, its squared deviations' sum.
  void (*column_moments)(Range columns, const float* values, Index rows, Index width, float* means);

  /// The bias of `outputs` is beta.
  void (*normalize)(Range rows, const Normalization& norm, const Outputs& outputs);

  /// From the deltas of gamma * value + beta, to those of the sums.
  void (*denormalize)(Range rows, const Normalization& norm, const float* from, float* to);

  void (*losses)(Range rows, const Logits& logits);

  /// Extends each row's part by its logits, [rows, columns].
  void (*extend_softmaxes)(Index rows, const float* logits, Range columns, SoftmaxPart* parts);

  /// Turns logits into probabilities, in place.
  void (*probabilities)(Range rows, float* values, Index width, Objective objective);

  /// A block of the deltas of the layer `below`, from those of `layer`.
  void (*dense_backward)(Block block, const float* deltas, const Dense& layer, const Outputs& below,
                         float* deltas_below, float* scratch);

  /// A block of the gradient: the transpose of `left` times `right`, over `rows` rows.
  void (*dense_gradients)(Block block, const float* left, const float* right, Index rows,
                          Precision precision, const Destination& destination, float* scratch);

  /// A block of a vector's gradient: the column sums of `rows` rows of deltas, each times its
  /// factor if there are any.
  void (*vector_gradients)(Block block, const float* deltas, const float* factors, Index rows,
                           const Destination& destination, float* scratch);

  // These two take a run of the floats of a one-row table.
  Measure (*measure)(const RowTable& flat, const float* gradients, Range run,
                     const StepState& state);
  void (*update)(const RowTable& flat, const float* gradients, Range run, const StepState& state);

  // These two take a run of candidates, whose rows lie side by side in `rows` and `gradients`.
  void (*gather_candidates)(const Entry* candidates, Range run, const RowTable& table,
                            const StepState& state, float* rows);
  void (*update_candidates)(const Entry* candidates, Range run, const RowTable& table,
                            const StepState& state, const float* gradients);

  void (*scale_vectors)(Range rows, const Vectors& vectors);

  /// For some of the step's own users, counted from 0: turns their logits into deltas, and sets
  /// their tallies, their pulls and their targets' deltas.
  void (*contrast)(Range users, const TiedStep& step, LossStats* row_stats);

  /// From the deltas that the logits give to negatives or own users, to those of their sums.
  void (*unscale_deltas)(Range rows, const TiedStep& step);
};

/// The kernels for the best instruction set that this processor has.
const Kernels& best_kernels();

/// Highway's bits for the instruction sets that were compiled and that this processor has.
std::vector<std::int64_t> usable_instruction_sets();

}  // namespace sparsetrain::cpu
