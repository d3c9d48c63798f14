#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/math/nonlinearity.hpp"
#include "kernels/math/objective.hpp"
#include "kernels/math/random_keys.hpp"
#include "kernels/math/step_state.hpp"
#include "kernels/math/tied_batch.hpp"

#ifndef SPARSETRAIN_MATH
#define SPARSETRAIN_MATH __attribute__((always_inline)) inline
#endif

/// The rules of rules-inl.h for single floats.
namespace sparsetrain::scalar {

template <class V>
SPARSETRAIN_MATH V splat(float value) {
  return value;
}
template <class U>
SPARSETRAIN_MATH U splat_bits(std::uint32_t bits) {
  return bits;
}
template <int kBits>
SPARSETRAIN_MATH std::uint32_t ShiftRight(std::uint32_t bits) {
  return bits >> kBits;
}
SPARSETRAIN_MATH float to_unit_interval(std::uint32_t bits) {
  return static_cast<float>(static_cast<std::int32_t>(bits >> 8)) * 0x1p-24F;
}
SPARSETRAIN_MATH std::uint32_t bits_of(float x) { return std::bit_cast<std::uint32_t>(x); }
SPARSETRAIN_MATH float float_of(std::uint32_t bits) { return std::bit_cast<float>(bits); }
SPARSETRAIN_MATH float exp_of(float x) { return std::exp(x); }
SPARSETRAIN_MATH float tanh_of(float x) { return std::tanh(x); }
SPARSETRAIN_MATH float Abs(float x) { return std::fabs(x); }
SPARSETRAIN_MATH float CopySign(float size, float sign) { return std::copysign(size, sign); }
SPARSETRAIN_MATH float IfThenElse(bool test, float yes, float no) { return test ? yes : no; }
SPARSETRAIN_MATH float Max(float a, float b) { return a > b ? a : b; }
SPARSETRAIN_MATH float Min(float a, float b) { return a < b ? a : b; }
SPARSETRAIN_MATH float MulAdd(float a, float b, float c) { return a * b + c; }
SPARSETRAIN_MATH float Sqrt(float x) { return std::sqrt(x); }

#include "kernels/math/rules-inl.h"

/// A non-zero of the features as the first layer takes it. `key` is its row's, for dropout.
SPARSETRAIN_MATH float input_value(std::int32_t id, float value, float row_scale, float dropout,
                                   std::uint64_t key) {
  value *= row_scale;
  return dropout == 0 ? value : drop(dropout, uniform(key, static_cast<std::uint32_t>(id)), value);
}

}  // namespace sparsetrain::scalar
