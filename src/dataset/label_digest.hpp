#pragma once

#include <optional>
#include <vector>

#include "io/labels.hpp"

namespace sparsetrain {

/// Of labels that are seen some rows at a time, it keeps a few from which choose_task() and
/// schema_for() conclude what they would from all.
class LabelDigest {
 public:
  explicit LabelDigest(std::optional<Task> forced) : forced_(forced) {}

  /// The next rows, which have the others' form and names.
  void add(Labels labels);

  Labels take();

 private:
  void keep_distinct();

  std::optional<Task> forced_;
  Labels form_;
  Index rows_ = 0;

  std::vector<long double> numbers_;
  Index distinct_ = 0;  ///< when they were last counted
  bool has_gaps_ = false;
  bool is_thinned_ = false;

  /// Of a matrix, the first row of each kind that inferring a task tells apart, with its name.
  std::vector<std::pair<SparseMatrix, std::string>> witnesses_;
  unsigned kinds_seen_ = 0;
};

}  // namespace sparsetrain
