#include "tests/support/float64_tied.hpp"

#include <cmath>

namespace sparsetrain::testing {
namespace {

using reference::Matrix;

double product_of(const Matrix& left, Index i, const Matrix& right, Index j) {
  double sum = 0;
  for (Index k = 0; k < left.cols(); ++k) sum += left(i, k) * right(j, k);
  return sum;
}

double inverse_length(const Matrix& matrix, Index row) {
  const double squares = product_of(matrix, row, matrix, row);
  return squares == 0 ? 0 : 1 / std::sqrt(squares);
}

Matrix unit_rows(Matrix matrix) {
  for (Index row = 0; row < matrix.rows(); ++row) {
    const double factor = inverse_length(matrix, row);
    for (Index k = 0; k < matrix.cols(); ++k) matrix(row, k) *= factor;
  }
  return matrix;
}

}  // namespace

TiedTrace run_tied_batch(const Network& network, const reference::Tensors& parameters,
                         const Batches& batch) {
  const TiedLayout& layout = batch.tied;
  TiedTrace trace{.users = layout.all_users,
                  .inputs = {std::ssize(batch.order), network.features},
                  .gradients = parameters};
  for (Index i = 0; i < trace.inputs.rows; ++i) {
    visit_row(*batch.examples.features, batch.order, i, [&](Index column, double value) {
      trace.inputs.nonzeros.push_back({i, column, value});
    });
  }
  Matrix sums = trace.inputs.times(parameters.at(0, Role::kWeight));
  const Range users{layout.negatives, layout.negatives + trace.users};
  for (Index user = users.begin; user < users.end; ++user) {
    for (Index k = 0; k < sums.cols(); ++k) sums(user, k) += parameters.at(0, Role::kBias)(k);
  }
  const Matrix units = unit_rows(sums);
  Matrix by_units = Matrix::Zero(sums.rows(), sums.cols());
  for (Index user = users.begin; user < users.end; ++user) {
    const Index* starts = layout.link_starts + user - users.begin;
    const std::span links(layout.links + starts[0] - *layout.link_starts,
                          static_cast<std::size_t>(starts[1] - starts[0]));
    const auto odds_of = [&](Index item) {
      return std::exp(product_of(units, user, units, item) / network.temperature);
    };
    for (const Entry target : links) {
      if (target.index < layout.negatives) continue;
      std::vector<Index> choices{target.index};
      for (Index negative = 0; negative < layout.negatives; ++negative) {
        if (std::ranges::count(links, negative, &Entry::index) == 0) choices.push_back(negative);
      }
      double total = 0;
      for (const Index item : choices) total += odds_of(item);
      const double weight = target.value / static_cast<double>(trace.users);
      trace.loss -= weight * std::log(odds_of(target.index) / total);
      for (const Index item : choices) {
        const double slope =
            weight * (odds_of(item) / total - (item == target.index)) / network.temperature;
        for (Index k = 0; k < sums.cols(); ++k) {
          by_units(user, k) += slope * units(item, k);
          by_units(item, k) += slope * units(user, k);
        }
      }
    }
  }
  Matrix deltas = by_units;
  Matrix& by_bias = trace.gradients.at(0, Role::kBias);
  by_bias.setZero();
  for (Index row = 0; row < sums.rows(); ++row) {
    const double along = product_of(by_units, row, units, row);
    for (Index k = 0; k < sums.cols(); ++k) {
      deltas(row, k) = (by_units(row, k) - along * units(row, k)) * inverse_length(sums, row);
      if (row >= users.begin && row < users.end) by_bias(k) += deltas(row, k);
    }
  }
  trace.gradients.at(0, Role::kWeight) = trace.inputs.transposed_times(deltas);
  return trace;
}

UntiedTwin::UntiedTwin(Network tied, const reference::Tensors& parameters)
    : network_(std::move(tied)), parameters_(parameters) {
  network_.tied = false;
  parameters_.shapes = network_.tensors();
  parameters_.values.resize(parameters_.shapes.size());
  parameters_.at(1, Role::kWeight) =
      reference::transposed(unit_rows(parameters.at(0, Role::kWeight))) / network_.temperature;
  parameters_.at(1, Role::kBias) = Matrix::Zero(1, network_.features);
}

reference::Trace UntiedTwin::score(const Examples& examples,
                                   std::span<const std::int32_t> rows) const {
  reference::Trace trace(network_, parameters_, examples, rows, {.training = false});
  trace.forward(0);
  trace.layers[0].outputs = unit_rows(trace.layers[0].sums);
  trace.forward(1);
  trace.score();
  return trace;
}

}  // namespace sparsetrain::testing
