#include "dataset/scaling.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "dataset/division.hpp"

namespace sparsetrain {
namespace {

/// A few small values may be chance, and scaling them up would make later ones huge.
constexpr Index kFewestToScaleUp = 10;

/// The sizes that are left alone.
struct Band {
  double least;
  double most;

  bool lacks(double size, Index count) const {
    return size > most || (size < least && count >= kFewestToScaleUp);
  }
};

int exponent_near(double size) {
  constexpr double kMost = Units::kLargestExponent;
  return static_cast<int>(std::clamp(std::round(std::log2(size)), -kMost, kMost));
}

double median_of(std::vector<float> sizes) {
  if (sizes.empty()) return 1;
  const auto middle = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

double size_of(const ColumnSums::Column& column) {
  return std::sqrt(column.squares / static_cast<double>(column.count));
}

}  // namespace

ColumnSums::ColumnSums(const RowSource& source, Index width, ProcessGroup* sharers)
    : rows(source.rows()), columns(width) {
  source.for_each_chunk(Need::kAll, [&](const Chunk& chunk) {
    const SparseMatrix& values = *chunk.features;
    const Index last = values.nonzeros() - 1;
    const auto lengths =
        row_totals(values, sharers, [](auto own) { return static_cast<std::int32_t>(own.size()); });
    for (const std::int32_t row : *chunk.order) {
      const auto length = static_cast<double>(lengths[row]);
      squared_lengths += length * length;
      const double scale = chunk.row_scales ? chunk.row_scales->values[row] : 1;
      for (Index k = values.offsets[row]; k < values.offsets[row + 1]; ++k) {
        __builtin_prefetch(&columns[values.indices[std::min(k + 32, last)]]);
        Column& column = columns[values.indices[k]];
        if (column.count++ == 0) seen.push_back(values.indices[k]);
        column.squares += std::pow(scale * values.values[k], 2);
        column.exponents +=
            Index{(std::bit_cast<std::uint32_t>(values.values[k]) >> 23) & 0xFF} - 127;
      }
    }
  });
  if (sharers != nullptr) {
    sharers->all_reduce<Column>(columns);
    seen.clear();
    for (std::int32_t column = 0; column < width; ++column) {
      if (columns[column].count > 0) seen.push_back(column);
    }
  } else {
    std::ranges::sort(seen);
  }
}

Units choose_feature_units(const ColumnSums& features, Units known, Index first_new) {
  std::vector<float> sizes;
  Index nonzeros = 0;
  for (const std::int32_t feature : features.seen) {
    sizes.push_back(static_cast<float>(size_of(features.columns[feature])));
    nonzeros += features.columns[feature].count;
  }
  const double typical = median_of(std::move(sizes));
  // Rows of length 1 have small values, and are well scaled.
  const int shift =
      first_new == 0 && Band{0x1p-7, 8}.lacks(typical, nonzeros) ? exponent_near(typical) : 0;
  const double unit = std::exp2(shift);
  const double usual = std::min(typical / unit, 1.0);

  std::vector<std::int32_t> far;
  for (const std::int32_t feature : features.seen) {
    const ColumnSums::Column& column = features.columns[feature];
    // The values of rare features, such as words, scatter widely for no reason of scale.
    const Band band =
        10 * column.count >= features.rows ? Band{usual / 16, 8} : Band{usual / 512, 64};
    if (feature >= first_new && band.lacks(size_of(column) / unit, column.count))
      far.push_back(feature);
  }
  // A model's description lists them.
  constexpr std::size_t kMostListed = 1 << 16;
  std::ranges::sort(
      far, {}, [&](Index feature) { return std::pair(-features.columns[feature].count, feature); });
  far.resize(std::min(far.size(), kMostListed));
  std::ranges::sort(far);
  for (const std::int32_t feature : far) {
    known.columns.push_back(feature);
    known.exponents.push_back(
        exponent_near(size_of(features.columns[feature]) * known.common_unit()));
  }
  known.common += shift;
  return known;
}

std::vector<Index> features_with_outliers(const ColumnSums& features, Index first_new) {
  std::vector<Index> found;
  for (const std::int32_t feature : features.seen) {
    const ColumnSums::Column& column = features.columns[feature];
    if (feature < first_new || size_of(column) <= 64) continue;
    const double geometric_mean =
        std::exp2(static_cast<double>(column.exponents) / static_cast<double>(column.count));
    if (size_of(column) > 1000 * geometric_mean) found.push_back(feature);
  }
  return found;
}

Units choose_target_units(const RowSource& source, Index outputs) {
  struct Moments {
    long double sum = 0;
    long double squares = 0;
    Index count = 0;
  };
  std::vector<Moments> all(outputs);
  source.for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
    const SparseMatrix& targets = *chunk.targets;
    for (Index k = 0; k < targets.nonzeros(); ++k) {
      const long double value = targets.values[k];
      Moments& moments = all[targets.indices[k]];
      moments = {moments.sum + value, moments.squares + value * value, moments.count + 1};
    }
  });
  const Index rows = source.rows();
  const auto is_dense = [&](const Moments& moments) {
    return 2 * moments.count >= rows || outputs == 1;
  };
  // A sparse target's spread tells how rare it is, so there the size of its values counts.
  const auto spread_of = [&](const Moments& moments) {
    const auto count = static_cast<long double>(is_dense(moments) ? rows : moments.count);
    const long double square = moments.squares / count;
    const long double variance = square - moments.sum * moments.sum / count / count;
    return static_cast<float>(
        std::sqrt(is_dense(moments) && variance > 1e-14L * square ? variance : square));
  };
  std::vector<float> spreads;
  for (const Moments& moments : all) {
    if (moments.count > 0) spreads.push_back(spread_of(moments));
  }
  const double typical = median_of(std::move(spreads));
  Units units{Band{0.25, 4}.lacks(typical, rows) ? exponent_near(typical) : 0};
  for (std::int32_t output = 0; output < outputs; ++output) {
    const Moments& moments = all[output];
    if (moments.count == 0 || !is_dense(moments) ||
        !Band{typical / 16, typical * 16}.lacks(spread_of(moments), rows))
      continue;
    units.columns.push_back(output);
    units.exponents.push_back(exponent_near(spread_of(moments)));
  }
  return units;
}

std::shared_ptr<const SparseMatrix> in_units(const std::shared_ptr<const SparseMatrix>& matrix,
                                             const Units& units) {
  if (units.are_ones()) return matrix;
  Array<float> values = matrix->values.copy();
  const float common = 1 / units.common_unit();
  for (Index k = 0; k < matrix->nonzeros(); ++k) {
    const int exponent = units.exponent_of(matrix->indices[k]);
    values[k] *= exponent == units.common ? common : std::ldexp(1.0F, -exponent);
  }
  return with_values(matrix, std::move(values));
}

bool has_heavy_tail(const RowSource& source) {
  double largest = 0;
  double squares = 0;
  double logs = 0;
  double count = 0;
  source.for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
    for (const double value : chunk.targets->values) {
      largest = std::max(largest, value);
      squares += std::max(value * value, 1.0);
      if (value > 1) logs += std::log(value);
      ++count;
    }
  });
  return largest > 10 && std::sqrt(squares / count) > 1.5 * std::exp(logs / count);
}

}  // namespace sparsetrain
