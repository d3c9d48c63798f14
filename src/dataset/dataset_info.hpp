#pragma once

#include <optional>
#include <string>

#include "dataset/row_source.hpp"
#include "dataset/task.hpp"
#include "encoding/encoding.hpp"
#include "io/row_keys.hpp"
#include "io/stored_ids.hpp"
#include "sparsetrain/dataset.hpp"

namespace sparsetrain {

struct Division;

/// What is known of a data set once it has been read, and the source of its rows.
struct Dataset::Contents {
  std::string file;
  Index rows = 0;
  Index columns = 0;
  Index nonzeros = 0;
  Source source{};

  std::optional<LabelStats> labels{};
  TaskChoice task{};
  bool labels_are_features = false;

  std::string format{};
  Encoding encoding{};  ///< of the features
  std::shared_ptr<const IdList> row_ids{};
  Index unmatched_label_rows = 0;
  std::vector<std::string> notes{};
  std::vector<std::string> warnings{};
  Index columns_read = 0;
  bool is_for_model = false;  ///< DataOptions named one, so its labels may lack classes.
  bool allows_unknown = false;

  std::vector<ColumnSummary> fields{};
  std::shared_ptr<const StoredIds> carried_ids{};  ///< A table has these in place of `row_ids`.

  std::shared_ptr<const RowKeys> keys{};

  std::shared_ptr<const Division> division{};  ///< null where the source has whole rows
  Index bytes_parsed = 0;                      ///< of the features' files, by this process

  // Of a log.
  bool rows_ascend = true;  ///< as in LogFacts, or the user says that labels follow that order
  std::shared_ptr<const SparseMatrix> passed{};  ///< as in FileContents, unless there are none
  std::shared_ptr<const IdList> passed_ids{};    ///< of its columns
  std::shared_ptr<const std::vector<Event>> events{};  ///< where its times were read
  std::shared_ptr<const RowValues> recency{};  ///< as in Histories, where it is its own labels

  // Null unless each row has one.
  const SpillBuffer<std::uint64_t>* groups() const { return keys ? keys->groups() : nullptr; }
  const SpillBuffer<double>* times() const { return keys ? keys->times() : nullptr; }

  Grouping grouping() const {
    return groups() == nullptr ? Grouping::kNone
           : encoding.table    ? Grouping::kColumn
                               : Grouping::kQueries;
  }

  /// Of either kind. Empty if the rows have none.
  std::vector<std::string> ids_of(Range some) const;

  /// Throws an InputError if there are none.
  const LabelStats& required_labels() const;
};

using DatasetInfo = Dataset::Contents;

/// Fills in the labels' statistics and the task, in one pass over the source, and checks any
/// weights.
void scan_labels(DatasetInfo& data, std::optional<Task> forced, std::string_view weights_file);

/// Reads all the features once.
MatrixStats stats_of_features(const DatasetInfo& data);

}  // namespace sparsetrain
