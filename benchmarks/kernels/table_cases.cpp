// The first layer's kernels on the workloads' own batches, with the products beside Eigen's.

#include <fmt/format.h>

#include <memory>
#include <numeric>

#include "backend/cpu/work_split.hpp"
#include "benchmarks/common/step_work.hpp"
#include "benchmarks/kernels/cases.hpp"
#include "benchmarks/kernels/library_products.hpp"
#include "benchmarks/kernels/operands.hpp"

namespace sparsetrain::benchmark {
namespace {

struct SparseBatch {
  SparseBatch(const SparseMatrix& features, std::span<const std::int32_t> ids) {
    std::map<std::int32_t, std::vector<Entry>> by_column;
    for (std::int32_t i = 0; i < std::ssize(ids); ++i) {
      std::vector<Entry> row;
      visit_row(features, ids, i, [&](std::int32_t id, float value) {
        row.push_back({id, value});
        by_column[id].push_back({i, value});
      });
      rows.add(row);
    }
    for (const auto& [id, column] : by_column) {
      slots.push_back(id);
      columns.add(column);
    }
  }

  OwnedLines rows;
  OwnedLines columns;
  std::vector<std::int32_t> slots;
};

/// A first layer, and enough batches that their rows of a wide table cannot stay in cache.
class SparseLayer : public std::enable_shared_from_this<SparseLayer> {
 public:
  SparseLayer(const std::string& name, const Workload& workload, Index width)
      : shape_(fmt::format("{}, width {}", name, width)),
        weights_(workload.network.features, width,
                 default_training(workload.batches()).has_idle_rows()),
        rows_(workload.batch_size),
        deltas_(random_floats(rows_ * width)),
        bias_(width),
        outputs_(rows_ * width) {
    constexpr Index kBatches = 16;
    Index most_columns = 0;
    for (Index index = 0; index < kBatches; ++index) {
      const std::span<const std::int32_t> ids = workload.batches().rows(index);
      const Index columns = std::ssize(batches_.emplace_back(workload.features, ids).slots);
      most_columns = std::max(most_columns, columns);
      flops_ += 2 * batches_.back().rows.view().starts[std::ssize(ids)] * width;
      touched_bytes_ += bytes_of<float>(columns * width);
    }
    flops_ /= kBatches;
    touched_bytes_ /= kBatches;
    gradients_ = Array<float>(most_columns * width);
    places_.resize(most_columns);
    std::iota(places_.begin(), places_.end(), 0);
    idle_steps_.assign(most_columns, kIdleSteps);
  }

  void add_products() {
    const Work work{flops_, touched_bytes_};
    const Call our_forward = each_batch([this](const SparseBatch& batch) { forward(batch); });
    const Call eigen_forward = in_turn([this](const SparseBatch& batch) {
      return eigen_sparse_product(batch.rows.view(), table(), outputs_.data());
    });
    add_contest(name_of("sparse_forward"), work, outputs_,
                {{kOurs, our_forward}, {"Eigen", eigen_forward}});

    // Both store the gradients of the touched rows alone, side by side.
    const Index width = table().width;
    const Call our_gradients = each_batch([this, width](const SparseBatch& batch) {
      gradients(batch, places_.data(),
                {{.width = width, .stride = width}, gradients_.data(), &state_, nullptr});
    });
    const Call eigen_gradients = in_turn([&](const SparseBatch& batch) {
      const RowTable deltas{
          .weights = deltas_.data(), .rows = rows_, .width = width, .stride = width};
      return eigen_sparse_product(batch.columns.view(), deltas, gradients_.data());
    });
    add_contest(name_of("table_gradients"), work, gradients_,
                {{kOurs, our_gradients}, {"Eigen", eigen_gradients}});
  }

