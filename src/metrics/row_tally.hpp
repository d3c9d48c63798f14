#pragma once

#include <array>
#include <span>
#include <vector>

#include "metrics/group_metrics.hpp"
#include "metrics/metrics.hpp"
#include "metrics/row_metrics.hpp"
#include "sparse/sparse_matrix.hpp"

namespace sparsetrain {

/// What a back end has worked out of one row, as far as RowTally asks for it.
struct ScoredRow {
  RowLabels labels;
  std::int32_t label_class = 0;  ///< of a task with classes
  RowSums sums{};
  std::span<const Entry> ranking{};
  std::span<const float> logits{};
};

/// A metric to which each row gives two numbers. They are worked out on any thread and added in
/// the rows' order, so that no sum depends on which replica scored which row, or when.
class RowTally {
 public:
  /// Most metrics are the sum of the first numbers over that of the second. For the others they
  /// are a prediction and its target.
  using Part = std::array<double, 2>;

  RowTally(Metrics::Metric metric, const Network& network);

  const std::string& name() const { return metric_.name; }
  bool needs_sums() const { return !metric_.ranks_outputs(); }
  bool needs_logits() const { return !grades_.empty(); }
  Index ranked() const;  ///< of a row's best outputs

  Part part_of(const ScoredRow& row);

  /// For coverage, [outputs] above 0 for those that a ranking has had. To be summed over processes.
  std::span<std::int32_t> listed() { return listed_; }

  void add(Part part, std::uint64_t group);
  double value() &&;

 private:
  bool is_by_group() const;
  bool is_by_class() const;
  Part ranking_part(const ScoredRow& row);
  Part group_part(const ScoredRow& row) const;

  Metrics::Metric metric_;
  const Network& network_;
  std::vector<double> grades_;
  std::vector<Part> sums_;  ///< one, or one for each class
  std::vector<GroupedRow> grouped_;
  std::vector<std::int32_t> listed_;
};

}  // namespace sparsetrain
