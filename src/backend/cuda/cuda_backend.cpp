#include "backend/cuda/cuda_backend.hpp"

#include "backend/cuda/batch_feed.hpp"
#include "backend/cuda/layer_stack.hpp"
#include "backend/cuda/module.hpp"
#include "backend/cuda/row_scorer.hpp"
#include "backend/cuda/table_passes.hpp"
#include "backend/cuda/tied_head.hpp"
#include "backend/cuda/wide_head.hpp"

namespace sparsetrain::cuda {
namespace {

/// Every launch covers the whole padded shard, so that one graph serves every batch. The loss
/// and batch normalisation give padding zero deltas, which is all that it takes to leave it out of
/// every gradient.
class CudaBackend final : public Backend {
 public:
  CudaBackend(std::shared_ptr<Queue> queue, const HardwareOptions::Cuda& options, int sharers)
      : queue_(std::move(queue)),
        may_use_graphs_(options.graphs),
        sharers_(sharers),
        feed_(*queue_, options, sharers),
        table_(*queue_, options.sparse_kernels),
        layers_(*queue_),
        tied_(*queue_, layers_.blas()),
        wide_(*queue_, layers_),
        scorer_(*queue_) {
    lay_out_in(measure_memory_, [&](Arena& arena) {
      arena.take(measure_parts_, kMostParts);
      arena.take(penalty_, 1);
    });
  }

  // The libraries' handles must be destroyed on the GPU that they were made on.
  ~CudaBackend() override { queue_->bind_to_release(); }

  bool fuses_dense_updates() const override { return false; }

  ScoringLimits scoring_limits() const override {
    return {scoring_bytes(queue_->memory()) / sharers_ / bytes_of<float>(1), 1 << 14};
  }

  Index spare_bytes() override {
    queue_->bind();
    const Phase phase("allocate");
    return free_device_bytes() / sharers_;
  }

  DeviceMemory allocate(Index bytes) override {
    queue_->bind();
    const Phase phase("allocate");
    void* address = nullptr;
    check(cudaMalloc(&address, bytes));
    DeviceMemory memory(address, [this](void* allocated) {
      queue_->bind_to_release();
      Destroy<cudaFree>()(allocated);
    });
    check(cudaMemsetAsync(address, 0, bytes, queue_->stream()));
    return memory;
  }

  void upload(std::span<const std::byte> from, void* to) override {
    queue_->bind();
    queue_->upload(from, to);
  }

  void download(const void* from, std::span<std::byte> to) override {
    queue_->bind();
    queue_->download(from, to);
  }

  void write_rows(std::span<const float> from, const RowTable& table, Index first_row) override {
    through_staging(
        from, table.width, [&](std::span<const float> block, Range rows, float* staging) {
          queue_->upload(std::as_bytes(block), staging);
          check(cuda::write_rows(launch(), staging, table, first_row + rows.begin, rows.size()));
        });
  }

  void read_rows(const RowTable& table, const StepState* state, Index first_row,
                 std::span<float> to) override {
    through_staging(to, table.width, [&](std::span<float> block, Range rows, float* staging) {
      const RowTable packed{.weights = staging, .rows = rows.size(), .stride = table.width};
      check(
          cuda::read_rows(launch(), {table, rows.size(), first_row + rows.begin}, state, {packed}));
      queue_->download(staging, std::as_writable_bytes(block));
    });
  }

  void copy_rows(const ChosenRows& from, const StepState* state, const ChosenRows& to) override {
    queue_->bind();
    const Phase phase("copy rows");
    check(cuda::read_rows(launch(), from, state, to));
  }

  double penalty(const ChosenRows& rows) override {
    queue_->bind();
    const Phase phase("penalty");
    check(measure_penalty(launch(), rows, {measure_parts_, penalty_}));
    return load(penalty_).penalty;
  }

  void scale_vectors(const Vectors& vectors) override {
    queue_->bind();
    const Phase phase("scale vectors");
    check(cuda::scale_vectors(launch(), vectors));
  }

  void clear(const RowTable& floats) override {
    queue_->bind();
    check(cuda::write_rows(launch(), nullptr, floats, 0, floats.rows));
  }

  void begin_pass(const NetworkView& network, const Pass& pass) override {
    queue_->bind();
    const Phase phase("begin pass");
    network_ = network;
    pass_ = pass;
    constexpr Index kFewestReplays = 4;  // Capturing costs about as much as launching a few steps.
    with_graphs_ = may_use_graphs_ && pass.batches.count() >= kFewestReplays;
    feed_.plan(network_, pass_);
    turn_to(0);
    table_.begin_pass(network_, pass_, batch_);
    trains_tied() ? tied_.begin_pass(network_) : layers_.begin_pass(network_, pass_, batch_);
    if (trains_wide()) wide_.begin_pass(network_, batch_);
    scorer_.begin_pass(network_, pass_);
    feed_.start();
  }

  void prepare_batch(Index index) override { turn_to(feed_.prepare(index)); }

