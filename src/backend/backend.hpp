#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "backend/network_view.hpp"
#include "backend/query.hpp"
#include "sparse/batches.hpp"

namespace sparsetrain {

/// Owns memory of a back end, which must outlive it.
using DeviceMemory = std::unique_ptr<void, std::function<void(void*)>>;

enum class Purpose {
  kTrain,
  kEvaluate,  ///< Tallies the loss, and leaves the logits.
  kPredict,   ///< Turns the logits into probabilities, unless they are a regression's.
  kLogits,
};

/// One run over some rows, as one replica sees it. What it views outlives the pass.
struct Pass {
  Batches batches;
  Shard shard;
  Purpose purpose = Purpose::kTrain;

  // Of any global batch.
  Index most_nonzeros = 0;
  Index most_targets = 0;

  const Query* query = nullptr;  ///< of a pass that does not train

  bool has_targets() const { return purpose == Purpose::kTrain || purpose == Purpose::kEvaluate; }
  Index shard_rows() const { return shard.length(batches.batch_size); }

  /// The places in Batches::order of the shard's real rows in a batch.
  Range own_places(Index batch) const {
    const Range own = shard.real_part(batches.batch_size, std::ssize(batches.rows(batch)));
    return {batch * batches.batch_size + own.begin, batch * batches.batch_size + own.end};
  }
};

/// How large a device likes a shard to be in scoring.
struct ScoringLimits {
  Index floats;  ///< for the outputs of all layers
  Index rows;
};

/// Something that is done to each of the shard's rows, with no regard to the others.
///
/// A layer's sums get its bias and then become its outputs, through the activation and dropout.
/// Where it has a norm they stop in NormView::normalized, until kNormalize.
struct Op {
  enum Kind {
    kFinishTable,  ///< Takes on the summed table_sums of a sharded table, as that layer's sums.
    kScaleUsers,   ///< Scales TiedView::users.
    kForward,      ///< The sums of a layer after the first, from the outputs of the one before.
    kNormalize,    ///< Normalises the sums in place, and makes the outputs from them.

    /// What the pass's purpose asks of the last layer. Real rows with targets add to the tally. In
    /// training, their deltas are weighted and divided by the real rows of the global batch.
    kLoss,

    /// From the layer's deltas, back through the dropout and activation of the one before: to its
    /// deltas or, where it has a norm, to NormView::deltas.
    kBackward,
    kFinishDeltas,  ///< The same for a WideLayer, from its summed input_deltas.
    kDenormalize,   ///< From NormView::deltas to the layer's.
  };

  Kind kind;
  int layer;
};

/// Where gradients go.
enum class Sink {
  kStore,    ///< into the layers' gradient buffers, to be exchanged
  kUpdate,   ///< straight through the optimizer, so that they never reach memory
  kMeasure,  ///< into the first of NetworkView::measures, and no further
};

/// A device that one replica runs on. Its verbs are coarse so that it can fuse inside them. They
/// queue work in order and may return early: nothing between begin_pass() and end_pass() waits for
/// the device to catch up. One thread calls at a time.
class Backend {
 public:
  /// The most steps by which the host may be ahead of the device.
  static constexpr int kMostStepsQueued = 8;

  virtual ~Backend() = default;

  /// Whether dense_gradients() takes Sink::kUpdate, and a WideLayer's logits need no memory.
  virtual bool fuses_dense_updates() const = 0;

  virtual ScoringLimits scoring_limits() const = 0;

  /// What is free of the device's own memory: none if that is the host's.
  virtual Index spare_bytes() = 0;

  /// Zeroed.
  virtual DeviceMemory allocate(Index bytes) = 0;
  virtual void upload(std::span<const std::byte> from, void* to) = 0;
  virtual void download(const void* from, std::span<std::byte> to) = 0;

  template <class T>
  void store(const T& value, T* to) {
    upload(std::as_bytes(std::span(&value, 1)), to);
  }

