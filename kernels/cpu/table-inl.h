// The passes over the sparse first layer's table, and a sampled last layer's. Part of kernels.cpp.
//
// A wide table lives in main memory and its rows are met in no order that the hardware can guess,
// so these loops are paced by memory and ask for each row well before they need it.

HWY_INLINE bool has_drifted(const RowTable& table, const StepState& state, Index slot) {
  return table.last_steps != nullptr && state.has_drifted(table.last_steps[slot]);
}

/// Calls `use(d, i, weights)` along the caught-up row.
template <class Use>
HWY_INLINE void visit_row(const RowTable& table, const StepState& state, Index slot,
                          const Use& use) {
  const float* weights = table.weights + slot * table.stride;
  if (!has_drifted(table, state, slot)) {
    for_each_vector(table.width, [=](auto d, Index i)
                                     SPARSETRAIN_LANES { use(d, i, hn::LoadU(d, weights + i)); });
    return;
  }
  const Gap gap = state.gap_since(table.last_steps[slot]);
  const float* firsts = table.first_moments;
  const float* seconds = table.second_moments;
  const Index offset = slot * table.stride;
  for_each_vector(table.width, [=](auto d, Index i) SPARSETRAIN_LANES {
    use(d, i,
        drifted(gap, hn::LoadU(d, weights + i), load_or_zero(d, firsts, offset + i),
                load_or_zero(d, seconds, offset + i)));
  });
}

HWY_INLINE void read_row(const RowTable& table, const StepState& state, Index slot, float* to) {
  visit_row(table, state, slot,
            [=](auto d, Index i, auto values) SPARSETRAIN_LANES { hn::StoreU(values, d, to + i); });
}

/// How many rows ahead to ask: about as many bytes as a core can have in flight.
HWY_INLINE Index rows_ahead(const RowTable& table) {
  return std::clamp<Index>(384 / table.width, 1, 16);
}

/// An idle row's moments lie right after its weights.
HWY_INLINE void prefetch_row(const RowTable& table, Index slot, bool with_moments) {
  prefetch_floats(table.weights + slot * table.stride, with_moments ? table.stride : table.width);
}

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
      if (i + ahead < found) prefetch_row(table, drifting[i + ahead], true);
      if (i < 0) continue;
      const Index slot = drifting[i];
      read_row(table, state, slot, table.weights + slot * table.stride);
      table.last_steps[slot] = settled(table.last_steps[slot]);
    }
  }
}

void sparse_forward(CsrView rows, Block block, const RowTable& table, const Outputs& outputs) {
  const DenseRows weights{table.weights + block.first_column, table.stride};
  const Entry* end = rows.entries + rows.starts[block.first_row + block.rows];
  constexpr Index kEntriesAhead = 32;
  const auto expect = [=](const Entry* entry, Index column, Index count) SPARSETRAIN_LANES {
    const float* coming =
        weights.row(end - entry > kEntriesAhead ? entry[kEntriesAhead] : end[-1]) + column;
    for (Index i = 0; i < count; i += kLineFloats) __builtin_prefetch(coming + i);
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
        prefetch_row(table, slot, has_drifted(table, state, slot));
      }
      const Entry entry = rows.entries[i];
      visit_row(table, state, entry.index, [=](auto d, Index j, auto weights) SPARSETRAIN_LANES {
        hn::StoreU(MulAdd(hn::Set(d, entry.value), weights, hn::LoadU(d, sums + j)), d, sums + j);
      });
    }
    if (outputs.bias != nullptr) finish_outputs(outputs, row, 0, sums, table.width);
  }
}

void finish_rows(Range rows, const float* sums, const Outputs& outputs) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    finish_outputs(outputs, row, 0, sums + row * outputs.width, outputs.width);
  }
}

