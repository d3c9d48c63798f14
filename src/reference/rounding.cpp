// Every value is given a bound on its error. Going forward, each layer is judged on the device's
// own outputs of the one before, so that no error is carried. Going backward, the bounds of the
// deltas are carried beside them.
//
// A sum of n terms rounds n times, each time by at most u times the sum of the terms' magnitudes.
// Those errors are taken to be independent, so by Hoeffding's inequality they pass 6 sqrt(n) of
// that with a chance of 3e-8. The worst case, n, would explain almost anything after three layers.
// For the same reason the errors of a product's operands add as squares. Rows may be copies of each
// other, so over rows errors add in full.
//
// At a lower precision the reference rounds weights and outputs as the device must, so they add no
// error. The device's deltas are not known exactly, so their rounding is bounded instead.

#include "reference/rounding.hpp"

#include <algorithm>
#include <cmath>

#include "reference/formats.hpp"
#include "reference/reference.hpp"

namespace sparsetrain::reference {
namespace {

constexpr double kUnit = 0x1p-24;
constexpr double kFunctionError = 16 * kUnit;  // exp, erf and tanh, with the arithmetic around them
constexpr double kFlushed = 1e-30;             // Denormals may be taken as zero.

// No activation's first or second derivative is larger than GELU's can be.
constexpr double kSteepest = 1.13;
constexpr double kMostCurved = 0.8;

double sum_error(Index terms) { return 6 * kUnit * std::sqrt(static_cast<double>(terms + 1)); }

// Each kind of expression costs compile time, so these few take whole matrices.
Matrix sizes(const Matrix& x) { return x.abs(); }
Matrix roots(const Matrix& x) { return x.sqrt(); }
Matrix scaled(double factor, const Matrix& x) { return factor * x; }

/// A matrix with the bounds of its errors.
struct Bounded {
  Matrix values;
  Matrix bounds;

  /// The most that the device's values can be.
  Matrix most() const { return sizes(values) + bounds; }
};

Bounded exact(const Matrix& values) { return {values, Matrix::Zero(values.rows(), values.cols())}; }

Bounded product_of(const Bounded& a, const Bounded& b) {
  const Matrix values = a.values * b.values;
  return {values, a.bounds * b.most() + sizes(a.values) * b.bounds + scaled(kUnit, sizes(values))};
}

Bounded difference_of(const Bounded& a, const Bounded& b) {
  return {a.values - b.values, a.bounds + b.bounds + scaled(kUnit, a.most() + b.most())};
}

/// The bounds of a sum's terms, each with its share of the sum's own rounding.
Matrix term_bounds(const Bounded& terms, Index count) {
  return terms.bounds + scaled(sum_error(count), terms.most());
}

Discrepancy discrepancy(int layer, const char* name, const Matrix& actual, const Matrix& expected,
                        const Matrix& bounds) {
  Discrepancy found{layer, name, 0, kFlushed};
  for (Index i = 0; i < expected.size(); ++i) {
    const double difference = std::abs(actual(i) - expected(i));
    if (difference > found.error || std::isnan(difference)) found.error = difference;
    found.bound = std::max(found.bound, bounds(i));
  }
  return found;
}

class Comparison {
 public:
  Comparison(const Probe& probe, const Network& network, const WeightSource& weights,
             const Batches& batch, std::uint64_t seed, const ObjectiveOptions& objective,
             Precision precision)
      : probe_(probe),
        network_(network),
        precision_(precision),
        parameters_(read_tensors(network, weights)),
        trace_(network, parameters_, batch.examples, batch.order,
               {.seed = seed,
                .smoothing = objective.label_smoothing,
                .negative_rate = objective.negative_rate,
                .weights_and_outputs = precision}),
        input_sizes_(trace_.inputs),
        kept_(network.layers()) {
    for (Inputs::Nonzero& nonzero : input_sizes_.nonzeros) nonzero.value = std::abs(nonzero.value);
  }

  DeviceParity verdict() {
    for (int index = 0; index < network_.layers(); ++index) compare_outputs(index);
    trace_.score();
    trace_.backward();
    Bounded deltas{trace_.layers.back().deltas, loss_bounds()};
    for (int index = network_.layers() - 1; index >= 0; --index) {
      if (index + 1 < network_.layers()) deltas = deltas_below(index, deltas);
      compare_gradient(index, Role::kWeight, "weight gradient", weight_bounds(index, deltas));
      compare_gradient(index, Role::kBias, "bias gradient", column_bounds(deltas));
    }
    return found_;
  }

 private:
  /// What the backward pass takes from the forward one.
  struct Kept {
    Bounded normalized;
    Bounded inverses;  ///< of the deviations
    Bounded slopes;
  };

