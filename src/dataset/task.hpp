#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/labels.hpp"
#include "sparsetrain/dataset.hpp"
#include "sparsetrain/schema.hpp"

namespace sparsetrain {

/// The first row that is not a probability for each class, if there is one.
std::optional<Index> first_improper_row(const SparseMatrix& matrix);

/// What the values of a matrix are like, gathered a chunk at a time.
struct MatrixStats {
  bool all_ones = true;
  bool all_shares = true;  ///< from 0 to 1
  bool all_proper = true;  ///< Each row is a probability for each class.

  /// Returns the first improper row, if this chunk has it.
  std::optional<Index> add(const SparseMatrix& matrix);
  bool is_one_hot() const { return all_ones && all_proper; }
};

/// All that the task and the schema follow from, gathered a chunk at a time.
struct LabelStats : MatrixStats {
  /// The `forced` task tells whether the different numbers are worth keeping.
  void add(const Labels& labels, std::optional<Task> forced);

  // The labels' form, as Labels has it.
  std::string file;
  Index columns = 0;  ///< of their matrix; 0 where each row has one label
  bool saved_sparse = false;
  bool states_width = true;
  std::shared_ptr<const IdList> names{};
  std::shared_ptr<const IdList> column_ids{};
  std::shared_ptr<const IdList> headings{};

  Index rows = 0;
  std::string missing_label{};  ///< see missing_label_message()
  std::string improper_row{};   ///< the first one's name
  Index improper_entries = 0;   ///< of that row

  // Of one label a row.
  bool all_whole = true;
  long double least = 0;
  long double greatest = 0;
  std::vector<long double> distinct{};  ///< ascending; only some once they `are_amounts`
  bool are_amounts = false;

  std::string column_name(Index column) const {
    return column_id((column_ids ? column_ids : headings).get(), column);
  }
};

struct TaskChoice {
  Task task = Task::kMulticlass;
  std::string reason{};  ///< Where another task is conceivable: why this one, and how to change it.
  bool forced = false;
};

TaskChoice choose_task(const LabelStats& labels, std::optional<Task> forced);

/// Throws an InputError unless the labels can train a model for the task.
Schema schema_for(const LabelStats& labels, const TaskChoice& choice, Index features,
                  bool may_lack_classes = false);

}  // namespace sparsetrain