/// Updates the row of a column where the table has idle rows. `sum(first, count)` gives its
/// gradient.
template <class Sum>
HWY_INLINE void update_touched_row(const Columns& columns, Index column, const RowTable& table,
                                   const StepState& state, const Sum& sum) {
  const auto slot_in = [&](Index distance) -> Index {
    return columns.slots[std::min(column + distance, columns.lines.count - 1)];
  };
  __builtin_prefetch(table.last_steps + slot_in(16));
  if (table.penalty_scales != nullptr) __builtin_prefetch(table.penalty_scales + slot_in(16));
  const Index ahead = rows_ahead(table);
  const Index slot = columns.slots[column];
  const Gap missed = state.decays_since(table.last_steps[slot]);
  const Gap coming = columns.coming_gaps[columns.idle_steps[column]];
  const std::int32_t step = written_step(state);
  table.last_steps[slot] = columns.idle_steps[column] == 0 ? step : settled(step);
  for (Index first = 0; first < table.width; first += kBlockColumns) {
    const Index count = std::min(kBlockColumns, table.width - first);
    // Three different rows keep more of the memory's banks busy than one does.
    const auto at = [&](Index distance) { return slot_in(distance) * table.stride + first; };
    update_floats<true>(table, state.rule, table.penalty_of_row(slot), at(0), sum(first, count),
                        count, {at(ahead), at(ahead + 2), at(ahead + 4)}, missed, coming);
  }
}

void table_gradients(const Columns& shared_columns, Range run, const float* deltas,
                     const Destination& shared_destination, float* scratch) {
  const Columns columns = shared_columns;
  const Destination destination = shared_destination;
  const RowTable& table = destination.table;
  const StepState state = *destination.state;
  for (Index column = run.begin; column < run.end; ++column) {
    const Entry* begin = columns.lines.entries + columns.lines.starts[column];
    const Entry* end = columns.lines.entries + columns.lines.starts[column + 1];
    const auto sum = [=](Index first, Index count) SPARSETRAIN_LANES {
      sum_line(begin, end, {deltas + first, table.width}, count, scratch, kNothing);
      return scratch;
    };
    if (table.last_steps != nullptr && destination.measures == nullptr) {
      update_touched_row(columns, column, table, state, sum);
      continue;
    }
    const Index slot = columns.slots[column];
    if (destination.measures != nullptr) destination.measures[column] = {};
    for (Index first = 0; first < table.width; first += kBlockColumns) {
      const Index count = std::min(kBlockColumns, table.width - first);
      const float* gradients = sum(first, count);
      if (destination.measures == nullptr) {
        finish_gradients(destination, slot, first, gradients, count);
      } else {
        add_measure(table, state.rule, table.penalty_of_row(slot), slot * table.stride + first,
                    gradients, count, destination.measures[column]);
      }
    }
  }
}

void gather_candidates(const Entry* candidates, Range run, const RowTable& table,
                       const StepState& state, float* rows) {
  const Index ahead = rows_ahead(table);
  for (Index i = run.begin; i < run.end; ++i) {
    if (i + ahead < run.end && candidates[i + ahead].index != kNoCandidate.index) {
      __builtin_prefetch(table.last_steps + candidates[i + ahead].index);
      prefetch_row(table, candidates[i + ahead].index, true);
    }
    if (candidates[i].index == kNoCandidate.index) {
      std::fill_n(rows + i * table.width, table.width, 0.0F);
    } else {
      read_row(table, state, candidates[i].index, rows + i * table.width);
    }
  }
}

void update_candidates(const Entry* candidates, Range run, const RowTable& table,
                       const StepState& state, const float* gradients) {
  for (Index i = run.begin; i < run.end && candidates[i].index != kNoCandidate.index; ++i) {
    const Index slot = candidates[i].index;
    const Index offset = slot * table.stride;
    const Index next = std::max(candidates[std::min(i + 2, run.end - 1)].index, 0) * table.stride;
    read_row(table, state, slot, table.weights + offset);
    update_floats<true>(table, state.rule, table.penalty, offset, gradients + i * table.width,
                        table.width, {next, next, next},
                        state.decays_since(table.last_steps[slot]));
    table.last_steps[slot] = written_step(state);
  }
}

void read_rows(const RowTable& table, const StepState& state, Index first_row, Index rows,
               float* weights) {
  for (Index row = 0; row < rows; ++row) {
    read_row(table, state, first_row + row, weights + row * table.width);
  }
}