  Index rows() const { return trace_.inputs.rows; }

  Bounded for_each_row(int index, Role role) const {
    return exact(repeated(parameters_.at(index, role), rows()));
  }

  Matrix column_bounds(const Bounded& terms) const {
    return column_sums(term_bounds(terms, rows()));
  }

  Bounded mean_of(const Bounded& terms) const {
    const Index count = network_.norm == Norm::kLayer ? terms.values.cols() : rows();
    return {means(network_.norm, terms.values), means(network_.norm, term_bounds(terms, count))};
  }

  /// The most that rounding moves each delta. The loss scale lifts them away from the subnormals.
  Matrix roundings_of(const Bounded& deltas) const {
    const double scale = probe_.loss_scale;
    return mapped(deltas.most(),
                  [&](double x) { return half_spacing(precision_, x * scale) / scale; });
  }

  Matrix sum_bounds(int index) const {
    const Matrix& weights = parameters_.at(index, Role::kWeight);
    const Matrix of_bias = scaled(kUnit, sizes(trace_.layers[index].sums));
    if (index > 0) {
      const Matrix terms = times(sizes(rounded(precision_, trace_.layers[index - 1].outputs)),
                                 sizes(rounded(precision_, weights)));
      return scaled(sum_error(weights.rows()), terms) + of_bias;
    }
    std::vector<Index> terms(rows(), kInputRoundings);
    for (const Inputs::Nonzero& nonzero : input_sizes_.nonzeros) ++terms[nonzero.row];
    Inputs errors = input_sizes_;
    for (Inputs::Nonzero& nonzero : errors.nonzeros) nonzero.value *= sum_error(terms[nonzero.row]);
    return errors.times(sizes(weights)) + of_bias;
  }

  /// Returns the bounds of the activation's arguments.
  Matrix normalize(int index, const Bounded& sums) {
    const Bounded centred = difference_of(sums, mean_of(sums));
    const Index count = network_.norm == Norm::kLayer ? sums.values.cols() : rows();
    const Matrix deviations = roots(trace_.layers[index].variances + kNormEpsilon);
    // A deviation is a length, so it moves by no more than the length of the errors.
    const Matrix moved = roots(means(network_.norm, centred.bounds * centred.bounds)) +
                         scaled(sum_error(count) + kFunctionError, deviations);
    const Matrix least =
        mapped(deviations - moved, [](double x) { return std::max(x, std::sqrt(kNormEpsilon)); });
    Kept& kept = kept_[index];
    kept.inverses = {deviations.inverse(), moved / (deviations * least)};
    kept.normalized = product_of(centred, kept.inverses);
    return product_of(kept.normalized, for_each_row(index, Role::kGamma)).bounds +
           scaled(kUnit, sizes(trace_.layers[index].arguments));
  }

  /// Returns the bounds of the outputs. A ReLU within rounding of zero may fall on either side,
  /// which changes its delta wholly, so there the reference takes the device's side.
  Matrix activate(int index, Matrix bounds, const Matrix& actual) {
    const bool relu = network_.activation == Activation::kRelu;
    const bool kinked = relu || network_.activation == Activation::kLeakyRelu;
    LayerTrace& layer = trace_.layers[index];
    Matrix slope_bounds = bounds;
    for (Index i = 0; i < bounds.size(); ++i) {
      const double factor = layer.factors(i);
      const double size = std::abs(layer.arguments(i));
      const double bound = bounds(i);
      bounds(i) = factor * (kSteepest * bound + kFunctionError * size) +
                  kFunctionError * std::abs(layer.outputs(i));
      slope_bounds(i) = factor * (kMostCurved * bound + kFunctionError * (2 + size));
      if (!kinked) continue;
      const double slope = factor * (relu ? (actual(i) > 0 ? 1 : 0) : (actual(i) < 0 ? kLeak : 1));
      if (size <= bound && slope != layer.slopes(i)) {
        layer.slopes(i) = slope;
        ++found_.relu_flips;
      }
      slope_bounds(i) = kFunctionError * layer.slopes(i);
    }
    kept_[index].slopes = {layer.slopes, slope_bounds};
    return bounds;
  }

  void compare_outputs(int index) {
    trace_.forward(index);
    LayerTrace& layer = trace_.layers[index];
    const Matrix actual = matrix_of(probe_.outputs[index], layer.sums.cols());
    Matrix bounds = sum_bounds(index);
    if (index + 1 < network_.layers()) {
      if (network_.norm != Norm::kNone) bounds = normalize(index, {layer.sums, bounds});
      bounds = activate(index, bounds, actual);
    }
    found_.tensors.push_back(discrepancy(index, "outputs", actual, layer.outputs, bounds));
    layer.outputs = actual;
  }

