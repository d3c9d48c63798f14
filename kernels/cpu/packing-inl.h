// Copies the right operand of a product into the order in which its tiles read it. Part of
// kernels.cpp.

/// Element (i, j) is at data[i * row_step + j * column_step]. One of the steps is 1.
struct Operand {
  const float* data;
  Index row_step;
  Index column_step;

  Operand from(Index i, Index j) const {
    return {data + i * row_step + j * column_step, row_step, column_step};
  }
};

// A tile's sums stay in registers: 12 of 16, or 24 of 32, with the rest for the operands.
inline constexpr Index kTileRows = 6;
inline constexpr Index kTileVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr Index kTileColumns = kTileVectors * kLanes;
static_assert(kBlockRows % kTileRows == 0 && kBlockColumns % kTileColumns == 0);

/// Packs `columns` contiguous columns of b into panels [depth, kTileColumns], zero-filled.
void pack_rows(Operand b, Index depth, Index columns, float* panels) {
  constexpr Index kRowsAhead = 4;
  const Index whole = columns / kTileColumns * kTileColumns;
  for (Index k = 0; k < depth; ++k) {
    const float* row = b.data + k * b.row_step;
    if (k + kRowsAhead < depth) prefetch_cells(row + kRowsAhead * b.row_step, columns);
    float* packed = panels + k * kTileColumns;
    for (Index j = 0; j < whole; j += kTileColumns) {
      for (Index i = 0; i < kTileColumns; i += kLanes) {
        hn::Store(hn::LoadU(Full(), row + j + i), Full(), packed + j * depth + i);
      }
    }
    if (whole == columns) continue;
    packed += whole * depth;
    for (Index i = 0; i < kTileColumns; i += kLanes)
      hn::Store(hn::Zero(Full()), Full(), packed + i);
    copy_floats(row + whole, columns - whole, packed);
  }
}

#if HWY_TARGET != HWY_SCALAR
/// Four floats from every fourth row, one row to each 128 bits of the vector.
template <class D>
HWY_INLINE hn::Vec<D> load_quads(D d, const float* floats, Index step) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, floats);
  } else {
    const hn::Half<D> half;
    const float* upper = floats + static_cast<Index>(hn::MaxLanes(half)) * step;
    return hn::Combine(d, load_quads(half, upper, step), load_quads(half, floats, step));
  }
}

/// Turns kLanes rows of four floats into four packed rows. Shuffles within 128 bits are the cheap
/// ones, so the loads do the rest of the crossing.
HWY_INLINE void transpose_quads(const float* floats, Index step, float* packed) {
  const Full d;
  const Vector row0 = load_quads(d, floats, step);
  const Vector row1 = load_quads(d, floats + step, step);
  const Vector row2 = load_quads(d, floats + 2 * step, step);
  const Vector row3 = load_quads(d, floats + 3 * step, step);
  const Vector low02 = hn::InterleaveLower(d, row0, row2);
  const Vector low13 = hn::InterleaveLower(d, row1, row3);
  const Vector high02 = hn::InterleaveUpper(d, row0, row2);
  const Vector high13 = hn::InterleaveUpper(d, row1, row3);
  hn::Store(hn::InterleaveLower(d, low02, low13), d, packed);
  hn::Store(hn::InterleaveUpper(d, low02, low13), d, packed + kTileColumns);
  hn::Store(hn::InterleaveLower(d, high02, high13), d, packed + 2 * kTileColumns);
  hn::Store(hn::InterleaveUpper(d, high02, high13), d, packed + 3 * kTileColumns);
}
#endif

/// The same panels as pack_rows(), from a b whose columns are contiguous.
void pack_columns(Operand b, Index depth, Index columns, float* panels) {
  for (Index j = 0; j < columns; j += kLanes) {
    const float* source = b.data + j * b.column_step;
    float* packed = panels + j / kTileColumns * kTileColumns * depth + j % kTileColumns;
    const Index lanes = std::min(kLanes, columns - j);
    Index k = 0;
#if HWY_TARGET != HWY_SCALAR
    for (; lanes == kLanes && k + 4 <= depth; k += 4) {
      transpose_quads(source + k, b.column_step, packed + k * kTileColumns);
    }
#endif
    for (; k < depth; ++k) {
      for (Index lane = 0; lane < kLanes; ++lane) {
        packed[k * kTileColumns + lane] = lane < lanes ? source[lane * b.column_step + k] : 0;
      }
    }
  }
}
