#pragma once

#include <span>
#include <vector>

#include "explain/excerpt.hpp"
#include "reference/reference.hpp"

namespace sparsetrain {

/// An Excerpt's network on the host, which follows one output of each row back to the first layer.
class SampleModel {
 public:
  using Matrix = reference::Matrix;

  explicit SampleModel(const Excerpt& excerpt);

  /// For each row, its likeliest output and that one's probability; of a regression, the first
  /// output and its amount.
  std::vector<Entry> leading_outputs() const;

  Index width() const { return network_.width(0); }
  std::span<const float> weights_of(Index feature) const {
    return std::span(table_).subspan(feature * width(), width());
  }

  struct Traced {
    Matrix scores;  ///< [rows, 1]
    Matrix slopes;  ///< [rows, width] of each score by its row's sums
  };

  /// `sums` are the first layer's, less its bias. A score is the row's output in the user's units:
  /// under a softmax less the mean of all logits, since only their differences count.
  Traced trace(const Matrix& sums, std::span<const Entry> outputs) const;

 private:
  Traced trace_tied(const Matrix& sums, std::span<const Entry> outputs) const;
  float last_weight(Index input, Index output) const;

  const Excerpt& excerpt_;
  const Network& network_;
  std::vector<float> table_;
  std::vector<float> last_weights_;   ///< empty for a linear model
  std::vector<float> last_bias_;      ///< or a tied model's only one
  std::vector<double> mean_weights_;  ///< over the outputs of a softmax, and otherwise 0
  double mean_bias_ = 0;
  Network hidden_layers_;  ///< with one feature and one output, which are not used
  reference::Tensors parameters_;
};

}  // namespace sparsetrain
