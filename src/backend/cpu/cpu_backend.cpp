#include "backend/cpu/cpu_backend.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "backend/cpu/lookahead.hpp"
#include "backend/cpu/prepared_batch.hpp"
#include "backend/cpu/row_scorer.hpp"
#include "backend/cpu/shard_work.hpp"
#include "backend/cpu/tied_head.hpp"
#include "backend/cpu/wide_head.hpp"
#include "backend/cpu/work_split.hpp"
#include "base/flush_denormals.hpp"
#include "base/thread_pool.hpp"
#include "kernels/math/advance.hpp"

namespace sparsetrain::cpu {
namespace {

/// Each verb has finished when it returns. Padding rows are simply left out.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads)
      : pool_(threads), scratch_(threads * kScratchFloats), prepared_(threads) {}

  bool fuses_dense_updates() const override { return true; }

  // A few megabytes of outputs stay in cache.
  ScoringLimits scoring_limits() const override { return {1 << 20, 1024}; }

  Index spare_bytes() override { return 0; }

  DeviceMemory allocate(Index bytes) override {
    return {allocate_zeroed(bytes), [bytes](void* memory) { release_zeroed(memory, bytes); }};
  }

  void upload(std::span<const std::byte> from, void* to) override {
    std::copy(from.begin(), from.end(), static_cast<std::byte*>(to));
  }

  void download(const void* from, std::span<std::byte> to) override {
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.begin());
  }

