// Passes along one row that training and serving share. Part of both kernels.cpp files.

/// The mean of `term(d, i)` along a row.
template <class Term>
HWY_INLINE float row_mean(Index width, const Term& term) {
  Total total;
  for_each_vector(width, [&](auto d, Index i) SPARSETRAIN_LANES { total.add(d, term(d, i)); });
  return total.get() / static_cast<float>(width);
}

HWY_INLINE float mean_of(const float* values, Index count) {
  return row_mean(count,
                  [=](auto d, Index i) SPARSETRAIN_LANES { return hn::LoadU(d, values + i); });
}

HWY_INLINE float variance_of(const float* values, Index count, float mean) {
  return row_mean(count, [=](auto d, Index i) SPARSETRAIN_LANES {
    const auto deviation = hn::LoadU(d, values + i) - hn::Set(d, mean);
    return deviation * deviation;
  });
}

/// Two sums, since each addition waits for the one before.
template <class A, class B>
HWY_INLINE float dot(const A* a, const B* b, Index count) {
  Vector even = hn::Zero(Full());
  Vector odd = hn::Zero(Full());
  Index i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = MulAdd(load(Full(), a + i), load(Full(), b + i), even);
    odd = MulAdd(load(Full(), a + i + kLanes), load(Full(), b + i + kLanes), odd);
  }
  Total total;
  total.add(Full(), even + odd);
  for_each_vector(count - i, [&](auto d, Index j) SPARSETRAIN_LANES {
    total.add(d, load(d, a + i + j) * load(d, b + i + j));
  });
  return total.get();
}

/// A NaN is passed over here, and reaches the loss through the total.
float largest_of(const float* values, Index count) {
  Vector whole = hn::Set(Full(), -INFINITY);
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) whole = Max(whole, hn::LoadU(Full(), values + i));
  float largest = hn::GetLane(hn::MaxOfLanes(Full(), whole));
  for (; i < count; ++i) largest = std::max(largest, values[i]);
  return largest;
}

/// Returns the sum of exp(value - shift), and stores each unless `powers` is null.
float exponentiate(const float* values, Index count, float shift, float* powers) {
  Total total;
  for_each_vector(count, [&](auto d, Index i) SPARSETRAIN_LANES {
    const auto exponent = hn::LoadU(d, values + i) - hn::Set(d, shift);
    // Highway's exponential of a NaN is 0.
    const auto power = IfThenElse(hn::IsNaN(exponent), exponent, exp_of(exponent));
    if (powers != nullptr) hn::StoreU(power, d, powers + i);
    total.add(d, power);
  });
  return total.get();
}

void scale_and_shift(float* values, Index count, float factor, float shift) {
  for_each_vector(count, [=](auto d, Index i) SPARSETRAIN_LANES {
    hn::StoreU(MulAdd(hn::LoadU(d, values + i), hn::Set(d, factor), hn::Set(d, shift)), d,
               values + i);
  });
}