  void table_forward() override {
    table_.forward(trains_tied() ? Outputs{.values = network_.layers.front().outputs,
                                           .rows = batch_.shard_rows,
                                           .width = network_.table().width,
                                           .state = network_.state}
                                 : layers_.after_sums(0));
  }

  void contrast() override { tied_.contrast(); }

  void run_ops(std::span<const Op> steps) override {
    for (const Op step : steps) layers_.run(step);
  }

  void sum_softmax() override { wide_.sum_softmax(); }
  void train_wide_layer() override { wide_.train(); }

  void column_sums(int layer, Direction direction) override {
    layers_.column_sums(layer, direction);
  }

  void merge_columns(int layer, Direction direction) override {
    layers_.merge_columns(layer, direction);
  }

  void gather_outputs() override { layers_.gather_outputs(); }

  void branch(const std::function<void()>& work) override { queue_->branch(work); }
  void join() override { queue_->join(); }

  void dense_gradients(Sink) override { layers_.store_gradients(); }

  void table_gradients(Sink sink) override {
    table_.gradients(sink, {measure_parts_, network_.measures});
  }

  void measure(const RowTable& flat, const float* gradients, Measure* into) override {
    const Phase phase("measure");
    check(cuda::measure(launch(), flat, gradients, network_.state, {measure_parts_, into}));
  }

  void clip_and_check() override {
    check(cuda::clip_and_check(launch(), network_.state, network_.measures, NetworkView::kMeasures,
                               batch_.counts, network_.tied.step));
  }

  void update(const RowTable& flat, const float* gradients) override {
    const Phase phase("update");
    check(cuda::update(launch(), flat, gradients, network_.state));
  }

  void update_outputs() override { layers_.update_outputs(); }

  void advance() override { check(cuda::advance(launch(), network_.state)); }

  // The returned call owns the graphs, so they are gone before a failure reaches the collective:
  // NCCL waits for them when it aborts.
  std::function<void()> record(std::function<void()> step) override {
    auto launch_each = [step] {
      const Phase phase("launch step");
      step();
    };
    if (!with_graphs_) return launch_each;
    return [=, this, graphs = std::make_shared<std::array<Graph, BatchFeed::kSides>>()] {
      if (const Graph& graph = (*graphs)[side_]) {
        const Phase phase("replay step");
        check(cudaGraphLaunch(graph.get(), queue_->stream()));
        return;
      }
      launch_each();  // The libraries connect and load lazily, which they cannot do in a capture.
      for (int side = 0; side < BatchFeed::kSides; ++side) {
        turn_to(side);
        (*graphs)[side] = capture(queue_->stream(), step);
      }
      // Instantiating allocates, and an allocation can wait for a peer's exchange that waits for
      // us.
      queue_->meet();
    };
  }

  void answer_query(Index batch) override {
    scorer_.answer(batch);
    if (batch == 0) queue_->meet();  // As in record(): its kernels have just been loaded.
  }

  LossStats end_pass() override {
    feed_.end_pass();
    scorer_.end_pass();
    if (trains_wide()) return wide_.stats();
    if (pass_.has_targets()) return trains_tied() ? tied_.stats() : layers_.stats();
    queue_->drain();
    return {};
  }

  void finish() override {
    queue_->bind();
    queue_->drain();
  }

 private:
  Launch launch() const { return queue_->launch(); }
  bool trains_tied() const { return network_.tied.exists() && pass_.purpose == Purpose::kTrain; }

  bool trains_wide() const { return network_.wide.exists() && pass_.purpose == Purpose::kTrain; }

  void turn_to(int side) {
    side_ = side;
    batch_ = feed_.side(side);
  }

  /// Strided copies of short rows are slow, so rows cross the bus packed, a block at a time.
  template <class Float, class Move>
  void through_staging(std::span<Float> values, Index width, const Move& move) {
    queue_->bind();
    const Phase phase("move weights");
    const Index rows = std::ssize(values) / width;
    const Index block_rows = std::clamp<Index>(rows, 1, divide_up(1 << 20, width));
    auto* staging = reinterpret_cast<float*>(staging_.reserve(bytes_of<float>(block_rows * width)));
    for (Index block = 0; block < divide_up(rows, block_rows); ++block) {
      const Range part = piece(rows, block_rows, block);
      move(values.subspan(part.begin * width, part.size() * width), part, staging);
    }
  }

  std::shared_ptr<Queue> queue_;
  bool may_use_graphs_;
  int sharers_;
  BatchFeed feed_;
  TablePasses table_;
  LayerStack layers_;
  TiedHead tied_;
  WideHead wide_;
  RowScorer scorer_;
  DeviceBuffer staging_;
  DeviceBuffer measure_memory_;
  Measure* measure_parts_ = nullptr;
  Measure* penalty_ = nullptr;

  NetworkView network_;
  Pass pass_;
  bool with_graphs_ = false;
  int side_ = 0;
  Batch batch_{};
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::shared_ptr<Queue> queue,
                                      const HardwareOptions::Cuda& options, int sharers) {
  queue->bind();
  const Phase phase("start");
  return std::make_unique<CudaBackend>(std::move(queue), options, sharers);
}

}  // namespace sparsetrain::cuda