  void write_rows(std::span<const float> from, const RowTable& table, Index first_row) override {
    for_each_run(std::ssize(from) / table.width, table.width, [&](Range rows) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        write_row(from.subspan(row * table.width, table.width), table, first_row + row);
      }
    });
  }

  void read_rows(const RowTable& table, const StepState* state, Index first_row,
                 std::span<float> to) override {
    for_each_run(std::ssize(to) / table.width, table.width, [&](Range rows) {
      kernels_.of(table).read_rows(table, *state, first_row + rows.begin, rows.size(),
                                   to.data() + rows.begin * table.width);
    });
  }

  /// Chosen rows lie anywhere in their table, where the processor cannot foresee them. GCC drops a
  /// call that only prefetches, unless it is inlined.
  [[gnu::always_inline]] static void prefetch_ahead(const ChosenRows& rows, Index i) {
    constexpr Index kAhead = 8;
    if (rows.slots == nullptr || i + kAhead >= rows.count) return;
    const RowTable& table = rows.table;
    const auto* row =
        cells<std::byte>(table.weights) + rows.slot(i + kAhead) * table.stride * table.cell_bytes();
    for (Index byte = 0; byte < table.width * table.cell_bytes(); byte += 64)
      __builtin_prefetch(row + byte);
  }

  void copy_rows(const ChosenRows& from, const StepState* state, const ChosenRows& to) override {
    for_each_run(from.count, from.table.width, [&](Range rows) {
      std::vector<float> room(to.table.is_bf16 ? from.table.width : 0);
      for (Index i = rows.begin; i < rows.end; ++i) {
        prefetch_ahead(from, i);
        kernels_.of(from.table)
            .read_rows(from.table, *state, from.slot(i), 1,
                       room.empty() ? to.weights<float>(i) : room.data());
        if (!room.empty()) write_row(room, to.table, to.slot(i));
      }
    });
  }

  // Separate sums for neighbouring weights let the loop vectorise.
  double penalty(const ChosenRows& rows) override {
    constexpr Index kLanes = 16;
    const Penalty penalty = rows.table.penalty;
    const Index width = rows.table.width;
    std::array<double, kLanes> sums{};
    for (Index i = 0; i < rows.count; ++i) {
      prefetch_ahead(rows, i);
      with_cell_type(rows.table.is_bf16, [&]<class Cell>(Cell) {
        const Cell* weights = rows.weights<Cell>(i);
        const auto term = [&](Index unit) {
          return scalar::penalty_of(penalty, widened(weights[unit]));
        };
        Index unit = 0;
        for (; unit + kLanes <= width; unit += kLanes) {
          for (Index lane = 0; lane < kLanes; ++lane) sums[lane] += term(unit + lane);
        }
        for (; unit < width; ++unit) sums[0] += term(unit);
      });
    }
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  }

  void scale_vectors(const Vectors& vectors) override { tied_head().scale(vectors); }

  void clear(const RowTable& floats) override {
    for (Index row = 0; row < floats.rows; ++row)
      std::fill_n(floats.weights + row * floats.stride, floats.width, 0.0F);
  }

  void begin_pass(const NetworkView& network, const Pass& pass) override {
    network_ = network;
    pass_ = pass;
    stats_ = {};
    scorer_.begin_pass(network_, pass_);
    // As many batches as threads are prepared at once, where they fit this allowance.
    constexpr Index kMostPreparedNonzeros = 1 << 22;
    prepared_at_once_ = std::clamp<Index>(kMostPreparedNonzeros / (pass.most_nonzeros + 1), 1,
                                          std::min<Index>(pool_.threads(), kLongIdle));
    for (Index i = 0; i < prepared_at_once_; ++i) {
      prepared_[i].reserve(pass, table());
    }
    lookahead_.begin_pass(pass, table(), *network.state, pool_.threads());
    if (pass.purpose == Purpose::kTrain && network.wide.exists()) wide_head_.begin_pass(network_);
    gradient_tasks_.reserve(4 * network.layers.size());
    row_stats_.reserve(pass.shard.length(pass.batches.batch_size));
    if (pass.purpose == Purpose::kTrain && !network.state->rule.is_plain) {
      measures_.reserve(
          std::max(kMeasuredRuns, network.has_idle_rows() ? pass.most_nonzeros : table().rows));
    }
  }

  // Sorting one batch does not split well, but a batch to each thread does.
  void prepare_batch(Index batch) override {
    if (batch % prepared_at_once_ == 0) {
      const Range batches =
          piece(pass_.batches.count(), prepared_at_once_, batch / prepared_at_once_);
      lookahead_.cover(batches);
      pool_.run(batches.size(), [&](Index i, int) {
        prepared_[i].fill(pass_, network_, batch + i, lookahead_.idle_steps(batch + i));
      });
    }
    batch_ = &prepared_[batch % prepared_at_once_];
  }

  void table_forward() override {
    const Outputs outputs = table().is_sharded()
                                ? Outputs{.values = network_.table_sums, .width = table().width}
                                : work().sums_of(0);
    // Scoring must leave the table as it is, so there idle rows catch up as they are read.
    const bool drifting = network_.has_idle_rows() && pass_.purpose != Purpose::kTrain;
    if (network_.has_idle_rows() && !drifting && network_.state->rows_drift()) settle_columns();
    const CsrView lines = batch_->rows();
    if (!drifting && rereads_rows(lines, table())) {
      const SlabGrid grid(lines, table().width, pool_.threads());
      pool_.run(grid.count(), [&](Index task, int) {
        table_kernels().sparse_forward(lines, grid.block(task), table(), outputs);
      });
      return;
    }
    const LineRuns runs(lines, 2, table().width, pool_.threads());
    pool_.run(runs.count(), [&](Index task, int) {
      const Range run = runs.run(task);
      if (drifting) {
        table_kernels().drifting_forward(lines, run, table(), *network_.state, outputs);
      } else {
        table_kernels().sparse_forward(lines, {run.begin, run.size(), 0, table().width}, table(),
                                       outputs);
      }
    });
  }

  // Where the shard has rows enough, each task takes some through all layers: threads then meet
  // once, and outputs are used while they are in cache. Otherwise each product is shared out.
  void run_ops(std::span<const Op> steps) override {
    if (rows() == 0) return;
    const ShardWork shard = work();
    if (const Index length = independent_rows(rows(), pool_.threads()); length > 0) {
      pool_.run(divide_up(rows(), length), [&](Index task, int thread) {
        for (const Op step : steps) {
          const BlockGrid grid = shard.cut(step, piece(rows(), length, task), 1);
          for (Index i = 0; i < grid.count(); ++i) shard.run(step, grid.block(i), scratch(thread));
        }
      });
    } else {
      for (const Op step : steps) {
        const BlockGrid grid = shard.cut(step, {0, rows()}, pool_.threads());
        pool_.run(grid.count(), [&](Index task, int thread) {
          shard.run(step, grid.block(task), scratch(thread));
        });
      }
    }
    const auto is_loss = [](Op step) { return step.kind == Op::kLoss; };
    if (pass_.has_targets() && std::any_of(steps.begin(), steps.end(), is_loss))
      add_stats(total_of_rows(rows()));
  }

  void contrast() override {
    tied_head().contrast(network_.tied, network_.precision, row_stats_.data());
    add_stats(total_of_rows(network_.tied.step.own.size()));
  }

  void sum_softmax() override { wide_head_.sum_softmax(*batch_); }
  void train_wide_layer() override { add_stats(wide_head_.train(*batch_)); }

  void column_sums(int layer, Direction direction) override {
    const NormView& norm = network_.layers[layer].norm;
    const Index width = norm.statistics.width;
    float* share = norm.statistics.shares + 2 * width * pass_.shard.rank;
    const BlockGrid grid({0, 1}, width, 4 * rows(), pool_.threads());
    pool_.run(grid.count(), [&](Index task, int thread) {
      const Block block = grid.block(task);
      if (direction == Direction::kForward) {
        return kernels_.column_moments({block.first_column, block.first_column + block.columns},
                                       norm.normalized, rows(), width, share);
      }
      kernels_.vector_gradients(block, norm.deltas, nullptr, rows(), {norm.beta, share},
                                scratch(thread));
      kernels_.vector_gradients(block, norm.deltas, norm.normalized, rows(),
                                {norm.gamma, share + width}, scratch(thread));
    });
  }

  void merge_columns(int layer, Direction direction) override {
    const FlushDenormals flush;
    const BatchStatistics& statistics = network_.layers[layer].norm.statistics;
    for (Index column = 0; column < statistics.width; ++column) {
      merge_shares(statistics, direction, column, batch_->real_rows(),
                   pass_.shard.length(pass_.batches.batch_size));
    }
  }

  void gather_outputs() override {
    const SampledLayer& all = network_.sampled;
    const Layer& last = network_.layers.back();
    if (all.candidates == nullptr) {
      read_rows(all.weights, network_.state, 0,
                std::span(last.weights.weights, last.width() * last.inputs()));
      return read_rows(all.bias, network_.state, 0, std::span(last.bias.weights, last.width()));
    }
    const Entry* chosen = candidates();
    for_each_run(last.width(), 8 * last.inputs(), [&](Range run) {
      kernels_.gather_candidates(chosen, run, all.weights, *network_.state, last.weights.weights);
      kernels_.gather_candidates(chosen, run, all.bias, *network_.state, last.bias.weights);
      for (Index i = run.begin; i < run.end; ++i) last.bias.weights[i] += chosen[i].value;
    });
  }

  void branch(const std::function<void()>& work) override { work(); }
  void join() override {}

  // The layers do not wait for one another, so all their blocks are one job.
  void dense_gradients(Sink sink) override {
    gradient_tasks_.clear();
    Index count = 0;
    const auto add = [&](const RowTable& parameters, float* gradients, const float* left,
                         const float* right, bool is_matrix) {
      const BlockGrid grid({0, parameters.rows}, parameters.width, rows(), pool_.threads());
      gradient_tasks_.push_back(
          {into(sink, parameters, gradients), left, right, is_matrix, grid, count});
      count += grid.count();
    };
    for (int index = 0; index < network_.layer_count() - int{network_.wide.exists()}; ++index) {
      const Layer& layer = network_.layers[index];
      // With no deltas the gradient is 0, but weight decay still applies.
      const bool bias_follows = index > 0 && !layer.transposed && layer.trains_bias();
      if (!bias_follows) {
        add(layer.bias, layer.bias_gradients, layer.trains_bias() ? layer.deltas : nullptr, nullptr,
            false);
      }
      if (const NormView& norm = layer.norm; norm.exists()) {
        add(norm.gamma, norm.gamma_gradients, norm.deltas, norm.normalized, false);
        add(norm.beta, norm.beta_gradients, norm.deltas, nullptr, false);
      }
      if (index == 0) continue;
      const float* inputs = network_.layers[index - 1].outputs;
      add(layer.weights, layer.weight_gradients, layer.transposed ? layer.deltas : inputs,
          layer.transposed ? inputs : layer.deltas, true);
      if (bias_follows) gradient_tasks_.back().bias = into(sink, layer.bias, layer.bias_gradients);
    }
    pool_.run(count, [&](Index task, int thread) {
      const GradientTasks& tasks =
          *std::find_if(gradient_tasks_.rbegin(), gradient_tasks_.rend(),
                        [&](const GradientTasks& some) { return some.first <= task; });
      const Block block = tasks.grid.block(task - tasks.first);
      if (tasks.is_matrix) {
        kernels_.dense_gradients(block, tasks.left, tasks.right, rows(), network_.precision,
                                 tasks.destination, scratch(thread));
        if (tasks.bias && block.first_row == 0) {
          kernels_.vector_gradients(block, tasks.right, nullptr, rows(), *tasks.bias,
                                    scratch(thread));
        }
      } else {
        kernels_.vector_gradients(block, tasks.left, tasks.right,
                                  tasks.left == nullptr ? 0 : rows(), tasks.destination,
                                  scratch(thread));
      }
    });
  }

  void table_gradients(Sink sink) override {
    constexpr Index kUpdateCost = 16;  // in entries: it moves three rows to and from memory
    Columns columns = batch_->columns();
    columns.coming_gaps = coming_gaps_.data();
    if (lookahead_.pays() && sink == Sink::kUpdate) {
      const FlushDenormals flush;
      foresee_gaps(*network_.state, coming_gaps_.data(), kLongIdle + 1);
    }
    const LineRuns runs(columns.lines, kUpdateCost, table().width, pool_.threads());
    const Destination target = into(sink, table(), network_.layers.front().weight_gradients);
    pool_.run(runs.count(), [&](Index task, int thread) {
      table_kernels().table_gradients(columns, runs.run(task), network_.table_deltas, target,
                                      scratch(thread));
    });
    if (sink == Sink::kMeasure) network_.measures[0] = total_measure(columns.lines.count);
  }

  // The runs do not depend on the threads, since their sums are added.
  void measure(const RowTable& flat, const float* gradients, Measure* into) override {
    const Index length = round_up(std::max<Index>(divide_up(flat.width, kMeasuredRuns), 4096), 64);
    const Index count = divide_up(flat.width, length);
    pool_.run(count, [&](Index task, int) {
      measures_[task] =
          kernels_.measure(flat, gradients, piece(flat.width, length, task), *network_.state);
    });
    *into = total_measure(count);
  }

  void clip_and_check() override {
    clip_and_check_step(
        *network_.state, network_.measures, NetworkView::kMeasures,
        network_.tied.exists() ? network_.tied.step.real_users() : batch_->real_rows());
  }

  void update(const RowTable& flat, const float* gradients) override {
    for_each_run(flat.width, 8,
                 [&](Range run) { kernels_.update(flat, gradients, run, *network_.state); });
  }

  void update_outputs() override {
    const SampledLayer& all = network_.sampled;
    const Layer& last = network_.layers.back();
    for_each_run(last.width(), 16 * last.inputs(), [&](Range run) {
      kernels_.update_candidates(candidates(), run, all.weights, *network_.state,
                                 last.weight_gradients);
      kernels_.update_candidates(candidates(), run, all.bias, *network_.state, last.bias_gradients);
    });
  }

  void advance() override {
    const FlushDenormals flush;
    StepState& state = *network_.state;
    for (std::int32_t gap = 1; gap <= open_gaps(state); ++gap) extend_gap(state, gap);
    close_step(state);
  }

  std::function<void()> record(std::function<void()> step) override { return step; }

  void answer_query(Index batch) override { scorer_.answer(batch); }

  LossStats end_pass() override {
    scorer_.end_pass();
    return stats_;
  }

  void finish() override {}

 private:
  static constexpr Index kMeasuredRuns = 256;

  /// The blocks of one tensor's gradient, which are the tasks from `first` on.
  struct GradientTasks {
    Destination destination;
    const float* left;
    const float* right;
    bool is_matrix;
    BlockGrid grid;
    Index first;
    std::optional<Destination> bias{};  ///< summed after the top blocks, while `right` is in cache
  };

  const RowTable& table() const { return network_.table(); }
  const TableKernels& table_kernels() const { return kernels_.of(table()); }
  Index rows() const { return batch_->positions().size(); }
  float* scratch(int thread) { return scratch_.data() + thread * kScratchFloats; }

  TiedHead tied_head() { return {kernels_, pool_, scratch_.data()}; }
  ShardWork work() { return {kernels_, network_, pass_.purpose, *batch_, row_stats_.data()}; }

  const Entry* candidates() const {
    return network_.sampled.candidates +
           (network_.state->batches_done - network_.first_batch) * pass_.batches.candidates_a_batch;
  }

  Destination into(Sink sink, const RowTable& parameters, float* gradients) {
    return {parameters, sink == Sink::kStore ? gradients : nullptr, network_.state,
            sink == Sink::kMeasure ? measures_.data() : nullptr};
  }

  /// Shares out `count` items, each worth `cost` multiply-adds.
  template <class Body>
  void for_each_run(Index count, Index cost, const Body& body) {
    const EvenRuns runs({0, count}, cost, pool_.threads());
    pool_.run(runs.count(), [&](Index task, int) { body(runs.run(task)); });
  }

  static void write_row(std::span<const float> from, const RowTable& table, Index slot) {
    with_cell_type(table.is_bf16, [&]<class Cell>(Cell) {
      narrow_all(from, cells<Cell>(table.weights) + slot * table.stride);
    });
  }

  void settle_columns() {
    const Columns columns = batch_->columns();
    for_each_run(columns.lines.count, table().width, [&](Range run) {
      table_kernels().settle_rows(columns.slots + run.begin, run.size(), table(), *network_.state);
    });
  }

  LossStats total_of_rows(Index count) const {
    LossStats stats;
    for (Index row = 0; row < count; ++row) stats += row_stats_[row];
    return stats;
  }

  void add_stats(const LossStats& stats) {
    stats_ += stats;
    if (!std::isfinite(stats_.loss) && stats_.diverged_at == LossStats::kNever) {
      stats_.diverged_at = network_.state->batches_done;
    }
  }

  Measure total_measure(Index count) const {
    double squared_norm = 0;
    double penalty = 0;
    for (Index i = 0; i < count; ++i) {
      squared_norm += measures_[i].squared_norm;
      penalty += measures_[i].penalty;
    }
    return {static_cast<float>(squared_norm), static_cast<float>(penalty)};
  }

  const Kernels& kernels_ = best_kernels();
  ThreadPool pool_;
  RowScorer scorer_{pool_};
  Array<float> scratch_;
  WideHead wide_head_{pool_, scratch_.data()};
  NetworkView network_;
  Pass pass_;
  LossStats stats_;
  Lookahead lookahead_;
  std::array<Gap, kLongIdle + 1> coming_gaps_{};
  std::vector<PreparedBatch> prepared_;
  Index prepared_at_once_ = 1;
  const PreparedBatch* batch_ = nullptr;
  std::vector<GradientTasks> gradient_tasks_;
  Array<LossStats> row_stats_;
  Array<Measure> measures_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int threads) { return std::make_unique<CpuBackend>(threads); }

}  // namespace sparsetrain::cpu
