// The kernels that are no products.

#include <fmt/format.h>

#include <array>
#include <memory>

#include "benchmarks/kernels/cases.hpp"
#include "benchmarks/kernels/operands.hpp"
#include "sparsetrain/names.hpp"

namespace sparsetrain::benchmark {
namespace {

std::string vector_case(std::string_view kernel, Index rows, Index width) {
  return fmt::format("vector/{}/{}x{}/{}", kernel, rows, width, kOurs);
}

void add_hidden_layer(Index rows, Index width, float dropout) {
  const auto sums = std::make_shared<Array<float>>(random_floats(rows * width));
  const auto outputs = std::make_shared<Array<float>>(rows * width);
  const auto bias = std::make_shared<Parameters>(1, width);
  const Index bytes = bytes_of<float>(rows * width);
  add_case(vector_case("finish_rows", rows, width), {.bytes = 2 * bytes}, [=] {
    cpu::best_kernels().finish_rows({0, rows}, sums->data(),
                                    {.values = outputs->data(),
                                     .width = width,
                                     .bias = bias->table().weights,
                                     .rule = {.hidden = true, .dropout = dropout}});
  });
  add_case(vector_case("vector_gradients and Adam", rows, width), {.bytes = bytes}, [=] {
    for (Index block = 0; block < divide_up(width, cpu::kBlockColumns); ++block) {
      const Range columns = piece(width, cpu::kBlockColumns, block);
      cpu::best_kernels().vector_gradients(
          {0, 1, columns.begin, columns.size()}, sums->data(), nullptr, rows,
          {.table = bias->table(), .state = &WarmOptimizer::get().state}, kernel_scratch());
    }
  });
}

void add_loss(Index rows, Index width, Loss loss) {
  struct Buffers {
    Array<float> logits;
    Array<float> deltas;
    std::vector<float> weights;
    std::vector<LossStats> row_stats;
    OwnedLines targets{};
  };
  const auto buffers =
      std::make_shared<Buffers>(Buffers{random_floats(rows * width), Array<float>(rows * width),
                                        std::vector<float>(rows, 1), std::vector<LossStats>(rows)});
  for (Index row = 0; row < rows; ++row) {
    buffers->targets.add(std::array{Entry{static_cast<std::int32_t>(row % width), 1}});
  }
  add_case(vector_case(fmt::format("{} loss", name_of(loss, kLossNames)), rows, width),
           {.bytes = bytes_of<float>(2 * rows * width)}, [=] {
             cpu::best_kernels().losses({0, rows}, {.values = buffers->logits.data(),
                                                    .width = width,
                                                    .objective = {loss},
                                                    .targets = buffers->targets.view(),
                                                    .weights = buffers->weights.data(),
                                                    .delta_scale = 1 / static_cast<float>(rows),
                                                    .deltas = buffers->deltas.data(),
                                                    .row_stats = buffers->row_stats.data()});
           });
}

void add_update(Index count) {
  const auto flat = std::make_shared<Parameters>(1, count);
  const auto gradients = std::make_shared<Array<float>>(random_floats(count));
  add_case(vector_case("update", 1, count), {.bytes = bytes_of<float>(4 * count)}, [=] {
    cpu::best_kernels().update(flat->table(), gradients->data(), {0, count},
                               WarmOptimizer::get().state);
  });
}

}  // namespace

void add_vector_cases(const Workloads& workloads) {
  for (const auto& [name, workload] : workloads) {
    const Network& network = workload.network;
    add_hidden_layer(workload.batch_size, network.width(0), network.dropout_after(0));
    add_loss(workload.batch_size, network.outputs(), network.loss);
    if (network.task == Task::kMultilabel) {
      add_loss(workload.batch_size, network.outputs(), Loss::kMultinomial);
    }
    add_update(static_cast<Index>(network.parameters()) - network.features * network.width(0));
  }
  add_hidden_layer(37, 203, 0.1F);
  for (const Loss loss : {Loss::kSoftmax, Loss::kSigmoid, Loss::kHuber}) add_loss(37, 203, loss);
}

}  // namespace sparsetrain::benchmark
