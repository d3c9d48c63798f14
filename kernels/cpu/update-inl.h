// What becomes of a run of gradients: they are stored, measured, or applied. Part of kernels.cpp.

/// Neighbouring weights of one row, on their way through the optimizer.
struct UpdateRun {
  Index offset;
  Index count;
  const float* gradients;
  Penalty penalty;
  std::array<Index, 3> next;  ///< where in each of the three arrays the update will soon be

  // Where rows lie idle, the moments first decay by `missed`, and the weights then drift by
  // `coming`.
  Gap missed{};
  Gap coming{};

  std::uint32_t noise = 0;  ///< of the first of them, in a bf16 table
};

/// The noise of the units from `unit` on, given that of unit 0.
template <class D>
HWY_INLINE auto unit_noise(D, std::uint32_t noise, Index unit) {
  const hn::RebindToUnsigned<D> words;
  return hn::Iota(words, 0) * hn::Set(words, kNoiseStep) +
         hn::Set(words, noise + static_cast<std::uint32_t>(unit) * kNoiseStep);
}

/// Two vectors of bf16 cells. Parted into even and odd ones, they widen and narrow with no shuffle.
struct CellPairs {
  /// Null stands for zeros.
  HWY_INLINE explicit CellPairs(const Bf16* cells) : even(hn::Zero(Full())), odd(even) {
    if (cells == nullptr) return;
    const hn::RebindToUnsigned<Full> words;
    const auto both = hn::LoadU(words, reinterpret_cast<const std::uint32_t*>(cells));
    even = float_of(hn::ShiftLeft<16>(both));
    odd = float_of(both & hn::Set(words, 0xFFFF0000));
  }

  /// The cells must be able to hold the values.
  HWY_INLINE void store(Bf16* cells) const {
    hn::StoreU(ShiftRight<16>(bits_of(even)) | bits_of(odd), hn::RebindToUnsigned<Full>(),
               reinterpret_cast<std::uint32_t*>(cells));
  }

  Vector even;
  Vector odd;
};

/// Other cores have read the weights, and a plain prefetch would leave the store to wait until
/// their copies are gone. Compilers emit this instruction only under a flag that Highway lacks.
HWY_INLINE void prefetch_to_write(const void* address) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

template <class Cell, Formula kFormula, bool kIdleRows>
HWY_INLINE void update_cells(const RowTable& table, const OptimizerParams& shared_rule,
                             const UpdateRun run) {
  constexpr bool kRounds = std::is_same_v<Cell, Bf16>;
  constexpr bool kGeneral = kFormula == Formula::kGeneral;
  constexpr bool kDrifts = kIdleRows && (kGeneral || kFormula == Formula::kAdam);
  const OptimizerParams rule = shared_rule;
  Cell* const weights = cells<Cell>(table.weights);
  Cell* const firsts = cells<Cell>(table.first_moments);
  Cell* const seconds = cells<Cell>(table.second_moments);
  const bool has_firsts = kGeneral ? firsts != nullptr : kFormula == Formula::kAdam;
  const bool has_seconds = kGeneral ? seconds != nullptr : kFormula != Formula::kSgd;
  const auto prefetch = [=](Index i) SPARSETRAIN_LANES {
    prefetch_to_write(weights + run.next[0] + i);
    if (has_firsts) __builtin_prefetch(firsts + run.next[1] + i);
    if (has_seconds) __builtin_prefetch(seconds + run.next[2] + i);
  };
  const auto step = [=](auto gradient, [[maybe_unused]] auto noise, auto& weight, auto& first,
                        auto& second) SPARSETRAIN_LANES {
    if constexpr (kDrifts) decay_moments(run.missed, first, second);
    step_by<kFormula>(rule, run.penalty, gradient, weight, first, second);
    // The drift starts from what the cells will hold, as it does when the row
    // catches up later.
    if constexpr (kRounds) {
      weight = rounded_after_update(weight, noise);
      first = rounded_after_update(first, noise);
      second = rounded_after_update(second, noise);
    }
    if (kDrifts && run.coming.drift != 0) {
      weight = drifted(run.coming, weight, first, second);
      if constexpr (kRounds) weight = rounded_after_drift(weight, noise);
    }
  };
  Index done = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kRounds) {
    const Full d;
    const hn::RebindToUnsigned<Full> words;
    auto noise = hn::Iota(words, 0) * hn::Set(words, 2 * kNoiseStep) + hn::Set(words, run.noise);
    for (; done + 2 * kLanes <= run.count; done += 2 * kLanes) {
      const Index at = run.offset + done;
      prefetch(done);
      CellPairs weight(weights + at);
      CellPairs first(has_firsts ? firsts + at : nullptr);
      CellPairs second(has_seconds ? seconds + at : nullptr);
      const Vector lower = load(d, run.gradients + done);
      const Vector upper = load(d, run.gradients + done + kLanes);
      step(hn::ConcatEven(d, upper, lower), noise, weight.even, first.even, second.even);
      step(hn::ConcatOdd(d, upper, lower), noise + hn::Set(words, kNoiseStep), weight.odd,
           first.odd, second.odd);
      noise += hn::Set(words, static_cast<std::uint32_t>(2 * kLanes) * kNoiseStep);
      weight.store(weights + at);
      if (has_firsts) first.store(firsts + at);
      if (has_seconds) second.store(seconds + at);
    }
  }
