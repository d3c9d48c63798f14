// Vector types, the vocabulary of kernels/math for them, and loops over rows. Part of both
// kernels.cpp files.

namespace hn = hwy::HWY_NAMESPACE;

using Full = hn::CappedTag<float, 16>;
using Quad = hn::CappedTag<float, 4>;
using Single = hn::CappedTag<float, 1>;
using Vector = hn::Vec<Full>;

inline constexpr Index kLanes = hn::MaxLanes(Full());
template <class Cell>
inline constexpr Index kLineCells = 64 / sizeof(Cell);

using hn::ShiftRight;

template <class V>
HWY_INLINE V splat(float value) {
  return hn::Set(hn::DFromV<V>(), value);
}
template <class U>
HWY_INLINE U splat_bits(std::uint32_t bits) {
  return hn::Set(hn::DFromV<U>(), bits);
}
template <class U>
HWY_INLINE auto to_unit_interval(U bits) {
  const hn::Rebind<float, hn::DFromV<U>> d;
  const hn::RebindToSigned<decltype(d)> integers;
  return hn::ConvertTo(d, hn::BitCast(integers, ShiftRight<8>(bits))) * hn::Set(d, 0x1p-24F);
}
template <class V>
HWY_INLINE auto bits_of(V x) {
  return hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V>>(), x);
}
template <class U>
HWY_INLINE auto float_of(U bits) {
  return hn::BitCast(hn::Rebind<float, hn::DFromV<U>>(), bits);
}
template <class V>
HWY_INLINE V exp_of(V x) {
  return hn::Exp(hn::DFromV<V>(), x);
}
template <class V>
HWY_INLINE V tanh_of(V x) {
  return hn::Tanh(hn::DFromV<V>(), x);
}

/// Lambdas need the instruction set spelt out under Clang, and must not become calls.
#undef SPARSETRAIN_LANES
#define SPARSETRAIN_LANES __attribute__((always_inline)) HWY_ATTR

constexpr auto kNothing = [](auto&&...) SPARSETRAIN_LANES {};

/// Calls `body(d, i)` over [0, count), with whole vectors and then narrower ones for what is left.
/// So rows need no padding, and a table of width 1 takes no more memory than it must.
template <class Body>
HWY_INLINE void for_each_vector(Index count, const Body& body) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) body(Full(), i);
  if (HWY_LIKELY(i == count)) return;
  if constexpr (kLanes > 4) {
    for (; i + 4 <= count; i += 4) body(Quad(), i);
  }
  if constexpr (kLanes > 1) {
    for (; i < count; ++i) body(Single(), i);
  }
}

/// A sum over the vectors of for_each_vector().
class Total {
 public:
  // An implicit constructor would not be compiled for the instruction set.
  HWY_INLINE Total() : whole_(hn::Zero(Full())) {}

  template <class D>
  HWY_INLINE void add(D d, hn::Vec<D> terms) {
    if constexpr (hn::MaxLanes(D()) == kLanes) {
      whole_ += terms;
    } else {
      rest_ += hn::GetLane(hn::SumOfLanes(d, terms));
    }
  }

  HWY_INLINE float get() const { return hn::GetLane(hn::SumOfLanes(Full(), whole_)) + rest_; }

 private:
  Vector whole_;
  float rest_ = 0;
};

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const float* cells) {
  return hn::LoadU(d, cells);
}
template <class D>
HWY_INLINE hn::Vec<D> load(D d, const Bf16* cells) {
  const hn::Rebind<hwy::bfloat16_t, D> halves;
  return hn::PromoteTo(d, hn::LoadU(halves, reinterpret_cast<const hwy::bfloat16_t*>(cells)));
}

/// The cells must be able to hold the values.
template <class D>
HWY_INLINE void store(hn::Vec<D> values, D d, float* cells) {
  hn::StoreU(values, d, cells);
}
template <class D>
HWY_INLINE void store(hn::Vec<D> values, D, Bf16* cells) {
  const hn::Rebind<hwy::bfloat16_t, D> halves;
  hn::StoreU(hn::DemoteTo(halves, values), halves, reinterpret_cast<hwy::bfloat16_t*>(cells));
}

template <class D, class Cell>
HWY_INLINE hn::Vec<D> load_or_zero(D d, const Cell* cells, Index i) {
  return cells == nullptr ? hn::Zero(d) : load(d, cells + i);
}

HWY_INLINE void copy_floats(const float* from, Index count, float* to) {
  for_each_vector(count, [=](auto d, Index i)
                             SPARSETRAIN_LANES { hn::StoreU(hn::LoadU(d, from + i), d, to + i); });
}

template <class Cell>
HWY_INLINE void prefetch_cells(const Cell* cells, Index count) {
  for (Index i = 0; i < count; i += kLineCells<Cell>) __builtin_prefetch(cells + i);
  __builtin_prefetch(cells + count - 1);
}
