// The passes over the sparse first layer's table, and a sampled last layer's. Part of kernels.cpp.
//
// A wide table lives in main memory and its rows are met in no order that the hardware can guess,
// so these loops are paced by memory and ask for each row well before they need it.

HWY_INLINE bool has_drifted(const RowTable& table, const StepState& state, Index slot) {
  return table.last_steps != nullptr && state.has_drifted(table.last_steps[slot]);
}

/// Calls `use(d, i, weights)` along the caught-up row.
template <class Cell, class Use>
HWY_INLINE void visit_row(const RowTable& table, const StepState& state, Index slot,
                          const Use& use) {
  const Index offset = slot * table.stride;
  const Cell* weights = cells<Cell>(table.weights) + offset;
  if (!has_drifted(table, state, slot)) {
    for_each_vector(table.width,
                    [=](auto d, Index i) SPARSETRAIN_LANES { use(d, i, load(d, weights + i)); });
    return;
  }
  const Gap gap = state.gap_since(table.last_steps[slot]);
  const std::uint32_t noise = state.row_noise(table.last_steps[slot], table.ownership.id(slot));
  const Cell* firsts = cells<Cell>(table.first_moments);
  const Cell* seconds = cells<Cell>(table.second_moments);
  for_each_vector(table.width, [=](auto d, Index i) SPARSETRAIN_LANES {
    const auto weight = drifted(gap, load(d, weights + i), load_or_zero(d, firsts, offset + i),
                                load_or_zero(d, seconds, offset + i));
    use(d, i,
        std::is_same_v<Cell, Bf16> ? rounded_after_drift(weight, unit_noise(d, noise, i)) : weight);
  });
}

template <class Cell, class To>
HWY_INLINE void read_row(const RowTable& table, const StepState& state, Index slot, To* to) {
  visit_row<Cell>(table, state, slot, [=](auto d, Index i, auto values) SPARSETRAIN_LANES {
    store(values, d, to + i);
  });
}

/// How many rows ahead to ask: about as many bytes as a core can have in flight.
HWY_INLINE Index rows_ahead(const RowTable& table) {
  return std::clamp<Index>(4608 / (table.stride * table.cell_bytes()), 1, 16);
}

/// An idle row's moments lie right after its weights.
template <class Cell>
HWY_INLINE void prefetch_row(const RowTable& table, Index slot, bool with_moments) {
  prefetch_cells(cells<Cell>(table.weights) + slot * table.stride,
                 with_moments ? table.stride : table.width);
}

template <class Cell>
void settle_rows(const std::int32_t* slots, Index count, const RowTable& shared_table,
                 const StepState& shared_state) {
  // Copies, which the compiler knows that no store changes.
  const RowTable table = shared_table;
  const StepState state = shared_state;
  const Index ahead = rows_ahead(table);
  constexpr Index kRun = 512;
  for (Index first = 0; first < count; first += kRun) {
    std::int32_t drifting[kRun];
    Index found = 0;
    for (Index i = first; i < std::min(first + kRun, count); ++i) {
      __builtin_prefetch(table.last_steps + slots[std::min(i + 32, count - 1)]);
      drifting[found] = slots[i];
      found += static_cast<Index>(state.has_drifted(table.last_steps[slots[i]]));
    }
    for (Index i = -ahead; i < found; ++i) {
      if (i + ahead < found) prefetch_row<Cell>(table, drifting[i + ahead], true);
      if (i < 0) continue;
      const Index slot = drifting[i];
      read_row<Cell>(table, state, slot, cells<Cell>(table.weights) + slot * table.stride);
      table.last_steps[slot] = settled(table.last_steps[slot]);
    }
  }
}

template <class Cell>
void sparse_forward(CsrView rows, Block block, const RowTable& table, const Outputs& outputs) {
  const DenseRows<Cell> weights{cells<Cell>(table.weights) + block.first_column, table.stride};
  const Entry* end = rows.entries + rows.starts[block.first_row + block.rows];
  constexpr Index kEntriesAhead = 32;
  const auto expect = [=](const Entry* entry, Index column, Index count) SPARSETRAIN_LANES {
    const Cell* coming =
        weights.row(end - entry > kEntriesAhead ? entry[kEntriesAhead] : end[-1]) + column;
    for (Index i = 0; i < count; i += kLineCells<Cell>) __builtin_prefetch(coming + i);
  };
  for (Index row = block.first_row; row < block.first_row + block.rows; ++row) {
    float* sums = outputs.values + row * table.width + block.first_column;
    sum_line(rows.entries + rows.starts[row], rows.entries + rows.starts[row + 1], weights,
             block.columns, sums, expect);
    if (outputs.bias != nullptr) {
      finish_outputs(outputs, row, block.first_column, sums, block.columns);
    }
  }
}

