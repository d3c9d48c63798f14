// Rounding to the formats that tensor cores multiply, and to a bf16 table's. See rules-inl.h.

/// Clears the low bits of the mantissa, to the nearest value and ties to the even one.
template <int kDropped, class V>
SPARSETRAIN_MATH V shortened(V x) {
  using U = decltype(bits_of(x));
  constexpr std::uint32_t kLow = (1U << kDropped) - 1;
  const U odd = ShiftRight<kDropped>(bits_of(x)) & splat_bits<U>(1);
  const U bits = (bits_of(x) + splat_bits<U>(kLow / 2) + odd) & splat_bits<U>(~kLow);
  return IfThenElse(Abs(x) < splat<V>(INFINITY), float_of(bits), x);
}

template <class V>
SPARSETRAIN_MATH V rounded(Precision precision, V x) {
  if (precision == Precision::kFp32) return x;
  if (precision == Precision::kBf16) return shortened<16>(x);
  if (precision == Precision::kTf32) return shortened<13>(x);
  // Beside a half, floats are as far apart as fp16's subnormals.
  const V half = splat<V>(0.5F);
  const V size =
      IfThenElse(Abs(x) < splat<V>(0x1p-14F), Abs(x) + half - half, shortened<13>(Abs(x)));
  return CopySign(IfThenElse(size > splat<V>(65504), splat<V>(INFINITY), size), x);
}

/// What one unit's noise exceeds the one before's by. Each unit's is then as uniform as
/// StepState::row_noise() is, for one addition in place of a hash.
inline constexpr std::uint32_t kNoiseStep = 0x9E3779B9;

/// To bf16, away from 0 with the chance that makes the mean x. `noise` is uniform below 2^16.
template <class V, class U>
SPARSETRAIN_MATH V stochastically_rounded(V x, U noise) {
  return float_of((bits_of(x) + noise) & splat_bits<U>(0xFFFF0000));
}

// A row's drift is added to the rounded result of its update, so it takes the noise's other half.

template <class V, class U>
SPARSETRAIN_MATH V rounded_after_update(V x, U noise) {
  return stochastically_rounded(x, ShiftRight<16>(noise));
}

template <class V, class U>
SPARSETRAIN_MATH V rounded_after_drift(V x, U noise) {
  return stochastically_rounded(x, noise & splat_bits<U>(0xFFFF));
}
