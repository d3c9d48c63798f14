#include "reference/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/math/scalar.hpp"
#include "reference/formats.hpp"

namespace sparsetrain::reference {
namespace {

/// A function's value and its derivative.
struct Point {
  double value;
  double slope;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

Point activation_at(Activation activation, double x) {
  switch (activation) {
    case Activation::kRelu:
      return x > 0 ? Point{x, 1} : Point{0, 0};
    case Activation::kLeakyRelu:
      // At 0 Keras's slope depends on its back end. This is JAX's.
      return x >= 0 ? Point{x, 1} : Point{kLeak * x, kLeak};
    case Activation::kTanh:
      return {std::tanh(x), std::pow(std::cosh(x), -2)};
    case Activation::kSigmoid:
      return {logistic(x), logistic(x) * logistic(-x)};
    case Activation::kSilu:
      return {x * logistic(x), logistic(x) * (1 + x * logistic(-x))};
    case Activation::kGelu:
      break;
  }
  const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
  return {x * below, below + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi)};
}

/// For any loss but a softmax.
Point loss_at(const Network& network, double output, double target) {
  const double error = output - target;
  const double sign = error > 0 ? 1 : error < 0 ? -1 : 0;
  const double delta = network.huber_delta / network.encoding.target_units.common_unit();
  switch (network.loss) {
    case Loss::kMse:
      return {error * error, 2 * error};
    case Loss::kMae:
      return {std::abs(error), sign};
    case Loss::kHuber:
      if (std::abs(error) <= delta) return {error * error / 2, error};
      return {delta * std::abs(error) - delta * delta / 2, delta * sign};
    default:
      const auto softplus = [](double x) { return x > 40 ? x : std::log1p(std::exp(x)); };
      return {target * softplus(-output) + (1 - target) * softplus(output),
              logistic(output) - target};
  }
}

double dropout_factor(const Conditions& conditions, int layer, float rate, Index row, Index unit) {
  if (!conditions.training) return 1;
  const std::uint64_t key = dropout_key(conditions.seed, conditions.batches_done, layer);
  const float draw = scalar::uniform(subkey(key, row), static_cast<std::uint32_t>(unit));
  return draw < rate ? 0 : 1 / (1.0 - rate);
}

}  // namespace

Matrix times(const Matrix& left, const Matrix& right) {
  Matrix product(left.rows(), right.cols());
  product.matrix().noalias() = left.matrix() * right.matrix();
  return product;
}

Matrix transposed(const Matrix& matrix) { return matrix.transpose(); }
Matrix column_sums(const Matrix& matrix) { return times(Matrix::Ones(1, matrix.rows()), matrix); }
Matrix repeated(const Matrix& row, Index rows) { return row.replicate(rows, 1); }

Matrix mapped(Matrix matrix, const std::function<double(double)>& function) {
  for (double& x : std::span(matrix.data(), matrix.size())) x = function(x);
  return matrix;
}

Matrix rounded(Precision precision, const Matrix& matrix, double scale) {
  if (precision == Precision::kFp32) return matrix;
  return mapped(matrix, [&](double x) { return round_to(precision, x * scale) / scale; });
}

Matrix matrix_of(std::span<const float> values, Index columns) {
  Matrix matrix(std::ssize(values) / columns, columns);
  std::copy(values.begin(), values.end(), matrix.data());
  return matrix;
}

Matrix means(Norm norm, const Matrix& matrix) {
  if (norm == Norm::kLayer) return transposed(means(Norm::kBatch, transposed(matrix)));
  return repeated(column_sums(matrix) / static_cast<double>(matrix.rows()), matrix.rows());
}

Matrix Inputs::times(const Matrix& weights) const {
  Matrix product = Matrix::Zero(rows, weights.cols());
  for (const auto& [row, column, value] : nonzeros) product.row(row) += value * weights.row(column);
  return product;
}

Matrix Inputs::transposed_times(const Matrix& deltas) const {
  Matrix product = Matrix::Zero(columns, deltas.cols());
  for (const auto& [row, column, value] : nonzeros) product.row(column) += value * deltas.row(row);
  return product;
}

Index Tensors::position(int layer, Role role) const {
  const auto is_it = [&](const Tensor& shape) {
    return shape.layer == layer && shape.role == role;
  };
  return std::find_if(shapes.begin(), shapes.end(), is_it) - shapes.begin();
}

Matrix untransposed(const Tensor& tensor, std::span<const float> values) {
  Matrix stored = matrix_of(values, tensor.width);
  if (tensor.transposed) return transposed(stored);
  return stored;
}

Tensors read_tensors(const Network& network, const WeightSource& source) {
  Tensors tensors{network.tensors()};
  for (const Tensor& tensor : tensors.shapes) {
    std::vector<float> values(tensor.size());
    source.read(tensor, 0, values);
    tensors.values.push_back(untransposed(tensor, values));
  }
  return tensors;
}

Trace::Trace(const Network& of, const Tensors& with, const Examples& examples,
             std::span<const std::int32_t> rows, const Conditions& under)
    : network(of),
      parameters(with),
      conditions(under),
      inputs{std::ssize(rows), network.features},
      targets(Matrix::Zero(inputs.rows, with.at(of.layers() - 1, Role::kBias).cols())),
      shares(targets),
      layers(network.layers()),
      gradients{parameters.shapes, std::vector<Matrix>(parameters.shapes.size())} {
  const Index averaged =
      inputs.rows *
      (network.task == Task::kRegression && !network.stated_only ? targets.cols() : 1);
  for (Index i = 0; i < inputs.rows; ++i) {
    const double scale = examples.row_scales.empty() ? 1 : examples.row_scales[rows[i]];
    visit_row(*examples.features, rows, i, [&](Index column, double value) {
      const double kept = dropout_factor(conditions, kInputLayer, network.input_dropout, i, column);
      inputs.nonzeros.push_back({i, column, value * scale * kept});
    });
    visit_row(*examples.targets, rows, i,
              [&](Index column, double value) { targets(i, column) = value; });
    const double weight = examples.weights.empty() ? 1 : examples.weights[rows[i]];
    shares.row(i).fill(weight / static_cast<double>(averaged));
  }
  if (network.stated_only) shares = (targets == 0).select(0, shares);
  const auto choices = static_cast<double>(network.loss == Loss::kSigmoid ? 2 : targets.cols());
  smoothed_targets = mapped(targets, [&](double target) {
    return target * (1 - conditions.smoothing) + conditions.smoothing / choices;
  });
}

void Trace::forward(int index) {
  const Precision precision = conditions.weights_and_outputs;
  LayerTrace& layer = layers[index];
  const Matrix& weights = parameters.at(index, Role::kWeight);
  layer.sums = index == 0 ? inputs.times(weights)
                          : times(rounded(precision, layers[index - 1].outputs),
                                  rounded(precision, weights));
  activate(index);
}

void Trace::activate(int index) {
  LayerTrace& layer = layers[index];
  const auto for_each_row = [&](Role role) {
    return repeated(parameters.at(index, role), inputs.rows);
  };
  layer.sums += for_each_row(Role::kBias);
  layer.outputs = layer.arguments = layer.sums;
  if (index + 1 == network.layers()) return;

  if (network.norm != Norm::kNone) {
    const bool moving = network.norm == Norm::kBatch && !conditions.training;
    layer.means = moving ? for_each_row(Role::kMovingMean) : means(network.norm, layer.sums);
    const Matrix centred = layer.sums - layer.means;
    layer.variances =
        moving ? for_each_row(Role::kMovingVariance) : means(network.norm, centred * centred);
    layer.normalized = centred / (layer.variances + kNormEpsilon).sqrt();
    layer.arguments = for_each_row(Role::kGamma) * layer.normalized + for_each_row(Role::kBeta);
  }
  layer.factors = layer.slopes = layer.sums;
  for (Index row = 0; row < inputs.rows; ++row) {
    for (Index unit = 0; unit < layer.sums.cols(); ++unit) {
      const double kept =
          dropout_factor(conditions, index, network.dropout_after(index), row, unit);
      const Point point = activation_at(network.activation, layer.arguments(row, unit));
      layer.factors(row, unit) = kept;
      layer.outputs(row, unit) = kept * point.value;
      layer.slopes(row, unit) = kept * point.slope;
    }
  }
}

void Trace::score() {
  const bool softmax = network.loss == Loss::kSoftmax || network.loss == Loss::kMultinomial;
  const double offset = -std::log(conditions.negative_rate);
  LayerTrace& last = layers.back();
  last.deltas = last.outputs;
  loss = 0;
  for (Index row = 0; row < inputs.rows; ++row) {
    const std::span logits(&last.outputs(row, 0), targets.cols());
    const double largest = *std::max_element(logits.begin(), logits.end());
    double total = 0;
    double mass = 0;
    for (Index k = 0; softmax && k < targets.cols(); ++k) {
      total += std::exp(logits[k] - largest);
      mass += smoothed_targets(row, k);
    }
    for (Index k = 0; k < targets.cols(); ++k) {
      const double target = smoothed_targets(row, k);
      const double surprise = softmax ? largest - logits[k] + std::log(total) : 0;
      const Point point = softmax ? Point{target * surprise, mass * std::exp(-surprise) - target}
                                  : loss_at(network, logits[k] + offset, target);
      loss += shares(row, k) * point.value;
      last.deltas(row, k) = shares(row, k) * point.slope;
    }
  }
}

void Trace::deactivate(int index) {
  LayerTrace& layer = layers[index];
  layer.deltas = layer.argument_deltas = layer.slopes * layer.output_deltas;
  if (network.norm == Norm::kNone) return;
  const Matrix direct =
      layer.argument_deltas * repeated(parameters.at(index, Role::kGamma), inputs.rows);
  layer.deltas = direct;
  if (network.norm == Norm::kLayer || conditions.training) {
    const Matrix by_variance = layer.normalized * means(network.norm, direct * layer.normalized);
    layer.deltas = direct - means(network.norm, direct) - by_variance;
  }
  layer.deltas /= (layer.variances + kNormEpsilon).sqrt();
}

void Trace::backward() {
  const Precision precision = conditions.weights_and_outputs;
  for (int index = network.layers() - 1; index > 0; --index) {
    LayerTrace& below = layers[index - 1];
    const Matrix deltas = rounded(conditions.deltas, layers[index].deltas, conditions.loss_scale);
    const Matrix weights = rounded(precision, parameters.at(index, Role::kWeight));
    gradients.at(index, Role::kWeight) =
        times(transposed(rounded(precision, below.outputs)), deltas);
    gradients.at(index, Role::kBias) = column_sums(layers[index].deltas);
    below.output_deltas = times(deltas, transposed(weights));
    deactivate(index - 1);
    if (network.norm == Norm::kNone) continue;

    gradients.at(index - 1, Role::kGamma) = column_sums(below.argument_deltas * below.normalized);
    gradients.at(index - 1, Role::kBeta) = column_sums(below.argument_deltas);
  }
  gradients.at(0, Role::kWeight) = inputs.transposed_times(layers[0].deltas);
  gradients.at(0, Role::kBias) = column_sums(layers[0].deltas);
}

Trace run_batch(const Network& network, const Tensors& parameters, const Examples& examples,
                std::span<const std::int32_t> rows, const Conditions& conditions) {
  Trace trace(network, parameters, examples, rows, conditions);
  for (int index = 0; index < network.layers(); ++index) trace.forward(index);
  trace.score();
  if (conditions.training) trace.backward();
  return trace;
}

}  // namespace sparsetrain::reference