#endif
  for_each_vector(run.count - done, [=](auto d, Index rest) SPARSETRAIN_LANES {
    const Index i = done + rest;
    prefetch(i);
    auto weight = load(d, weights + run.offset + i);
    auto first = has_firsts ? load(d, firsts + run.offset + i) : hn::Zero(d);
    auto second = has_seconds ? load(d, seconds + run.offset + i) : hn::Zero(d);
    step(load(d, run.gradients + i), unit_noise(d, run.noise, i), weight, first, second);
    store(weight, d, weights + run.offset + i);
    if (has_firsts) store(first, d, firsts + run.offset + i);
    if (has_seconds) store(second, d, seconds + run.offset + i);
  });
}

/// Calls `body(formula)`, where decltype(formula)::value is that Formula.
template <class Body>
HWY_INLINE void with_formula(Formula formula, const Body& body) {
  using enum Formula;
  if (formula == kAdam) return body(std::integral_constant<Formula, kAdam>());
  if (formula == kAdagrad) return body(std::integral_constant<Formula, kAdagrad>());
  if (formula == kSgd) return body(std::integral_constant<Formula, kSgd>());
  body(std::integral_constant<Formula, kGeneral>());
}

HWY_NOINLINE void update_floats(const RowTable& table, const OptimizerParams& rule,
                                const UpdateRun& run) {
  with_formula(rule.formula(), [&](auto formula) SPARSETRAIN_LANES {
    update_cells<float, decltype(formula)::value, false>(table, rule, run);
  });
}

/// Takes `count` gradients that belong at (row, column) of a table in which no row is ever idle,
/// and which is met row after row.
HWY_INLINE void finish_gradients(const Destination& destination, Index row, Index column,
                                 const float* sums, Index count) {
  const RowTable& table = destination.table;
  const Index offset = row * table.stride + column;
  if (destination.gradients != nullptr)
    return copy_floats(sums, count, destination.gradients + offset);
  const Index next = std::min(row + 1, table.rows - 1) * table.stride + column;
  update_floats(table, destination.state->rule,
                {offset, count, sums, table.penalty, {next, next, next}});
}

template <class Cell>
HWY_NOINLINE void add_measure(const RowTable& table, const OptimizerParams& rule, Penalty penalty,
                              Index offset, const float* gradients, Index count, Measure& measure) {
  // Without a penalty, a wide table's rows need not be fetched.
  const Cell* weights = penalty.l1 > 0 || penalty.l2 > 0 ? cells<Cell>(table.weights) : nullptr;
  Total squares;
  Total penalties;
  for_each_vector(count, [&](auto d, Index i) SPARSETRAIN_LANES {
    const auto weight = load_or_zero(d, weights, offset + i);
    const auto gradient = whole_gradient(rule, penalty, hn::LoadU(d, gradients + i), weight);
    squares.add(d, gradient * gradient);
    penalties.add(d, penalty_of(penalty, weight));
  });
  measure.squared_norm += squares.get();
  measure.penalty += penalties.get();
}

Measure measure(const RowTable& flat, const float* gradients, Range run, const StepState& state) {
  Measure found;
  add_measure<float>(flat, state.rule, flat.penalty, run.begin, gradients + run.begin, run.size(),
                     found);
  return found;
}

void update(const RowTable& flat, const float* gradients, Range run, const StepState& state) {
  finish_gradients({flat, nullptr, &state}, 0, run.begin, gradients + run.begin, run.size());
}
