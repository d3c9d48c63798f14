// Highway compiles this file once for each instruction set, and picks among them at run time.

#include "kernels/serve/kernels.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/targets.hpp"
#include "kernels/math/range.hpp"
#include "kernels/math/scalar.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/serve/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparsetrain::serve::HWY_NAMESPACE {
namespace {

// Each part builds on those before it.
#include "kernels/cpu/vectors-inl.h"

#include "kernels/math/activation-inl.h"
#include "kernels/math/norm-inl.h"

#include "kernels/cpu/rows-inl.h"
#include "kernels/serve/sums-inl.h"

void normalize(const Layer& shared_layer, float* sums) {
  const Layer layer = shared_layer;
  if (layer.gamma == nullptr) return;
  const bool by_row = layer.means == nullptr;
  const float mean = by_row ? mean_of(sums, layer.outputs) : 0;
  const float inverse =
      by_row ? scalar::inverse_deviation(variance_of(sums, layer.outputs, mean)) : 0;
  for_each_vector(layer.outputs, [=](auto d, Index i) SPARSETRAIN_LANES {
    const auto value =
        (hn::LoadU(d, sums + i) - (by_row ? hn::Set(d, mean) : hn::LoadU(d, layer.means + i))) *
        (by_row ? hn::Set(d, inverse) : inverse_deviation(hn::LoadU(d, layer.variances + i)));
    hn::StoreU(value * hn::LoadU(d, layer.gamma + i) + hn::LoadU(d, layer.beta + i), d, sums + i);
  });
}

void scale_to_length_one(std::span<float> values) {
  const Index width = std::ssize(values);
  const float squares = dot(values.data(), values.data(), width);
  // An overflow must reach the caller's check, and not pass for a vector of zeros.
  const float factor = std::isinf(squares) ? NAN : Vectors().factor_for(squares);
  scale_and_shift(values.data(), width, factor, 0);
}

// The compiler makes multiply-adds of 16-bit lanes of it.
std::int32_t byte_product(const std::int8_t* a, const std::int8_t* b, Index count) {
  std::int32_t sum = 0;
  for (Index i = 0; i < count; ++i) sum += std::int16_t{a[i]} * std::int16_t{b[i]};
  return sum;
}

bool are_finite(std::span<const float> values) {
  Total zeros;  // Only a finite number times 0 is 0.
  for_each_vector(std::ssize(values), [&](auto d, Index i) SPARSETRAIN_LANES {
    zeros.add(d, hn::LoadU(d, values.data() + i) * hn::Zero(d));
  });
  return zeros.get() == 0;
}

void activate_all(Activation activation, std::span<float> values) {
  for_each_vector(std::ssize(values), [=](auto d, Index i) SPARSETRAIN_LANES {
    hn::StoreU(activate(activation, hn::LoadU(d, values.data() + i)), d, values.data() + i);
  });
}

Index list_nonzeros(std::span<const float> values, Entry* entries) {
  Index count = 0;
  for_each_vector(std::ssize(values), [&](auto d, Index i) SPARSETRAIN_LANES {
    const hn::RebindToUnsigned<decltype(d)> words;
    const auto bits = bits_of(hn::LoadU(d, values.data() + i));
    const auto kept = hn::Not(bits == hn::Zero(words));
    hn::StoreInterleaved2(hn::Compress(hn::Iota(words, i), kept), hn::Compress(bits, kept), words,
                          reinterpret_cast<std::uint32_t*>(entries + count));
    count += static_cast<Index>(hn::CountTrue(words, kept));
  });
  return count;
}

Softmax softmax_of(std::span<const float> logits) {
  const float largest = largest_of(logits.data(), std::ssize(logits));
  return {largest, exponentiate(logits.data(), std::ssize(logits), largest, nullptr)};
}

void probabilities(Objective objective, Softmax softmax, std::span<float> logits) {
  if (objective.is_softmax()) {
    exponentiate(logits.data(), std::ssize(logits), softmax.largest, logits.data());
    scale_and_shift(logits.data(), std::ssize(logits), 1 / softmax.total, 0);
  } else if (!objective.is_regression()) {
    activate_all(Activation::kSigmoid, logits);
  }
}

const Kernels* target_kernels() {
  static constexpr Kernels kKernels{.sparse_sums = sparse_sums,
                                    .transposed_sums = transposed_sums,
                                    .cosines = cosines,
                                    .scale_to_length_one = scale_to_length_one,
                                    .byte_product = byte_product,
                                    .normalize = normalize,
                                    .are_finite = are_finite,
                                    .activate_all = activate_all,
                                    .list_nonzeros = list_nonzeros,
                                    .softmax_of = softmax_of,
                                    .probabilities = probabilities};
  return &kKernels;
}

}  // namespace
}  // namespace sparsetrain::serve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparsetrain::serve {

HWY_EXPORT(target_kernels);

const Kernels& best_kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace sparsetrain::serve
#endif
