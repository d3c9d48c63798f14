// What becomes of a run of gradients: they are stored, measured, or applied. Part of kernels.cpp.

/// Where in each of the three arrays the update will soon be.
using Coming = std::array<Index, 3>;

HWY_NOINLINE void update_by_any_rule(const RowTable& shared_table,
                                     const OptimizerParams& shared_rule, Penalty penalty,
                                     Index offset, const float* gradients, Index count, Index next,
                                     Gap missed, Gap coming) {
  const RowTable table = shared_table;
  const OptimizerParams rule = shared_rule;
  for_each_vector(count, [=](auto d, Index i) SPARSETRAIN_LANES {
    const auto store = [=](auto values, float* array) SPARSETRAIN_LANES {
      if (array == nullptr) return;
      __builtin_prefetch(array + next + i);
      hn::StoreU(values, d, array + offset + i);
    };
    auto weight = hn::LoadU(d, table.weights + offset + i);
    auto first = load_or_zero(d, table.first_moments, offset + i);
    auto second = load_or_zero(d, table.second_moments, offset + i);
    decay_moments(missed, first, second);
    optimizer_step(rule, penalty, hn::LoadU(d, gradients + i), weight, first, second);
    store(coming.drift == 0 ? weight : drifted(coming, weight, first, second), table.weights);
    store(first, table.first_moments);
    store(second, table.second_moments);
  });
}

/// Updates `count` floats from `offset` on, and meanwhile asks for as many from `next` on. Where
/// rows lie idle, the moments first decay by `missed`, and the weights then drift by `coming`.
template <bool kIdleRows>
HWY_INLINE void update_floats(const RowTable& table, const OptimizerParams& shared_rule,
                              Penalty penalty, Index offset, const float* gradients, Index count,
                              Coming next, Gap missed = {}, Gap coming = {}) {
  if (!shared_rule.is_plain_adam) {
    return update_by_any_rule(table, shared_rule, penalty, offset, gradients, count, next[0],
                              missed, coming);
  }
  const OptimizerParams rule = shared_rule;
  float* const weights = table.weights;
  float* const firsts = table.first_moments;
  float* const seconds = table.second_moments;
  for_each_vector(count, [=](auto d, Index i) SPARSETRAIN_LANES {
    __builtin_prefetch(weights + next[0] + i);
    __builtin_prefetch(firsts + next[1] + i);
    __builtin_prefetch(seconds + next[2] + i);
    auto weight = hn::LoadU(d, weights + offset + i);
    auto first = hn::LoadU(d, firsts + offset + i);
    auto second = hn::LoadU(d, seconds + offset + i);
    if constexpr (kIdleRows) decay_moments(missed, first, second);
    plain_adam_step(rule, penalty.l2, hn::LoadU(d, gradients + i), weight, first, second);
    if (kIdleRows && coming.drift != 0) weight = drifted(coming, weight, first, second);
    hn::StoreU(weight, d, weights + offset + i);
    hn::StoreU(first, d, firsts + offset + i);
    hn::StoreU(second, d, seconds + offset + i);
  });
}

/// Takes `count` gradients that belong at (row, column) of a table in which no row is ever idle,
/// and which is met row after row.
HWY_INLINE void finish_gradients(const Destination& destination, Index row, Index column,
                                 const float* sums, Index count) {
  const RowTable& table = destination.table;
  if (destination.gradients != nullptr) {
    copy_floats(sums, count, destination.gradients + row * table.width + column);
    return;
  }
  const Index next = std::min(row + 1, table.rows - 1) * table.stride + column;
  update_floats<false>(table, destination.state->rule, table.penalty, row * table.stride + column,
                       sums, count, {next, next, next});
}

HWY_NOINLINE void add_measure(const RowTable& table, const OptimizerParams& rule, Penalty penalty,
                              Index offset, const float* gradients, Index count, Measure& measure) {
  // Without a penalty, a wide table's rows need not be fetched.
  const float* weights = penalty.l1 > 0 || penalty.l2 > 0 ? table.weights : nullptr;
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
  add_measure(flat, state.rule, flat.penalty, run.begin, gradients + run.begin, run.size(), found);
  return found;
}

void update(const RowTable& flat, const float* gradients, Range run, const StepState& state) {
  finish_gradients({flat, nullptr, &state}, 0, run.begin, gradients + run.begin, run.size());
}
