// The element-wise work around cuBLAS's products.

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/row_groups.cuh"

namespace sparsetrain::cuda {
namespace {

template <int kN>
__global__ void round_rows_kernel(RowTable from, Rounded to) {
  for_each_element<kN>(from.rows, from.width, [&](Index row, Index column) {
    store_rounded(to, row, column, Pack<kN>::load(from.weights + row * from.stride + column));
  });
}

template <int kN>
__global__ void finish_outputs_kernel(const float* sums, Outputs outputs) {
  for_each_element<kN>(outputs.rows, outputs.width, [&](Index row, Index column) {
    store_outputs(outputs, row, column, Pack<kN>::load(sums + row * outputs.width + column));
  });
}

template <int kN>
__global__ void finish_deltas_kernel(const float* from, Outputs outputs, Deltas deltas) {
  for_each_element<kN>(outputs.rows, outputs.width, [&](Index row, Index column) {
    store_sums_deltas(outputs, deltas, row, column,
                      Pack<kN>::load(from + row * outputs.width + column));
  });
}

/// blockIdx.y is the layer. A block takes strips of its columns.
__global__ void sum_bias_kernel(const BiasGradient* layers, std::int32_t rows) {
  __shared__ Pack<1> threads[kBlockThreads];
  const BiasGradient layer = layers[blockIdx.y];
  const Index step = Index{gridDim.x} * blockDim.x;
  for (Index left = Index{blockIdx.x} * blockDim.x; left < layer.width; left += step) {
    const Index column = left + threadIdx.x;
    const auto term = [&](Index row) {
      return Pack<1>::load(layer.deltas + row * layer.width + column);
    };
    const Pack<1> sum = sum_down<1>(column < layer.width ? rows : 0, term, threads);
    if (threadIdx.y == 0 && column < layer.width) sum.store(layer.gradients + column);
    __syncthreads();
  }
}

__global__ void add_kernel(const float* from, Index count, float* to) {
  for_each_line(count, [&](Index i) { to[i] += from[i]; });
}

}  // namespace

cudaError_t round_rows(Launch launch, const RowTable& from, const Rounded& to) {
  return with_pack_size(from.width | from.stride, [&](auto n) {
    return run(launch, grid_for(launch, from.rows, from.width / n),
               round_rows_kernel<decltype(n)::value>, from, to);
  });
}

cudaError_t finish_outputs(Launch launch, const float* sums, const Outputs& outputs) {
  return with_pack_size(outputs.width, [&](auto n) {
    return run(launch, grid_for(launch, outputs.rows, outputs.width / n),
               finish_outputs_kernel<decltype(n)::value>, sums, outputs);
  });
}

cudaError_t finish_deltas(Launch launch, const float* from, const Outputs& outputs,
                          const Deltas& deltas) {
  return with_pack_size(outputs.width, [&](auto n) {
    return run(launch, grid_for(launch, outputs.rows, outputs.width / n),
               finish_deltas_kernel<decltype(n)::value>, from, outputs, deltas);
  });
}

cudaError_t sum_bias_gradients(Launch launch, const BiasGradient* layers, int count, Index widest,
                               std::int32_t rows) {
  if (count == 0) return cudaSuccess;
  // Narrow strips give a layer of a hundred units many blocks. A GPU reads 32 bytes at a time.
  const int lanes = widest < 1024 ? 8 : kWarp;
  const Grid grid{dim3(std::min<Index>((widest + lanes - 1) / lanes, launch.most_blocks), count),
                  dim3(lanes, std::clamp(rows / 4, 1, kBlockThreads / lanes))};
  return run(launch, grid, sum_bias_kernel, layers, rows);
}

cudaError_t add_floats(Launch launch, const float* from, Index count, float* to) {
  return run(launch, grid_for(launch, count), add_kernel, from, count, to);
}

}  // namespace sparsetrain::cuda