template <class Cell>
void drifting_forward(CsrView rows, Range run, const RowTable& shared_table,
                      const StepState& shared_state, const Outputs& outputs) {
  const RowTable table = shared_table;
  const StepState state = shared_state;
  const Index ahead = rows_ahead(table);
  const Index end = rows.starts[run.end];
  for (Index row = run.begin; row < run.end; ++row) {
    float* sums = outputs.values + row * table.width;
    std::fill_n(sums, table.width, 0.0F);
    for (Index i = rows.starts[row]; i < rows.starts[row + 1]; ++i) {
      if (i + ahead + 8 < end) {
        __builtin_prefetch(table.last_steps + rows.entries[i + ahead + 8].index);
      }
      if (i + ahead < end) {
        const Index slot = rows.entries[i + ahead].index;
        prefetch_row<Cell>(table, slot, has_drifted(table, state, slot));
      }
      const Entry entry = rows.entries[i];
      visit_row<Cell>(table, state, entry.index,
                      [=](auto d, Index j, auto weights) SPARSETRAIN_LANES {
                        hn::StoreU(MulAdd(hn::Set(d, entry.value), weights, hn::LoadU(d, sums + j)),
                                   d, sums + j);
                      });
    }
    if (outputs.bias != nullptr) finish_outputs(outputs, row, 0, sums, table.width);
  }
}

/// The gradient of the table's row that one of a batch's columns touches, a block at a time.
class RowGradient {
 public:
  HWY_INLINE RowGradient(CsrView lines, Index column, DenseRows<float> deltas, float* scratch)
      : begin_(lines.entries + lines.starts[column]),
        end_(lines.entries + lines.starts[column + 1]),
        deltas_(deltas),
        sums_(scratch) {}

  /// Calls `use(first, count, gradients)`. A row of one block is summed only once.
  template <class Use>
  HWY_INLINE void for_each_block(const Use& use) {
    const Index width = deltas_.stride;
    for (Index first = 0; first < width; first += kBlockColumns) {
      const Index count = std::min(kBlockColumns, width - first);
      if (!has_whole_row_)
        sum_line(begin_, end_, DenseRows<float>{deltas_.data + first, width}, count, sums_,
                 kNothing);
      use(first, count, sums_);
    }
    has_whole_row_ = width <= kBlockColumns;
  }

 private:
  const Entry* begin_;
  const Entry* end_;
  DenseRows<float> deltas_;
  float* sums_;
  bool has_whole_row_ = false;
};

template <class Cell>
HWY_INLINE Measure measure_row(const RowTable& table, const OptimizerParams& rule, Index slot,
                               RowGradient& gradient) {
  Measure found;
  gradient.for_each_block([&](Index first, Index count, const float* sums) SPARSETRAIN_LANES {
    if (rule.is_plain && table.penalty.l2 == 0) {
      found.squared_norm += dot(sums, sums, count);
    } else {
      add_measure<Cell>(table, rule, table.penalty_of_row(slot), slot * table.stride + first, sums,
                        count, found);
    }
  });
  return found;
}

/// Updates the rows of a run of columns, in a table that takes the whole batch.
template <class Cell, Formula kFormula>
HWY_NOINLINE void update_rows(const Columns& shared_columns, Range run, const float* deltas,
                              const RowTable& shared_table, const StepState& shared_state,
                              float* scratch) {
  const Columns columns = shared_columns;
  const RowTable table = shared_table;
  const StepState state = shared_state;
  // Under plain SGD and Adagrad an idle row stays as it is, so its last step does not matter.
  const bool catches_up =
      table.last_steps != nullptr && (kFormula == Formula::kAdam || kFormula == Formula::kGeneral);
  const Index ahead = rows_ahead(table);
  const std::int32_t step = written_step(state);
  OptimizerParams rule = state.rule;
  for (Index column = run.begin; column < run.end; ++column) {
    const auto slot_in = [&](Index distance) -> Index {
      return columns.slots[std::min(column + distance, columns.lines.count - 1)];
    };
    const Index slot = columns.slots[column];
    RowGradient gradient(columns.lines, column, {deltas, table.width}, scratch);
    if (table.penalty_scales != nullptr) __builtin_prefetch(table.penalty_scales + slot_in(16));
    Gap missed;
    Gap coming;
    if (catches_up) {
      __builtin_prefetch(table.last_steps + slot_in(16));
      missed = state.decays_since(table.last_steps[slot]);
      coming = columns.coming_gaps[columns.idle_steps[column]];
      table.last_steps[slot] = columns.idle_steps[column] == 0 ? step : settled(step);
    }
    if (table.row_moments != nullptr) {
      __builtin_prefetch(table.row_moments + slot_in(16));
      const float squares = measure_row<Cell>(table, state.rule, slot, gradient).squared_norm;
      table.row_moments[slot] =
          state.rule.row_moment_after(table.row_moments[slot], squares, table.width);
      rule = state.rule.for_row(table.row_moments[slot]);
    }
    const std::uint32_t noise = state.row_noise(step, table.ownership.id(slot));
    gradient.for_each_block([&](Index first, Index count, const float* sums) SPARSETRAIN_LANES {
      // Three different rows keep more of the memory's banks busy than one does.
      const auto at = [&](Index distance) { return slot_in(distance) * table.stride + first; };
      update_cells<Cell, kFormula, true>(table, rule,
                                         {at(0),
                                          count,
                                          sums,
                                          table.penalty_of_row(slot),
                                          {at(ahead), at(ahead + 2), at(ahead + 4)},
                                          missed,
                                          coming,
                                          noise + static_cast<std::uint32_t>(first) * kNoiseStep});
    });
  }
}

