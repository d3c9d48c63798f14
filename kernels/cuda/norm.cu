// Layer and batch normalisation.

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/row_groups.cuh"

namespace sparsetrain::cuda {
namespace {

template <int kN>
__device__ __forceinline__ Pack<kN> load_element(const Normed& norm, const float* matrix, Index row,
                                                 Index column) {
  return Pack<kN>::load(matrix + row * norm.width + column);
}

template <int kN>
__device__ __forceinline__ Pack<kN> times_gamma(const Normed& norm, Index column, Pack<kN> values) {
  const Pack<kN> gamma = Pack<kN>::load(norm.gamma + column);
  for (int i = 0; i < kN; ++i) values.at[i] *= gamma.at[i];
  return values;
}

template <int kN>
__device__ __forceinline__ void store_normalized(const Normed& norm, const Outputs& outputs,
                                                 Index row, Index column, const Pack<kN>& values) {
  values.store(norm.normalized + row * norm.width + column);
  store_outputs(outputs, row, column, times_gamma(norm, column, values));
}

template <int kN>
SPARSETRAIN_ROW_GROUP_KERNEL normalize_rows_kernel(Normed norm, Outputs outputs) {
  const auto width = static_cast<float>(norm.width);
  for_each_line(norm.rows, [&](Index row) {
    const auto sums_at = [&](Index column) {
      return load_element<kN>(norm, norm.normalized, row, column);
    };
    float total = 0;
    for_each_column<kN>(norm.width, [&](Index column) {
      for (const float sum : sums_at(column).at) total += sum;
    });
    const float mean = row_group_sum(total) / width;
    float squares = 0;
    for_each_column<kN>(norm.width, [&](Index column) {
      for (const float sum : sums_at(column).at) squares += (sum - mean) * (sum - mean);
    });
    const float inverse = scalar::inverse_deviation(row_group_sum(squares) / width);
    if (threadIdx.x == 0) norm.inverses[row] = inverse;
    for_each_column<kN>(norm.width, [&](Index column) {
      Pack<kN> values = sums_at(column);
      for (float& value : values.at) value = (value - mean) * inverse;
      store_normalized(norm, outputs, row, column, values);
    });
  });
}

template <int kN>
SPARSETRAIN_ROW_GROUP_KERNEL denormalize_rows_kernel(Normed norm, Deltas to) {
  const auto width = static_cast<float>(norm.width);
  for_each_line(norm.rows, [&](Index row) {
    const auto deltas_at = [&](Index column) {
      return times_gamma(norm, column, load_element<kN>(norm, norm.deltas, row, column));
    };
    float total = 0;
    float products = 0;
    for_each_column<kN>(norm.width, [&](Index column) {
      const Pack<kN> deltas = deltas_at(column);
      const Pack<kN> normalized = load_element<kN>(norm, norm.normalized, row, column);
      for (int i = 0; i < kN; ++i) {
        total += deltas.at[i];
        products += deltas.at[i] * normalized.at[i];
      }
    });
    const float mean = row_group_sum(total) / width;
    const float mean_product = row_group_sum(products) / width;
    const float inverse = norm.inverses[row];
    for_each_column<kN>(norm.width, [&](Index column) {
      Pack<kN> deltas = deltas_at(column);
      const Pack<kN> normalized = load_element<kN>(norm, norm.normalized, row, column);
      for (int i = 0; i < kN; ++i) {
        deltas.at[i] =
            scalar::through_norm(deltas.at[i], normalized.at[i], mean, mean_product, inverse);
      }
      store_deltas(to, norm.width, row, column, deltas);
    });
  });
}

// Padding may lie so far from the mean that fp16 overflows, and infinity times its zero delta would
// spoil a gradient. So it is given the mean.
template <int kN>
__global__ void normalize_columns_kernel(Normed norm, Outputs outputs) {
  for_each_element<kN>(norm.rows, norm.width, [&](Index row, Index column) {
    Pack<kN> values{};
    if (row < norm.counts->own_rows) {
      values = load_element<kN>(norm, norm.normalized, row, column);
      const Pack<kN> means = Pack<kN>::load(norm.statistics.means + column);
      const Pack<kN> variances = Pack<kN>::load(norm.statistics.variances + column);
      for (int i = 0; i < kN; ++i) {
        values.at[i] = (values.at[i] - means.at[i]) * scalar::inverse_deviation(variances.at[i]);
      }
    }
    store_normalized(norm, outputs, row, column, values);
  });
}

template <int kN>
__global__ void denormalize_columns_kernel(Normed norm, Deltas to) {
  for_each_element<kN>(norm.rows, norm.width, [&](Index row, Index column) {
    if (row >= norm.counts->own_rows) return store_deltas(to, norm.width, row, column, Pack<kN>{});
    Pack<kN> deltas = load_element<kN>(norm, norm.deltas, row, column);
    const Pack<kN> normalized = load_element<kN>(norm, norm.normalized, row, column);
    const Pack<kN> means = Pack<kN>::load(norm.statistics.mean_deltas + column);
    const Pack<kN> products = Pack<kN>::load(norm.statistics.mean_products + column);
    const Pack<kN> variances = Pack<kN>::load(norm.statistics.variances + column);
    for (int i = 0; i < kN; ++i) {
      deltas.at[i] =
          scalar::through_norm(deltas.at[i], normalized.at[i], means.at[i], products.at[i],
                               scalar::inverse_deviation(variances.at[i]));
    }
    store_deltas(to, norm.width, row, column, times_gamma(norm, column, deltas));
  });
}

/// A block for each narrow strip of columns, so that a layer of a hundred units has many at work.
template <int kN>
__global__ void sum_columns_kernel(Normed norm, Direction direction, float* firsts,
                                   float* seconds) {
  __shared__ Pack<kN> threads[kBlockThreads];
  __shared__ Pack<kN> means[kWarp];
  const bool forward = direction == Direction::kForward;
  const Index column = (Index{blockIdx.x} * blockDim.x + threadIdx.x) * kN;
  const Index rows = column < norm.width ? norm.counts->own_rows : 0;
  const float* terms = forward ? norm.normalized : norm.deltas;

  Pack<kN> first = sum_down<kN>(
      rows, [&](Index row) { return load_element<kN>(norm, terms, row, column); }, threads);
  if (forward && rows > 0) {
    for (float& sum : first.at) sum /= static_cast<float>(rows);
  }
  if (threadIdx.y == 0) means[threadIdx.x] = first;
  __syncthreads();
  const Pack<kN> mean = means[threadIdx.x];
  const auto product = [&](Index row) {
    Pack<kN> values = load_element<kN>(norm, norm.normalized, row, column);
    if (forward) values.add(-1, mean);
    const Pack<kN> factors = forward ? values : load_element<kN>(norm, norm.deltas, row, column);
    for (int i = 0; i < kN; ++i) values.at[i] *= factors.at[i];
    return values;
  };
  const Pack<kN> second = sum_down<kN>(rows, product, threads);
  if (threadIdx.y != 0 || column >= norm.width) return;
  first.store(firsts + column);
  second.store(seconds + column);
}

__global__ void merge_columns_kernel(Normed norm, Direction direction) {
  for_each_line(norm.width, [&](Index column) {
    merge_shares(norm.statistics, direction, column, norm.counts->real_rows, norm.rows);
  });
}

Grid grid_of_norm(Launch launch, const Normed& norm, Index units) {
  return norm.kind == Norm::kLayer ? grid_of_row_groups(launch, norm.rows, units)
                                   : grid_for(launch, norm.rows, units);
}

}  // namespace

cudaError_t normalize(Launch launch, const Normed& norm, const Outputs& outputs) {
  return with_pack_size(norm.width, [&](auto n) {
    constexpr int kN = decltype(n)::value;
    return run(launch, grid_of_norm(launch, norm, norm.width / kN),
               norm.kind == Norm::kLayer ? normalize_rows_kernel<kN> : normalize_columns_kernel<kN>,
               norm, outputs);
  });
}

cudaError_t denormalize(Launch launch, const Normed& norm, const Deltas& deltas) {
  return with_pack_size(norm.width, [&](auto n) {
    constexpr int kN = decltype(n)::value;
    return run(
        launch, grid_of_norm(launch, norm, norm.width / kN),
        norm.kind == Norm::kLayer ? denormalize_rows_kernel<kN> : denormalize_columns_kernel<kN>,
        norm, deltas);
  });
}

cudaError_t sum_columns(Launch launch, const Normed& norm, Direction direction, float* firsts,
                        float* seconds) {
  return with_pack_size(norm.width, [&](auto n) {
    constexpr int kStrip = 8;  // A GPU reads 32 bytes at a time.
    const int lanes = kStrip / n;
    const Grid grid{dim3((norm.width + kStrip - 1) / kStrip),
                    dim3(lanes, std::clamp(norm.rows / 4, 1, kBlockThreads / lanes))};
    return run(launch, grid, sum_columns_kernel<decltype(n)::value>, norm, direction, firsts,
               seconds);
  });
}

cudaError_t merge_columns(Launch launch, const Normed& norm, Direction direction) {
  return run(launch, grid_for(launch, norm.width), merge_columns_kernel, norm, direction);
}

}  // namespace sparsetrain::cuda
