#pragma once

#include "kernels/cuda/batch.hpp"
#include "kernels/math/batch_statistics.hpp"
#include "kernels/math/softmax_part.hpp"
#include "kernels/math/tied_batch.hpp"

// The kernels of the step.

namespace sparsetrain::cuda {

// ---- Layers

/// Other formats are stored as floats.
constexpr bool is_16_bit(Precision format) {
  return format == Precision::kBf16 || format == Precision::kFp16;
}

/// A copy of a matrix for the products to multiply, rounded to `precision`.
struct Rounded {
  void* values = nullptr;  ///< Null where none is needed.
  Index stride = 0;        ///< a multiple of 8, which suits tensor cores
  Precision precision = Precision::kFp32;
  Precision format = Precision::kFp32;  ///< in which it is stored and multiplied
};

cudaError_t round_rows(Launch launch, const RowTable& from, const Rounded& to);

/// A layer's outputs for a shard, and how they come from its sums.
struct Outputs {
  float* values;  ///< [rows, width]
  std::int32_t rows;
  Index width;
  const float* bias;  ///< may be null
  Nonlinearity rule;
  float* sums;  ///< [rows, width] what the activation took; null unless it is needed
  Rounded rounded;
  int layer;
  std::int32_t first_position;
  const StepState* state;
};

struct Deltas {
  float* values;  ///< [rows, width]
  Rounded rounded;
};

/// Bias, activation and dropout. `sums` may be the outputs themselves.
cudaError_t finish_outputs(Launch launch, const float* sums, const Outputs& outputs);

/// Carries deltas back through dropout and the activation. `from` may be their own memory.
cudaError_t finish_deltas(Launch launch, const float* from, const Outputs& outputs,
                          const Deltas& deltas);

/// A layer's deltas, [rows, width], and where their sum over the rows goes.
struct BiasGradient {
  const float* deltas;
  float* gradients;
  Index width;
};

/// One launch for all `count` layers, whose list is in device memory.
cudaError_t sum_bias_gradients(Launch launch, const BiasGradient* layers, int count, Index widest,
                               std::int32_t rows);

/// A NormView, with the shard that goes through it.
struct Normed {
  Norm kind;
  std::int32_t rows;
  Index width;
  const BatchCounts* counts;
  const float* gamma;
  float* normalized;
  const float* deltas;
  float* inverses;
  BatchStatistics statistics;
};

/// Op::kNormalize. The outputs' bias is beta.
cudaError_t normalize(Launch launch, const Normed& norm, const Outputs& outputs);
cudaError_t denormalize(Launch launch, const Normed& norm, const Deltas& deltas);

/// The two sums of BatchStatistics::shares, [width] each. Backward, they are also the gradients of
/// beta and gamma.
cudaError_t sum_columns(Launch launch, const Normed& norm, Direction direction, float* firsts,
                        float* seconds);
cudaError_t merge_columns(Launch launch, const Normed& norm, Direction direction);

struct Logits {
  float* values;  ///< [rows, width]
  std::int32_t rows;
  std::int32_t width;
  const float* bias;  ///< still to be added; may be null
  Objective objective;
  const BatchCounts* counts;
  const StepState* state;
  Targets targets;
  Deltas deltas;         ///< zero for padding; may be null, or the logits' own memory
  LossStats* row_stats;  ///< [rows] one for each place in the shard, so no sum is needed

  // Sharers of a WideLayer each have the global batch's rows, and some of the columns. What
  // concerns a whole row goes with its first column.
  int sharers = 1;
  std::int32_t first_column = 0;
  std::int32_t outputs = width;
  const SoftmaxPart* softmax_parts = nullptr;  ///< [sharers, rows]

  constexpr std::int32_t real_rows() const {
    return sharers > 1 ? counts->real_rows : counts->own_rows;
  }
};

/// Sets one sharer's `parts`, [rows].
cudaError_t sum_softmax(Launch launch, const Logits& logits, SoftmaxPart* parts);

/// Tallies the real rows' losses. It leaves the logits with their bias, unless deltas replace them.
cudaError_t take_loss(Launch launch, const Logits& logits);

/// A last layer with so few outputs that launching its products would cost more than they do.
struct NarrowLayer {
  static constexpr int kMostOutputs = 4;

