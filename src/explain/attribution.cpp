#include "explain/attribution.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace sparsetrain {
namespace {

void add_scaled(reference::Matrix& sums, Index row, double factor, std::span<const float> weights) {
  for (Index unit = 0; unit < sums.cols(); ++unit) sums(row, unit) += factor * weights[unit];
}

/// The inputs whose values are largest in size, in that order.
std::vector<Index> largest(const std::vector<double>& values, Index top) {
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index input) {
    return std::pair(std::isnan(values[input]) ? 0 : -std::abs(values[input]), input);
  });
  if (top > 0 && top < std::ssize(order)) order.resize(top);
  return order;
}

}  // namespace

template <class Visit>
void Attributor::for_each_nonzero(Index row, const Visit& visit) const {
  const SparseMatrix& features = *examples_.features;
  const double scale = examples_.row_scales.empty() ? 1 : examples_.row_scales[row];
  for (Index k = features.offsets[row]; k < features.offsets[row + 1]; ++k)
    visit(features.indices[k], scale * features.values[k]);
}

Attributor::Attributor(const Excerpt& excerpt, const SampleModel& model, const InputNames& names,
                       std::vector<Entry> outputs)
    : examples_(excerpt.batch().examples),
      model_(model),
      names_(names),
      outputs_(std::move(outputs)),
      means_(excerpt.network().features),
      base_(Matrix::Zero(1, model.width())) {
  const Index rows = std::ssize(outputs_);
  for (Index row = 0; rows >= kFewestToAverage && row < rows; ++row) {
    for_each_nonzero(row, [&](Index feature, double value) {
      means_[feature] += value / static_cast<double>(rows);
    });
  }
  for (Index feature = 0; feature < std::ssize(means_); ++feature)
    add_scaled(base_, 0, means_[feature], model_.weights_of(feature));
}

Attributor::Matrix Attributor::sums_of(Range rows) const {
  Matrix sums = Matrix::Zero(rows.size(), model_.width());
  for (Index i = 0; i < rows.size(); ++i) {
    for_each_nonzero(rows.begin + i, [&](Index feature, double value) {
      add_scaled(sums, i, value, model_.weights_of(feature));
    });
  }
  return sums;
}

Attributor::Matrix Attributor::mean_slopes(Range rows, Index steps) const {
  const Matrix start = reference::repeated(base_, rows.size());
  const Matrix way = sums_of(rows) - start;
  Matrix total = Matrix::Zero(rows.size(), model_.width());
  for (Index step = 0; step < steps; ++step) {
    const double along = (static_cast<double>(step) + 0.5) / static_cast<double>(steps);
    total += model_.trace(start + along * way, std::span(outputs_).subspan(rows.begin, rows.size()))
                 .slopes;
  }
  return total / static_cast<double>(steps);
}

double Attributor::dot(Index feature, const Matrix& slopes, Index row) const {
  const std::span<const float> weights = model_.weights_of(feature);
  return std::transform_reduce(weights.begin(), weights.end(), &slopes(row, 0), 0.0);
}

// A rare input's absence has next to no part in its mean square, so only common ones count in every
// row.
std::vector<Attribution> Attributor::importance(Index top) const {
  constexpr Index kSteps = 6;
  constexpr Index kBlockRows = 64;
  const Index rows = std::ssize(outputs_);
  std::vector<Index> nonzeros(names_.count());
  for (const std::int32_t feature : examples_.features->indices)
    ++nonzeros[names_.input_of(feature)];
  std::map<Index, Index> common;  // from each input to its row of `bases`
  for (Index input = 0; input < names_.count(); ++input) {
    if (20 * nonzeros[input] >= rows) common.emplace(input, std::ssize(common));
  }
  Matrix bases = Matrix::Zero(std::ssize(common), model_.width());
  for (Index feature = 0; feature < std::ssize(means_); ++feature) {
    if (const auto found = common.find(names_.input_of(feature)); found != common.end())
      add_scaled(bases, found->second, means_[feature], model_.weights_of(feature));
  }
  bases = reference::transposed(bases);

  std::vector<double> squares(names_.count());
  std::vector<double> parts(names_.count());
  for (Index block = 0; block < divide_up(rows, kBlockRows); ++block) {
    const Range some = piece(rows, kBlockRows, block);
    const Matrix slopes = mean_slopes(some, kSteps);
    const Matrix base_parts = reference::times(slopes, bases);
    for (Index i = 0; i < some.size(); ++i) {
      for (const auto& [input, place] : common) parts[input] = -base_parts(i, place);
      for_each_nonzero(some.begin + i, [&](Index feature, double value) {
        const Index input = names_.input_of(feature);
        parts[input] +=
            (common.contains(input) ? value : value - means_[feature]) * dot(feature, slopes, i);
      });
      const auto settle = [&](Index input) {
        squares[input] += std::pow(std::exchange(parts[input], 0), 2);
      };
      for (const auto& [input, place] : common) settle(input);
      for (const std::int32_t feature : examples_.features->columns_of(some.begin + i))
        settle(names_.input_of(feature));
    }
  }
  std::vector<Attribution> found;
  for (const Index input : largest(squares, top))
    found.push_back({names_.name(input), std::sqrt(squares[input] / static_cast<double>(rows))});
  return found;
}

RowExplanation Attributor::explain(Index row, Index top) const {
  constexpr Index kSteps = 512;
  const Matrix slopes = mean_slopes({row, row + 1}, kSteps);
  std::vector<double> parts(names_.count());
  for (Index feature = 0; feature < std::ssize(means_); ++feature)
    parts[names_.input_of(feature)] -= means_[feature] * dot(feature, slopes, 0);
  for_each_nonzero(row, [&](Index feature, double value) {
    parts[names_.input_of(feature)] += value * dot(feature, slopes, 0);
  });
  const auto score_at = [&](const Matrix& sums) {
    return model_.trace(sums, {&outputs_[row], 1}).scores(0);
  };
  RowExplanation found{.base = score_at(base_), .score = score_at(sums_of({row, row + 1}))};
  for (const Index input : largest(parts, top))
    found.contributions.push_back(
        {names_.name(input), parts[input], names_.value(input, *examples_.features, row)});
  return found;
}

}  // namespace sparsetrain