  template <class T>
  T load(const T* from) {
    T value;
    download(from, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  /// Uploads whole rows of weights, between passes.
  virtual void write_rows(std::span<const float> from, const RowTable& table, Index first_row) = 0;

  /// Downloads whole rows of caught-up weights, and changes nothing.
  virtual void read_rows(const RowTable& table, const StepState* state, Index first_row,
                         std::span<float> to) = 0;

  /// The same within the device, into the weights of as many rows of the same width.
  virtual void copy_rows(const ChosenRows& from, const StepState* state, const ChosenRows& to) = 0;

  /// RowTable::penalty summed over the rows' weights as they lie in memory.
  virtual double penalty(const ChosenRows& rows) = 0;

  /// Between passes.
  virtual void scale_vectors(const Vectors& vectors) = 0;
  virtual void clear(const RowTable& floats) = 0;

  /// Makes all the room that the pass needs, so that its steps allocate nothing. The verbs that
  /// follow work on this network.
  virtual void begin_pass(const NetworkView& network, const Pass& pass) = 0;

  /// Makes a batch current, with its features as scalar::input_value() gives them. Batches come in
  /// order, and the pass may end after any.
  virtual void prepare_batch(Index batch) = 0;

  /// The first layer's sums for the shard, taken as far as Op says. If the table is sharded,
  /// what its own rows add to NetworkView::table_sums.
  virtual void table_forward() = 0;

  /// Takes the shard through the steps. Padding contributes nothing to any tally or gradient.
  virtual void run_ops(std::span<const Op> steps) = 0;

  /// For a tied model in training, in place of run_ops() and dense_gradients(): from the sums of
  /// the global batch, to what the loss of the replica's own users adds to the tally, to all rows'
  /// deltas and to the bias's gradient.
  virtual void contrast() = 0;

  /// Sets this replica's part of WideLayer::softmax_parts. Under a softmax, it comes before the
  /// next.
  virtual void sum_softmax() = 0;

  /// Takes the replica's columns of the WideLayer through the loss, to their gradients and to
  /// WideLayer::input_deltas. The rows count in the tally of the replica that has column 0. The
  /// gradients may be left to the branch.
  virtual void train_wide_layer() = 0;

  /// Sets this replica's part of a layer's BatchStatistics::shares.
  virtual void column_sums(int layer, Direction direction) = 0;

  /// Calls merge_shares() for each column of a layer.
  virtual void merge_columns(int layer, Direction direction) = 0;

  /// Copies the caught-up rows of NetworkView::sampled into the last layer, and changes no table.
  /// A candidate's value is added to its bias, and kNoCandidate has weights of 0.
  virtual void gather_outputs() = 0;

  /// Queues `work` behind all that is queued, but lets what follows run beside it until join().
  virtual void branch(const std::function<void()>& work) = 0;
  virtual void join() = 0;

  /// The shard's gradients of all parameters but the first layer's weights and a WideLayer. With
  /// Sink::kStore it must be called in a branch, where the device may have begun them already.
  virtual void dense_gradients(Sink sink) = 0;

  /// The first layer's gradient, from NetworkView::table_deltas. A table that takes the whole batch
  /// never takes Sink::kStore, and no other takes Sink::kMeasure. That leaves the rows ready for
  /// Sink::kUpdate, which follows it.
  virtual void table_gradients(Sink sink) = 0;

  /// Sets one of NetworkView::measures from stored gradients and a table of one row.
  virtual void measure(const RowTable& flat, const float* gradients, Measure* into) = 0;

  /// Calls clip_and_check_step().
  virtual void clip_and_check() = 0;

  /// Applies stored gradients to a table of one row.
  virtual void update(const RowTable& flat, const float* gradients) = 0;

  /// Catches up the candidates' rows of NetworkView::sampled, and applies the last layer's stored
  /// gradients to them.
  virtual void update_outputs() = 0;

  /// Ends the step.
  virtual void advance() = 0;

  /// Returns a call that does what `step` does, until the pass ends. `step` only queues work, the
  /// same every time, so a device may capture it once and replay it.
  virtual std::function<void()> record(std::function<void()> step) = 0;

  /// Answers the pass's query for the batch that has just been scored: now, or by end_pass().
  virtual void answer_query(Index batch) = 0;

  /// Waits for the pass, and returns its tally.
  virtual LossStats end_pass() = 0;

  /// Waits for all queued work.
  virtual void finish() = 0;
};

}  // namespace sparsetrain