  RowTable weights;  ///< [inputs, outputs]
  Precision precision;
  Outputs inputs;        ///< those of the layer before
  bool finishes_inputs;  ///< They are still sums, as finish_outputs() takes them.
  Deltas input_deltas;
};

/// The layer's product, take_loss(), the product back and finish_deltas(), in one launch.
cudaError_t train_narrow_layer(Launch launch, const NarrowLayer& layer, const Logits& logits);

/// Replaces the real rows' logits by probabilities, under a loss that has them.
cudaError_t make_probabilities(Launch launch, const Logits& logits);

// ---- The first layer

/// Outputs from sparse rows times the table, whose idle rows catch up as they are read. The rows'
/// mean length chooses the kernel, and changes no bit.
cudaError_t gather_rows(Launch launch, const CsrView& rows, Index mean_length,
                        const RowTable& table, const Outputs& outputs);

/// For cuSPARSE, brings the weights of the batch's columns up to date in place. update_table() must
/// follow.
cudaError_t catch_up_columns(Launch launch, const Batch& batch, const RowTable& table,
                             const StepState* state);

/// A hot column is summed in two levels before its update: in chunks of entries, and runs of
/// chunks.
inline constexpr std::int32_t kChunkEntries = 32;
inline constexpr std::int32_t kRunChunks = 8;

struct TableGradients {
  Batch batch;
  RowTable table;
  const StepState* state;
  const float* deltas;  ///< [batch.rows, width]
  float* chunk_sums;    ///< [capacity / kChunkEntries, width]
  const float* sums;    ///< [most_columns, width] if cuSPARSE has done the summing, else null

  /// Whether catch_up_columns() has run.
  constexpr bool has_caught_up() const { return sums != nullptr; }
};

inline constexpr int kMostParts = 1024;

/// Where a measure goes, by way of a part for each block.
struct Measuring {
  Measure* parts;  ///< [kMostParts]
  Measure* into;
};

/// Where there are no TableGradients::sums, it comes before the next three.
cudaError_t sum_chunks(Launch launch, const TableGradients& job);
cudaError_t store_table_gradients(Launch launch, const TableGradients& job, float* gradients);
cudaError_t measure_table(Launch launch, const TableGradients& job, Measuring measuring);
cudaError_t update_table(Launch launch, const TableGradients& job);

// ---- Sampled softmax

/// Rows of a SampledLayer, and their copy in the last layer.
struct SampledRows {
  RowTable weights;
  RowTable bias;
  const StepState* state;
  const Entry* candidates;  ///< null for all rows
  std::int32_t first_batch;
  Index count;
  std::int32_t* last_steps;  ///< [count] of the candidates' weights, set by gather_outputs()
};

cudaError_t gather_outputs(Launch launch, const SampledRows& rows, float* weights, float* bias);
cudaError_t update_outputs(Launch launch, const SampledRows& rows, const float* weight_gradients,
                           const float* bias_gradients);

// ---- The tied model

/// Also clears `deltas`, [rows, width], unless that is null.
cudaError_t scale_vectors(Launch launch, const Vectors& vectors, float* deltas = nullptr);

/// Turns the logits of the step's own users into deltas, adds to their tallies, and sets their
/// pulls and their targets' deltas.
cudaError_t contrast(Launch launch, const TiedStep& step, LossStats* row_stats);

/// From the deltas that the logits give to the negatives and the own users, to those of their sums.
cudaError_t unscale_deltas(Launch launch, const TiedStep& step);

// ---- The optimizer. A flat table has one row.

cudaError_t measure(Launch launch, const RowTable& flat, const float* gradients,
                    const StepState* state, Measuring measuring);

/// The penalty on a table of any shape that has no idle rows.
cudaError_t measure_penalty(Launch launch, const ChosenRows& rows, Measuring measuring);

/// Adds up the first `count` parts.
cudaError_t add_parts(Launch launch, Measuring measuring, Index count);

cudaError_t clip_and_check(Launch launch, StepState* state, const Measure* measures, int count,
                           const BatchCounts* counts, const TiedStep& tied);

/// For a table of floats of any shape, with no idle rows. The gradients have no gaps between rows.
cudaError_t update(Launch launch, const RowTable& table, const float* gradients,
                   const StepState* state);
cudaError_t advance(Launch launch, StepState* state);

// ---- Moving weights

/// With no `from`, it writes zeros.
cudaError_t write_rows(Launch launch, const float* from, const RowTable& table, Index first_row,
                       Index rows);

/// Fills the weights of `to`, whose cells must be able to hold them, with caught-up rows.
cudaError_t read_rows(Launch launch, const ChosenRows& from, const StepState* state,
                      const ChosenRows& to);
cudaError_t add_floats(Launch launch, const float* from, Index count, float* to);

}  // namespace sparsetrain::cuda