template <class Cell>
void table_gradients(const Columns& columns, Range run, const float* deltas,
                     const Destination& shared_destination, float* scratch) {
  const Destination destination = shared_destination;
  const RowTable& table = destination.table;
  const StepState& state = *destination.state;
  if (table.takes_whole_batch() && destination.measures == nullptr) {
    const OptimizerParams rule = table.row_moments == nullptr ? state.rule : state.rule.for_row(1);
    return with_formula(rule.formula(), [&](auto formula) SPARSETRAIN_LANES {
      update_rows<Cell, decltype(formula)::value>(columns, run, deltas, table, state, scratch);
    });
  }
  for (Index column = run.begin; column < run.end; ++column) {
    const Index slot = columns.slots[column];
    RowGradient gradient(columns.lines, column, {deltas, table.width}, scratch);
    if (destination.measures != nullptr) {
      destination.measures[column] = measure_row<Cell>(table, state.rule, slot, gradient);
      continue;
    }
    gradient.for_each_block([&](Index first, Index count, const float* sums) SPARSETRAIN_LANES {
      finish_gradients(destination, slot, first, sums, count);
    });
  }
}

void gather_candidates(const Entry* candidates, Range run, const RowTable& table,
                       const StepState& state, float* rows) {
  const Index ahead = rows_ahead(table);
  for (Index i = run.begin; i < run.end; ++i) {
    if (i + ahead < run.end && candidates[i + ahead].index != kNoCandidate.index) {
      __builtin_prefetch(table.last_steps + candidates[i + ahead].index);
      prefetch_row<float>(table, candidates[i + ahead].index, true);
    }
    if (candidates[i].index == kNoCandidate.index) {
      std::fill_n(rows + i * table.width, table.width, 0.0F);
    } else {
      read_row<float>(table, state, candidates[i].index, rows + i * table.width);
    }
  }
}

void update_candidates(const Entry* candidates, Range run, const RowTable& table,
                       const StepState& state, const float* gradients) {
  for (Index i = run.begin; i < run.end && candidates[i].index != kNoCandidate.index; ++i) {
    const Index slot = candidates[i].index;
    const Index offset = slot * table.stride;
    const Index next = std::max(candidates[std::min(i + 2, run.end - 1)].index, 0) * table.stride;
    read_row<float>(table, state, slot, table.weights + offset);
    const UpdateRun row{
        offset,        table.width,        gradients + i * table.width,
        table.penalty, {next, next, next}, state.decays_since(table.last_steps[slot])};
    with_formula(state.rule.formula(), [&](auto formula) SPARSETRAIN_LANES {
      update_cells<float, decltype(formula)::value, true>(table, state.rule, row);
    });
    table.last_steps[slot] = written_step(state);
  }
}

template <class Cell>
void read_rows(const RowTable& table, const StepState& state, Index first_row, Index rows,
               float* weights) {
  for (Index row = 0; row < rows; ++row) {
    read_row<Cell>(table, state, first_row + row, weights + row * table.width);
  }
}

template <class Cell>
constexpr TableKernels kTableKernels{.settle_rows = settle_rows<Cell>,
                                     .sparse_forward = sparse_forward<Cell>,
                                     .drifting_forward = drifting_forward<Cell>,
                                     .table_gradients = table_gradients<Cell>,
                                     .read_rows = read_rows<Cell>};
