#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "model/weights.hpp"
#include "sparse/batches.hpp"

// The network in plain float64, with dense gradients. It shares nothing with the kernels but the
// random draws of dropout, so that it can judge them.

namespace sparsetrain::reference {

/// Its operators work element by element.
using Matrix = Eigen::Array<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline constexpr double kLeak = 0.2;
inline constexpr double kNormEpsilon = 1e-3;

Matrix times(const Matrix& left, const Matrix& right);
Matrix transposed(const Matrix& matrix);
Matrix column_sums(const Matrix& matrix);
Matrix repeated(const Matrix& row, Index rows);
Matrix mapped(Matrix matrix, const std::function<double(double)>& function);
Matrix rounded(Precision precision, const Matrix& matrix, double scale = 1);
Matrix matrix_of(std::span<const float> values, Index columns);

/// Gives each element the mean of its row under Norm::kLayer, and otherwise of its column.
Matrix means(Norm norm, const Matrix& matrix);

/// A batch's features, as the first layer takes them.
struct Inputs {
  struct Nonzero {
    Index row;
    Index column;
    double value;
  };

  Matrix times(const Matrix& weights) const;
  Matrix transposed_times(const Matrix& deltas) const;

  Index rows = 0;
  Index columns = 0;
  std::vector<Nonzero> nonzeros{};
};

/// A matrix for each of Network::tensors(), none of them transposed.
struct Tensors {
  Index position(int layer, Role role) const;
  Matrix& at(int layer, Role role) { return values[position(layer, role)]; }
  const Matrix& at(int layer, Role role) const { return values[position(layer, role)]; }

  std::vector<Tensor> shapes;
  std::vector<Matrix> values;
};

Matrix untransposed(const Tensor& tensor, std::span<const float> values);
Tensors read_tensors(const Network& network, const WeightSource& source);

struct Conditions {
  bool training = true;  ///< If not, nothing is dropped, and moving statistics normalise.
  std::uint64_t seed = 0;
  std::int32_t batches_done = 0;
  double smoothing = 0;
  double negative_rate = 1;

  // What the operands of later layers' products are rounded to: deltas once they are scaled.
  Precision weights_and_outputs = Precision::kFp32;
  Precision deltas = Precision::kFp32;
  double loss_scale = 1;
};

struct LayerTrace {
  Matrix sums;

  // Under a norm, one for each sum.
  Matrix means;
  Matrix variances;
  Matrix normalized;

  Matrix arguments;  ///< of the activation
  Matrix factors;    ///< dropout's: 0 for a dropped unit, 1 / (1 - rate) for a kept one
  Matrix outputs;    ///< the last layer's are logits
  Matrix slopes;     ///< of the outputs by the arguments

  // The loss's gradient by the outputs, the arguments and the sums.
  Matrix output_deltas;
  Matrix argument_deltas;
  Matrix deltas;
};

/// One batch on its way forward and backward. A caller may change a layer's outputs and slopes
/// before the next call. The network and its parameters must outlive it.
struct Trace {
  Trace(const Network& of, const Tensors& with, const Examples& examples,
        std::span<const std::int32_t> rows, const Conditions& under);

  void forward(int index);
  void score();
  void backward();

  // The halves of those that involve no weight matrix.
  void activate(int index);    ///< from a layer's sums, less its bias, to its outputs
  void deactivate(int index);  ///< from a hidden layer's output deltas to its deltas

  const Network& network;
  const Tensors& parameters;
  Conditions conditions;
  Inputs inputs;
  Matrix targets;
  Matrix smoothed_targets;
  Matrix shares;  ///< of each output's loss in the batch's
  std::vector<LayerTrace> layers;
  double loss = 0;
  Tensors gradients;  ///< empty for what is not trained
};

Trace run_batch(const Network& network, const Tensors& parameters, const Examples& examples,
                std::span<const std::int32_t> rows, const Conditions& conditions = {});

}  // namespace sparsetrain::reference
