// What a tied model does between the table's sums and their deltas, apart from its three dense
// products.

#include "kernels/cuda/row_groups.cuh"

namespace sparsetrain::cuda {
namespace {

template <int kN>
__device__ __forceinline__ float dot(const float* a, const float* b, Index width) {
  float sum = 0;
  for_each_column<kN>(width, [&](Index column) {
    const Pack<kN> left = Pack<kN>::load(a + column);
    const Pack<kN> right = Pack<kN>::load(b + column);
    for (int i = 0; i < kN; ++i) sum += left.at[i] * right.at[i];
  });
  return row_group_sum(sum);
}

/// to = first_factor * first + second_factor * second. A thread always has the same columns, so it
/// needs no barrier to read what it wrote.
template <int kN>
__device__ __forceinline__ void combine(float* to, const float* first, float first_factor,
                                        const float* second, float second_factor, Index width) {
  for_each_column<kN>(width, [&](Index column) {
    Pack<kN> sum{};
    sum.add(first_factor, Pack<kN>::load(first + column));
    sum.add(second_factor, Pack<kN>::load(second + column));
    sum.store(to + column);
  });
}

template <int kN>
__device__ __forceinline__ void clear(float* to, Index width) {
  for_each_column<kN>(width, [&](Index column) { Pack<kN>{}.store(to + column); });
}

template <int kN>
SPARSETRAIN_ROW_GROUP_KERNEL scale_vectors_kernel(Vectors vectors, float* deltas) {
  const Index width = vectors.width;
  for_each_line(vectors.rows, [&](Index row) {
    float* values = vectors.row(row);
    if (vectors.is_user(row)) combine<kN>(values, values, 1, vectors.bias, 1, width);
    const float factor = vectors.factor_for(dot<kN>(values, values, width));
    combine<kN>(values, values, factor, values, 0, width);
    if (vectors.factors != nullptr && threadIdx.x == 0) vectors.factors[row] = factor;
    if (deltas != nullptr) clear<kN>(deltas + row * width, width);
  });
}

/// Replaces a user's logits by their powers, or by 0 for the negatives that it has met. Returns
/// their sum.
__device__ __forceinline__ float exponentiate(const TiedStep& step, Range links, float* logits) {
  for_each_column<1>(links.size(), [&](Index k) {
    const Index met = step.layout.links[links.begin + k].index;
    if (met < step.layout.negatives) logits[met] = -INFINITY;
  });
  sync_row_group();
  float total = 0;
  for_each_column<1>(step.layout.negatives,
                     [&](Index i) { total += logits[i] = scalar::exp_of(logits[i]); });
  return row_group_sum(total);
}

template <int kN>
__global__ void __launch_bounds__(kLargestRowGroup, 1)
    contrast_kernel(TiedStep step, LossStats* row_stats) {
  const Vectors& vectors = step.vectors;
  const Index width = vectors.width;
  const Index negatives = step.layout.negatives;
  for_each_line(step.own.size(), [&](Index own) {
    const Index row = step.own.begin + own;
    float* logits = step.logits + own * negatives;
    float* pull = step.pulls + own * width;
    clear<kN>(pull, width);
    if (!step.is_real(row)) return clear<1>(logits, negatives);
    const Range links = step.links_of(row);
    const float total = exponentiate(step, links, logits);

    const float scale = step.state->loss_scale / static_cast<float>(step.real_users());
    float loss = 0;
    float share = 0;
    for (Index k = links.begin; k < links.end; ++k) {
      const Entry link = step.layout.links[k];
      if (link.index < negatives) continue;
      const float* target = vectors.row(link.index);
      const float logit = dot<kN>(vectors.row(row), target, width);
      const Contrast contrast = scalar::contrast_of(logit, total, link.value);
      loss += contrast.loss;
      share += contrast.share;
      combine<kN>(pull, pull, 1, target, scale * contrast.slope, width);
      const float factor = scale * contrast.slope * vectors.factors[link.index];
      combine<kN>(step.deltas + link.index * width, vectors.row(row), factor, target,
                  -factor * logit / (vectors.length * vectors.length), width);
    }
    for_each_column<1>(negatives, [&](Index i) { logits[i] *= scale * share; });
    if (threadIdx.x != 0) return;
    row_stats[own] +=
        {.rows = 1,
         .loss = loss,
         .diverged_at = std::fabs(loss) < INFINITY ? LossStats::kNever : step.state->batches_done};
  });
}

template <int kN>
SPARSETRAIN_ROW_GROUP_KERNEL unscale_deltas_kernel(TiedStep step) {
  const Vectors& vectors = step.vectors;
  const Index width = vectors.width;
  for_each_line(step.layout.negatives + step.own.size(), [&](Index line) {
    const Index own = line - step.layout.negatives;
    const Index row = own < 0 ? line : step.own.begin + own;
    float* deltas = step.deltas + row * width;
    if (own >= 0) combine<kN>(deltas, deltas, 1, step.pulls + own * width, 1, width);
    const float along =
        dot<kN>(deltas, vectors.row(row), width) / (vectors.length * vectors.length);
    const float factor = vectors.factors[row];
    combine<kN>(deltas, deltas, factor, vectors.row(row), -factor * along, width);
  });
}

}  // namespace

cudaError_t scale_vectors(Launch launch, const Vectors& vectors, float* deltas) {
  return with_pack_size(vectors.width, [&](auto n) {
    return run(launch, grid_of_row_groups(launch, vectors.rows, vectors.width / n),
               scale_vectors_kernel<decltype(n)::value>, vectors, deltas);
  });
}

cudaError_t contrast(Launch launch, const TiedStep& step, LossStats* row_stats) {
  return with_pack_size(step.vectors.width, [&](auto n) {
    return run(launch, grid_of_row_groups(launch, step.own.size(), kWarp),
               contrast_kernel<decltype(n)::value>, step, row_stats);
  });
}

cudaError_t unscale_deltas(Launch launch, const TiedStep& step) {
  return with_pack_size(step.vectors.width, [&](auto n) {
    const Index rows = step.layout.negatives + step.own.size();
    return run(launch, grid_of_row_groups(launch, rows, step.vectors.width / n),
               unscale_deltas_kernel<decltype(n)::value>, step);
  });
}

}  // namespace sparsetrain::cuda
