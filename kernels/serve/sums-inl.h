// A row times a layer's weights. Each weight is used once, so memory sets the pace. Every sum adds
// its terms in the inputs' order, however it is tiled. Part of kernels.cpp.

inline constexpr Index kStreams = 8;
inline constexpr Index kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 16 : 12;

/// Adjacent columns of a layer, whose sums fit in registers.
template <class Cell>
struct Tile {
  const Cell* weights;
  Index stride;
  const float* start;  ///< what the sums start from
  float* sums;
  Index count;  ///< at least one vector
};

/// The last vector ends with the tile, and so may repeat some work of the one before it.
template <Index kVectors, class D, class Cell>
HWY_INLINE void add_rows(D d, const Tile<Cell> tile, std::span<const Entry> inputs) {
  constexpr Index kWidth = hn::MaxLanes(D());
  if constexpr (kVectors > 1) {
    if (tile.count <= (kVectors - 1) * kWidth) return add_rows<kVectors - 1>(d, tile, inputs);
  }
  const auto place = [=](Index v) { return v + 1 < kVectors ? v * kWidth : tile.count - kWidth; };
  hn::Vec<D> sums[kVectors];
#pragma GCC unroll 16
  for (Index v = 0; v < kVectors; ++v) sums[v] = hn::LoadU(d, tile.start + place(v));
  for (const Entry input : inputs) {
    const Cell* row = tile.weights + input.index * tile.stride;
    const auto value = hn::Set(d, input.value);
#pragma GCC unroll 16
    for (Index v = 0; v < kVectors; ++v) sums[v] = MulAdd(value, load(d, row + place(v)), sums[v]);
  }
#pragma GCC unroll 16
  for (Index v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, tile.sums + place(v));
}

template <class Cell>
void add_rows(const Layer& layer, std::span<const Entry> inputs, Range columns, const float* start,
              float* sums) {
  for (Index first = columns.begin; first < columns.end; first += kTileVectors * kLanes) {
    const Tile<Cell> tile{layer.cells<Cell>() + first, layer.outputs, start + first, sums + first,
                          std::min(kTileVectors * kLanes, columns.end - first)};
    if (tile.count >= kLanes) {
      add_rows<kTileVectors>(Full(), tile, inputs);
    } else if (tile.count >= 4) {
      add_rows<4>(Quad(), tile, inputs);
    } else {
      add_rows<3>(Single(), tile, inputs);
    }
  }
}

/// The processor fetches ahead along a few rows at a time, and a run's sums stay in the cache.
template <class Cell>
void wide_sums(const Layer& layer, std::span<const Entry> inputs, float* sums) {
  constexpr Index kRun = 16384;
  for (Index first = 0; first < layer.outputs; first += kRun) {
    const Range run{first, std::min(first + kRun, layer.outputs)};
    for (Index i = 0; i < std::ssize(inputs); i += kStreams) {
      add_rows<Cell>(layer, inputs.subspan(i, std::min(kStreams, std::ssize(inputs) - i)), run,
                     i == 0 ? layer.bias : sums, sums);
    }
  }
}

template <class Cell>
void all_sums(const Layer& layer, std::span<const Entry> inputs, float* sums) {
  constexpr Index kWide = 2048;
  constexpr Index kCachedFloats = 1 << 18;
  if (layer.outputs > kWide && !inputs.empty()) return wide_sums<Cell>(layer, inputs, sums);
  if (layer.inputs * layer.outputs > kCachedFloats) {
    const Index second_line = std::min(kLineCells<Cell>, layer.outputs - 1);
    for (const Entry input : inputs) {
      const Cell* row = layer.cells<Cell>() + input.index * layer.outputs;
      __builtin_prefetch(row, 0, 2);
      __builtin_prefetch(row + second_line, 0, 2);
    }
  }
  add_rows<Cell>(layer, inputs, {0, layer.outputs}, layer.bias, sums);
}

void sparse_sums(const Layer& layer, std::span<const Entry> inputs, Wanted wanted, float* sums) {
  if (wanted.outputs == nullptr)
    return (layer.is_bf16 ? all_sums<Bf16> : all_sums<float>)(layer, inputs, sums);
  for (Index i = 0; i < wanted.count; ++i) sums[i] = layer.bias[wanted.outputs[i]];
  for (const Entry input : inputs) {
    if (layer.is_bf16) {  // No instruction gathers 16 bits.
      for (Index i = 0; i < wanted.count; ++i)
        sums[i] += input.value * layer.weight(input.index * layer.outputs + wanted.outputs[i]);
      continue;
    }
    const float* row = layer.cells<float>() + input.index * layer.outputs;
    for_each_vector(wanted.count, [=](auto d, Index i) SPARSETRAIN_LANES {
      const auto outputs = hn::LoadU(hn::RebindToSigned<decltype(d)>(), wanted.outputs + i);
      const auto weights = hn::GatherIndex(d, row, outputs);
      hn::StoreU(MulAdd(hn::Set(d, input.value), weights, hn::LoadU(d, sums + i)), d, sums + i);
    });
  }
}

void transposed_sums(const Layer& shared_layer, const float* inputs, Wanted wanted, float* sums) {
  const Layer layer = shared_layer;
  const auto output = [=](Index i) -> Index {
    return wanted.outputs == nullptr ? i : wanted.outputs[i];
  };
  for (Index i = 0; i < wanted.count; ++i) {
    prefetch_cells(
        layer.cells<float>() + output(std::min(i + kStreams, wanted.count - 1)) * layer.inputs,
        layer.inputs);
    const float* row = layer.cells<float>() + output(i) * layer.inputs;
    Total total;
    for_each_vector(layer.inputs, [&](auto d, Index j) SPARSETRAIN_LANES {
      total.add(d, hn::LoadU(d, inputs + j) * hn::LoadU(d, row + j));
    });
    sums[i] = total.get() + layer.bias[output(i)];
  }
}

// A row's length costs nothing while the row is on its way from memory, so no model need keep it.
template <class Cell>
void cosines_of(const Cell* table, Index width, const float* direction, Wanted wanted,
                float* cosines) {
  const auto row_at = [=](Index i) {
    return table + (wanted.outputs == nullptr ? i : wanted.outputs[i]) * width;
  };
  for (Index i = 0; i < wanted.count; ++i) {
    prefetch_cells(row_at(std::min(i + kStreams, wanted.count - 1)), width);
    const Cell* row = row_at(i);
    cosines[i] = dot(direction, row, width) * Vectors().factor_for(dot(row, row, width));
  }
}

void cosines(const Layer& table, const float* direction, Wanted wanted, float* cosines) {
  table.is_bf16 ? cosines_of(table.cells<Bf16>(), table.outputs, direction, wanted, cosines)
                : cosines_of(table.cells<float>(), table.outputs, direction, wanted, cosines);
}
