#include "io/file_contents.hpp"

#include <fmt/format.h>

namespace sparsetrain {

std::string piece_name(const std::string& file, Index first_row) {
  return first_row == 0 ? file : fmt::format("{}, counting from row {}", file, first_row);
}

bool wants_amounts(const DataOptions& options) {
  return (options.model ? options.model->task : options.task.value_or(Task::kMultilabel)) ==
         Task::kRegression;
}

bool wants_multilabel(const DataOptions& options) {
  return options.task.value_or(options.model ? options.model->task : Task::kBinary) ==
         Task::kMultilabel;
}

Labels matrix_as_labels(const std::string& file, FileContents contents) {
  const bool is_log = contents.log.entries > 0;
  return {.file = file,
          .matrix = std::make_shared<SparseMatrix>(std::move(contents.matrix)),
          .saved_sparse = !contents.is_dense,
          .states_width = contents.states_width,
          .row_ids = std::move(contents.row_ids),
          .column_ids = std::move(contents.column_ids),
          .source = {.is_log = is_log,
                     .counts_lines = is_log && !contents.log.has_values,
                     .notes = std::move(contents.reading.notes),
                     .warnings = std::move(contents.reading.warnings)}};
}

std::string cut_line_warning(const std::string& file, Index line) {
  return fmt::format(
      "{} has no line end after its last line, {}, so it may be cut short. Check that it was "
      "copied whole.",
      file, line);
}

}  // namespace sparsetrain
