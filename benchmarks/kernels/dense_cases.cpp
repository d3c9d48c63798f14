// A dense layer's three products, beside Eigen's and BLIS's.

#include <fmt/format.h>

#include <memory>

#include "backend/cpu/work_split.hpp"
#include "benchmarks/kernels/cases.hpp"
#include "benchmarks/kernels/library_products.hpp"
#include "benchmarks/kernels/operands.hpp"

namespace sparsetrain::benchmark {
namespace {

/// With a zero bias and active units below, the kernels' endings run but leave the bare product.
struct DenseLayer {
  Index rows;
  Index depth;
  Index width;
  double zero_share;
  Parameters weights{depth, width};
  Array<float> inputs = random_floats(rows * depth, zero_share);
  Array<float> deltas = random_floats(rows * width, zero_share);
  Array<float> bias{width};
  std::vector<float> active = std::vector<float>(rows * depth, 1);
  Array<float> result{std::max({rows * width, rows* depth, depth* width})};
};

/// Runs a kernel over a product's blocks, cut as for one thread.
template <class Kernel>
Call over_blocks(const DenseProduct& product, Kernel kernel) {
  const cpu::BlockGrid grid({0, product.rows}, product.columns, product.depth, 1);
  return [=] {
    for (Index block = 0; block < grid.count(); ++block) kernel(grid.block(block));
  };
}

void add_dense_layer(Index rows, Index depth, Index width, double zero_share) {
  const auto layer = std::make_shared<DenseLayer>(rows, depth, width, zero_share);
  const cpu::Kernels& kernels = cpu::best_kernels();
  const RowTable weights = layer->weights.table();
  const cpu::Dense dense{
      .weights = weights.weights, .inputs = depth, .width = width, .stride = width};
  const float* inputs = layer->inputs.data();
  const float* deltas = layer->deltas.data();
  float* result = layer->result.data();
  const std::string shape =
      fmt::format("{}x{}x{}, {:.0f}% zeros", rows, depth, width, 100 * zero_share);
  const Work work{2 * rows * depth * width,
                  bytes_of<float>(rows * depth + rows * width + depth * width)};
  const auto add = [&](const char* name, const DenseProduct& product, const auto& kernel) {
    add_contest(fmt::format("dense/{}/{}", name, shape), work, layer->result,
                {{kOurs, over_blocks(product, kernel)},
                 {"Eigen", [layer, product] { eigen_multiply(product); }},
                 {"BLIS", [layer, product] { blas_multiply(product); }}});
  };

  const cpu::Outputs outputs{.values = result, .width = width, .bias = layer->bias.data()};
  add("dense_forward", {inputs, weights.weights, result, rows, depth, width, Transposed::kNeither},
      [=](cpu::Block block) {
        kernels.dense_forward(block, inputs, dense, outputs, kernel_scratch());
      });
  const cpu::Outputs below{.values = layer->active.data(), .width = depth, .rule{.hidden = true}};
  add("dense_backward", {deltas, weights.weights, result, rows, width, depth, Transposed::kRight},
      [=](cpu::Block block) {
        kernels.dense_backward(block, deltas, dense, below, result, kernel_scratch());
      });
  const DenseProduct gradient{inputs, deltas, result, depth, rows, width, Transposed::kLeft};
  const auto gradients_into = [&](float* stored) {
    const cpu::Destination destination{weights, stored, &WarmOptimizer::get().state, nullptr};
    return [=](cpu::Block block) {
      kernels.dense_gradients(block, inputs, deltas, rows, Precision::kFp32, destination,
                              kernel_scratch());
    };
  };
  add("dense_gradients", gradient, gradients_into(result));
  add_case(fmt::format("dense/dense_gradients and Adam/{}/{}", shape, kOurs),
           {work.flops, work.bytes + bytes_of<float>(2 * depth * width)},
           over_blocks(gradient, gradients_into(nullptr)));
}

}  // namespace

void add_dense_cases(const Workloads& workloads) {
  constexpr double kZerosAfterRelu = 0.7;
  for (const double zero_share : {0.0, kZerosAfterRelu}) {
    for (const auto& [name, workload] : workloads) {
      const Network& network = workload.network;
      for (int layer = 1; layer < network.layers(); ++layer) {
        add_dense_layer(workload.batch_size, network.inputs(layer), network.width(layer),
                        zero_share);
      }
    }
    add_dense_layer(37, 301, 203, zero_share);
    add_dense_layer(250, 77, 1001, zero_share);
  }
}

}  // namespace sparsetrain::benchmark
