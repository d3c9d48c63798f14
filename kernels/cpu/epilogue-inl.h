// What becomes of a run of sums while it is still in the nearest cache. Sparse and dense products
// share these. Each takes `count` sums that belong at (row, column). Part of kernels.cpp.

template <class D>
HWY_INLINE hn::Vec<D> draw_units(D, std::uint64_t row_key, Index unit) {
  const hn::RebindToUnsigned<D> units;
  // Iota from a variable goes through memory lane by lane, which takes longer than all the rest.
  return uniform(row_key, hn::Iota(units, 0) + hn::Set(units, static_cast<std::uint32_t>(unit)));
}

HWY_INLINE std::uint64_t row_key(const Outputs& outputs, Index row) {
  return subkey(outputs.dropout_key, outputs.first_position + row);
}

/// Calls `body(rule)`, where the compiler knows if the activation is ReLU. That costs so little
/// that choosing it for each vector would show.
template <class Body>
HWY_INLINE void with_known_relu(const Nonlinearity& rule, const Body& body) {
  if (rule.activation != Activation::kRelu) return body(Nonlinearity(rule));
  body(Nonlinearity{true, Activation::kRelu, rule.dropout});
}

// Dropout has a loop of its own: short chains of dependent work overlap better than long ones.
void finish_outputs(const Outputs& outputs, Index row, Index column, const float* sums,
                    Index count) {
  const Index offset = row * outputs.width + column;
  float* values = outputs.values + offset;
  if (outputs.bias == nullptr && !outputs.accumulates) return copy_floats(sums, count, values);
  const float* bias = outputs.accumulates ? values : outputs.bias + column;
  const auto put = [=](float* to, const auto& change) SPARSETRAIN_LANES {
    for_each_vector(count, [=](auto d, Index i) SPARSETRAIN_LANES {
      hn::StoreU(change(hn::LoadU(d, sums + i) + hn::LoadU(d, bias + i)), d, to + i);
    });
  };
  if (!outputs.rule.hidden || outputs.sums != nullptr) {
    put(outputs.rule.hidden ? outputs.sums + offset : values,
        [](auto sum) SPARSETRAIN_LANES { return sum; });
  }
  if (!outputs.rule.hidden) return;
  with_known_relu(outputs.rule, [=](Nonlinearity rule) SPARSETRAIN_LANES {
    put(values, [=](auto sum) SPARSETRAIN_LANES { return activate(rule.activation, sum); });
  });
  const float rate = outputs.rule.dropout;
  if (rate == 0) return;
  const std::uint64_t key = row_key(outputs, row);
  for_each_vector(count, [=](auto d, Index i) SPARSETRAIN_LANES {
    hn::StoreU(drop(rate, draw_units(d, key, column + i), hn::LoadU(d, values + i)), d, values + i);
  });
}

void finish_deltas(const Outputs& outputs, float* all_deltas, Index row, Index column,
                   const float* sums, Index count) {
  const Index offset = row * outputs.width + column;
  const float* kept = (outputs.sums == nullptr ? outputs.values : outputs.sums) + offset;
  float* deltas = all_deltas + offset;
  with_known_relu(outputs.rule, [&](Nonlinearity rule) SPARSETRAIN_LANES {
    // A dropped ReLU has the output and so the slope of an inactive one, and is not drawn again.
    const bool draws = rule.activation != Activation::kRelu && rule.dropout > 0;
    const std::uint64_t key = row_key(outputs, row);
    for_each_vector(count, [=](auto d, Index i) SPARSETRAIN_LANES {
      const auto draw = draws ? draw_units(d, key, column + i) : hn::Set(d, 1);
      const auto delta = drop(rule.dropout, draw, hn::LoadU(d, sums + i));
      hn::StoreU(through_activation(rule, hn::LoadU(d, kept + i), delta), d, deltas + i);
    });
  });
}

void finish_rows(Range rows, const float* sums, const Outputs& outputs) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    finish_outputs(outputs, row, 0, sums + row * outputs.width, outputs.width);
  }
}

void finish_delta_rows(Range rows, const float* sums, const Outputs& outputs, float* deltas) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    finish_deltas(outputs, deltas, row, 0, sums + row * outputs.width, outputs.width);
  }
}
