#pragma once

#include "explain/input_names.hpp"
#include "explain/sample_model.hpp"
#include "sparsetrain/explanation.hpp"

namespace sparsetrain {

/// Integrated gradients (Sundararajan, Taly and Yan, 2017), on the line from the average row to
/// each row. The first layer is linear, so the line is followed among its sums, whatever the
/// features' number.
class Attributor {
 public:
  /// Fewer rows make no average, and are compared with an empty row.
  static constexpr Index kFewestToAverage = 10;

  /// `outputs` has the one to explain for each of the excerpt's rows.
  Attributor(const Excerpt& excerpt, const SampleModel& model, const InputNames& names,
             std::vector<Entry> outputs);

  std::vector<Attribution> importance(Index top) const;

  /// All but the name of its output.
  RowExplanation explain(Index row, Index top) const;

 private:
  using Matrix = reference::Matrix;

  template <class Visit>
  void for_each_nonzero(Index row, const Visit& visit) const;

  Matrix sums_of(Range rows) const;
  Matrix mean_slopes(Range rows, Index steps) const;
  double dot(Index feature, const Matrix& slopes, Index row) const;

  Examples examples_;
  const SampleModel& model_;
  const InputNames& names_;
  std::vector<Entry> outputs_;
  std::vector<double> means_;  ///< of each feature
  Matrix base_;                ///< [1, width] the average row's sums
};

}  // namespace sparsetrain
