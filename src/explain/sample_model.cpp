#include "explain/sample_model.hpp"

#include <numeric>

#include "hardware/hardware.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

std::vector<float> read_whole(const WeightSource& source, const Tensor& tensor) {
  std::vector<float> values(tensor.size());
  source.read(tensor, 0, values);
  return values;
}

}  // namespace

SampleModel::SampleModel(const Excerpt& excerpt)
    : excerpt_(excerpt), network_(excerpt.network()), hidden_layers_(network_) {
  hidden_layers_.features = hidden_layers_.label_columns = 1;
  hidden_layers_.task = Task::kRegression;
  parameters_.shapes = hidden_layers_.tensors();
  const int last = network_.layers() - 1;
  for (const Tensor& tensor : network_.tensors()) {
    std::vector<float> values = read_whole(excerpt, tensor);
    const bool is_hidden = !tensor.is_table() && tensor.layer < last && !tensor.tied;
    parameters_.values.push_back(is_hidden ? reference::untransposed(tensor, values)
                                           : Matrix::Zero(1, 1));
    if (!is_hidden)
      (tensor.is_table()    ? table_
       : tensor.is_matrix() ? last_weights_
                            : last_bias_) = std::move(values);
  }
  if (network_.tied) return;
  mean_weights_.resize(last == 0 ? width() : network_.inputs(last));
  if (!Objective{network_.loss}.is_softmax()) return;
  const auto outputs = static_cast<double>(network_.outputs());
  mean_bias_ = std::accumulate(last_bias_.begin(), last_bias_.end(), 0.0) / outputs;
  for (Index input = 0; input < std::ssize(mean_weights_); ++input) {
    if (last == 0) mean_weights_[input] = 1 / outputs;
    for (Index output = 0; last > 0 && output < network_.outputs(); ++output)
      mean_weights_[input] += last_weight(input, output) / outputs;
  }
}

float SampleModel::last_weight(Index input, Index output) const {
  if (last_weights_.empty()) return input == output ? 1 : 0;
  return last_weights_[network_.last_layer_transposed ? output * std::ssize(mean_weights_) + input
                                                      : input * network_.outputs() + output];
}

std::vector<Entry> SampleModel::leading_outputs() const {
  const Batches rows = excerpt_.batch();
  std::vector<Entry> leading(rows.order.size());
  const bool is_amount = network_.task == Task::kRegression;
  const auto keep = [&](const ScoredRows& scored) {
    for (Index i = 0; i < scored.count; ++i) {
      Entry& entry = leading[scored.first + i];
      entry = is_amount ? Entry{0, scored.outputs[i * network_.outputs()] *
                                       network_.encoding.target_units.of(0)}
                        : scored.best[i];
      entry.index = std::max(entry.index, 0);
    }
  };
  Hardware({.device = DeviceKind::kCpu, .threads = 1})
      .start_engine({network_}, excerpt_)
      ->predict(rows.examples, rows.order,
                {.outputs = is_amount,
                 .top_k = is_amount ? 0 : 1,
                 .excluded = network_.tied ? rows.examples.features : nullptr,
                 .visit = keep});
  return leading;
}

SampleModel::Traced SampleModel::trace_tied(const Matrix& sums,
                                            std::span<const Entry> outputs) const {
  const auto direction_of = [](const Matrix& row) -> Matrix {
    return row / std::max(row.matrix().norm(), 1e-30);
  };
  Traced traced{Matrix(sums.rows(), 1), Matrix(sums.rows(), width())};
  for (Index row = 0; row < sums.rows(); ++row) {
    const Matrix whole = sums.row(row) + reference::matrix_of(last_bias_, width());
    const Matrix user = direction_of(whole);
    const Matrix item = direction_of(reference::matrix_of(weights_of(outputs[row].index), width()));
    const double cosine = (user * item).sum();
    traced.scores(row) = cosine / network_.temperature;
    traced.slopes.row(row) =
        (item - cosine * user) / (network_.temperature * std::max(whole.matrix().norm(), 1e-30));
  }
  return traced;
}

SampleModel::Traced SampleModel::trace(const Matrix& sums, std::span<const Entry> outputs) const {
  if (network_.tied) return trace_tied(sums, outputs);
  const Index rows = sums.rows();
  Traced traced{Matrix(rows, 1), Matrix(rows, std::ssize(mean_weights_))};
  for (Index row = 0; row < rows; ++row) {
    const Index output = outputs[row].index;
    const double unit = network_.encoding.target_units.of(output);
    traced.scores(row) = unit * (last_bias_[output] - mean_bias_);
    for (Index input = 0; input < traced.slopes.cols(); ++input)
      traced.slopes(row, input) = unit * (last_weight(input, output) - mean_weights_[input]);
  }
  const int hidden = network_.layers() - 1;
  if (hidden == 0) {
    traced.scores += (traced.slopes * sums).rowwise().sum();
    return traced;
  }
  const SparseMatrix empty{rows, 1, Array<Index>(rows + 1)};
  reference::Trace trace(hidden_layers_, parameters_, {&empty, &empty}, all_rows(rows),
                         {.training = false});
  trace.layers[0].sums = sums;
  trace.activate(0);
  for (int layer = 1; layer < hidden; ++layer) trace.forward(layer);
  traced.scores += (traced.slopes * trace.layers[hidden - 1].outputs).rowwise().sum();
  for (int layer = hidden - 1; layer >= 0; --layer) {
    trace.layers[layer].output_deltas = traced.slopes;
    trace.deactivate(layer);
    traced.slopes = trace.layers[layer].deltas;
    if (layer > 0)
      traced.slopes = reference::times(traced.slopes,
                                       reference::transposed(parameters_.at(layer, Role::kWeight)));
  }
  return traced;
}

}  // namespace sparsetrain
