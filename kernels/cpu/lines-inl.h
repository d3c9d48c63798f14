// A sparse line times a dense matrix, summed in registers. Part of kernels.cpp.

/// The rows that entries name are `stride` cells apart.
template <class Cell>
struct DenseRows {
  const Cell* data;
  Index stride;

  const Cell* row(const Entry& entry) const { return data + entry.index * stride; }
};

/// Calls `expect(entry, column, count)` for each entry, where it is about to read those columns.
template <int kVectors, class D, class Cell, class Expect>
HWY_INLINE void sum_vectors(D d, const Entry* begin, const Entry* end, DenseRows<Cell> rows,
                            Index column, float* sums, const Expect& expect) {
  constexpr Index kStep = hn::MaxLanes(D());
  hn::Vec<D> totals[kVectors];
#pragma GCC unroll 8
  for (auto& total : totals) total = hn::Zero(d);
  for (const Entry* entry = begin; entry != end; ++entry) {
    expect(entry, column, kVectors * kStep);
    const auto value = hn::Set(d, entry->value);
    const Cell* row = rows.row(*entry) + column;
    asm("" : "+r"(row));  // Or GCC keeps a pointer for each vector, and spills them.
#pragma GCC unroll 8
    for (Index v = 0; v < kVectors; ++v) {
      totals[v] = MulAdd(value, load(d, row + v * kStep), totals[v]);
    }
  }
#pragma GCC unroll 8
  for (Index v = 0; v < kVectors; ++v) hn::StoreU(totals[v], d, sums + column + v * kStep);
}

/// Sums columns `first` up to `count` of the rows that the entries name, each times its value.
template <int kVectors = 8, class Cell, class Expect>
HWY_INLINE void sum_line(const Entry* begin, const Entry* end, DenseRows<Cell> rows, Index count,
                         float* sums, const Expect& expect, Index first = 0) {
  constexpr Index kRun = kVectors * kLanes;
  // A last run that overlaps the one before it gives the same sums, and costs less than narrow
  // ones.
  for (; count >= kRun && count - first > kVectors / 2 * kLanes; first += kRun) {
    sum_vectors<kVectors>(Full(), begin, end, rows, std::min(first, count - kRun), sums, expect);
  }
  if (first >= count) return;
  if constexpr (kVectors > 1) {
    sum_line<kVectors / 2>(begin, end, rows, count, sums, expect, first);
  } else {
    for_each_vector(count, [&](auto d, Index i) SPARSETRAIN_LANES {
      sum_vectors<1>(d, begin, end, rows, i, sums, expect);
    });
  }
}