  /// A cross-entropy's delta is a probability less a target. The probability errs, relatively, by
  /// what its exponents and its total do.
  Matrix loss_bounds() const {
    const LayerTrace& last = trace_.layers.back();
    Matrix bounds = sizes(last.deltas);
    if (network_.task == Task::kRegression) return scaled(kFunctionError, bounds);
    const double offset = std::abs(std::log(trace_.conditions.negative_rate));
    const double of_total = network_.loss == Loss::kSigmoid ? 0 : 2 * sum_error(bounds.cols());
    for (Index row = 0; row < rows(); ++row) {
      double largest = 0;
      for (Index k = 0; k < bounds.cols(); ++k) {
        largest = std::max(largest, std::abs(last.outputs(row, k)));
      }
      const double relative = kFunctionError + of_total + 4 * kUnit * (largest + offset);
      for (Index k = 0; k < bounds.cols(); ++k) {
        const double target = trace_.shares(row, k) * trace_.smoothed_targets(row, k);
        bounds(row, k) =
            relative * std::abs(last.deltas(row, k) + target) + kFunctionError * std::abs(target);
      }
    }
    return bounds;
  }

  /// The bounds of a layer's deltas times its transposed weights. A rounding is uniform, so six of
  /// its deviations are sqrt(12) times its most. But deltas of one size all round the same way.
  Matrix backward_bounds(int index, const Bounded& deltas) const {
    const Matrix weights = transposed(rounded(precision_, parameters_.at(index, Role::kWeight)));
    const Matrix roundings = roundings_of(deltas);
    const Matrix squares = deltas.bounds * deltas.bounds + scaled(12, roundings * roundings);
    const Matrix signs = mapped(deltas.values, [](double x) { return std::copysign(1.0, x); });
    return roots(times(squares, weights * weights)) + sizes(times(roundings * signs, weights)) +
           scaled(sum_error(weights.rows()), times(deltas.most(), sizes(weights)));
  }

  /// The deltas of a hidden layer, from those of the next. On the way it judges the norm's
  /// gradients.
  Bounded deltas_below(int index, const Bounded& above) {
    const Kept& kept = kept_[index];
    Bounded deltas = product_of(
        {trace_.layers[index].output_deltas, backward_bounds(index + 1, above)}, kept.slopes);
    if (network_.norm == Norm::kNone) return deltas;
    compare_gradient(index, Role::kGamma, "gamma gradient",
                     column_bounds(product_of(deltas, kept.normalized)));
    compare_gradient(index, Role::kBeta, "beta gradient", column_bounds(deltas));
    const Bounded direct = product_of(deltas, for_each_row(index, Role::kGamma));
    const Bounded by_variance =
        product_of(kept.normalized, mean_of(product_of(direct, kept.normalized)));
    return product_of(difference_of(difference_of(direct, mean_of(direct)), by_variance),
                      kept.inverses);
  }

  Matrix weight_bounds(int index, const Bounded& deltas) const {
    const Matrix terms = term_bounds(deltas, rows() + kInputRoundings);
    if (index == 0) return input_sizes_.transposed_times(terms);
    const Matrix inputs = sizes(rounded(precision_, trace_.layers[index - 1].outputs));
    return times(transposed(inputs), terms + roundings_of(deltas));
  }

  void compare_gradient(int index, Role role, const char* name, const Matrix& bounds) {
    const Index position = parameters_.position(index, role);
    const Matrix actual = untransposed(parameters_.shapes[position], probe_.gradients[position]);
    const auto is_later = [&](const Discrepancy& other) { return other.layer > index; };
    found_.tensors.insert(
        std::find_if(found_.tensors.begin(), found_.tensors.end(), is_later),
        discrepancy(index, name, actual, trace_.gradients.values[position], bounds));
  }

  static constexpr Index kInputRoundings = 4;  // of a feature, by its row's scale and dropout

  const Probe& probe_;
  const Network& network_;
  Precision precision_;
  Tensors parameters_;
  Trace trace_;
  Inputs input_sizes_;
  std::vector<Kept> kept_;
  DeviceParity found_;
};

}  // namespace

DeviceParity compare(const Probe& probe, const Network& network, const WeightSource& weights,
                     const Batches& batch, std::uint64_t seed, const ObjectiveOptions& objective,
                     Precision precision) {
  return Comparison(probe, network, weights, batch, seed, objective, precision).verdict();
}

}  // namespace sparsetrain::reference