  void add_passes_with_moments() {
    const auto add = [&](const char* kernel, Index flops, const auto& pass) {
      add_case(name_of(kernel) + "/" + kOurs, {flops, 3 * touched_bytes_},
               each_batch([this, pass](const SparseBatch& batch) {
                 make_idle(batch);
                 pass(batch);
               }));
    };
    add("table_gradients and Adam", flops_, [this](const SparseBatch& batch) {
      gradients(batch, batch.slots.data(), {table(), nullptr, &state_, nullptr});
    });
    if (table().last_steps == nullptr) return;
    add("settle_rows", 0, [this](const SparseBatch& batch) {
      kernels_.settle_rows(batch.slots.data(), std::ssize(batch.slots), table(), state_);
    });
    add("drifting_forward", flops_, [this](const SparseBatch& batch) {
      kernels_.drifting_forward(batch.rows.view(), {0, rows_}, table(), state_, outputs());
    });
    add("read_rows", 0, [this](const SparseBatch& batch) {
      float* to = gradients_.data();
      for (const Index slot : batch.slots) {
        kernels_.read_rows(table(), state_, slot, 1, std::exchange(to, to + table().width));
      }
    });
  }

 private:
  static constexpr std::uint8_t kIdleSteps = 10;

  const RowTable& table() const { return weights_.table(); }
  std::string name_of(const char* kernel) { return fmt::format("table/{}/{}", kernel, shape_); }

  cpu::Outputs outputs() {
    return {.values = outputs_.data(), .width = table().width, .bias = bias_.data()};
  }

  /// Takes the batches in turn, each with the call that `prepare` gave for it.
  template <class Prepare>
  Call in_turn(const Prepare& prepare) {
    std::vector<Call> calls;
    calls.reserve(batches_.size());
    for (const SparseBatch& batch : batches_) calls.emplace_back(prepare(batch));
    return [self = shared_from_this(), calls, turns = std::make_shared<std::size_t>()] {
      calls[(*turns)++ % calls.size()]();
    };
  }

  template <class Pass>
  Call each_batch(const Pass& pass) {
    return in_turn([&](const SparseBatch& batch) { return [pass, &batch] { pass(batch); }; });
  }

  /// The kernels leave rows up to date. Undoing that is timed too, at one store a row.
  void make_idle(const SparseBatch& batch) {
    if (table().last_steps == nullptr) return;
    for (const Index slot : batch.slots) table().last_steps[slot] = state_.steps_done - kIdleSteps;
  }

  void forward(const SparseBatch& batch) {
    const cpu::CsrView lines = batch.rows.view();
    if (!cpu::rereads_rows(lines, table())) {
      return kernels_.sparse_forward(lines, {0, rows_, 0, table().width}, table(), outputs());
    }
    const cpu::SlabGrid grid(lines, table().width, 1);
    for (Index block = 0; block < grid.count(); ++block) {
      kernels_.sparse_forward(lines, grid.block(block), table(), outputs());
    }
  }

  void gradients(const SparseBatch& batch, const std::int32_t* slots, const cpu::Destination& to) {
    const cpu::Columns columns{.lines = batch.columns.view(),
                               .slots = slots,
                               .idle_steps = idle_steps_.data(),
                               .coming_gaps = WarmOptimizer::get().coming_gaps.data()};
    kernels_.table_gradients(columns, {0, columns.lines.count}, deltas_.data(), to,
                             kernel_scratch());
  }

  const cpu::TableKernels& kernels_ = cpu::best_kernels().of_floats;
  const StepState& state_ = WarmOptimizer::get().state;
  std::string shape_;
  Parameters weights_;
  Index rows_;
  Array<float> deltas_;
  Array<float> bias_;
  Array<float> outputs_;
  Array<float> gradients_;
  std::vector<SparseBatch> batches_;
  std::vector<std::int32_t> places_;
  std::vector<std::uint8_t> idle_steps_;
  Index flops_ = 0;
  Index touched_bytes_ = 0;
};

}  // namespace

void add_table_cases(const Workloads& workloads) {
  constexpr Index kOddWidth = 75;
  for (const auto& [name, workload] : workloads) {
    for (const Index width : {workload.network.width(0), kOddWidth}) {
      const auto layer = std::make_shared<SparseLayer>(name, workload, width);
      layer->add_products();
      layer->add_passes_with_moments();
    }
  }
}

}  // namespace sparsetrain::benchmark
