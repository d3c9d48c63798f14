#include "dataset/targets.hpp"

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "dataset/task.hpp"
#include "encoding/column_maps.hpp"
#include "encoding/encoding.hpp"
#include "sparse/one_entry_rows.hpp"

namespace sparsetrain {
namespace {

using Targets = std::shared_ptr<const SparseMatrix>;

template <class EntryOf>
Targets one_target_a_row(Index rows, Index columns, const EntryOf& entry_of) {
  return std::make_shared<SparseMatrix>(one_entry_a_row(rows, columns, entry_of));
}

Targets from_amounts(const Labels& labels) {
  if (labels.names) {
    refuse_file(labels.file,
                "it holds names, such as {}, but a regression needs numbers. Save amounts, or use "
                "--task multiclass.",
                shown_name((*labels.names)[labels.names->size() - 1]));
  }
  return one_target_a_row(labels.rows(), 1, [&](Index row) {
    const auto amount = static_cast<float>(labels.numbers[row]);
    if (std::isinf(amount)) {
      refuse_file(labels.file, "the label of row {} is too large for float32. Rescale the labels.",
                  labels.row_name(row));
    }
    return Entry{0, amount};
  });
}

[[noreturn]] void refuse_class(const Labels& labels, Index row, std::string_view name,
                               const std::vector<std::string>& classes) {
  refuse_file(labels.file,
              "row {} has class {}, which is not among the model's {} classes ({} to {}). Name the "
              "classes as in the training data, train with rows of that class, or leave them out.",
              labels.row_name(row), shown_name(name), classes.size(), shown_name(classes.front()),
              shown_name(classes.back()));
}

Targets from_class_numbers(const Labels& labels, const Schema& schema) {
  const bool binary = schema.task == Task::kBinary;
  const std::vector<std::string>& classes = schema.classes;
  if (binary && !labels.names && classes[0] == "0" && classes[1] == "1" &&
      std::ranges::all_of(labels.numbers, is_share)) {
    return from_amounts(labels);
  }

  const ClassPositions known(classes);
  const std::vector<long double> distinct = distinct_numbers(labels);
  std::vector<std::int32_t> positions;
  positions.reserve(distinct.size());
  // Classes that are named after one-hot columns may be given by position too.
  const bool have_positions = !labels.names && classes_are_headings(encoding_of(schema), classes);
  for (const long double number : distinct) {
    const std::int32_t named = known.find(class_name(labels.names.get(), number));
    const bool is_position =
        have_positions && is_column_number(number) && number < std::ssize(classes);
    positions.push_back(named < 0 && is_position ? static_cast<std::int32_t>(number) : named);
  }
  return one_target_a_row(labels.rows(), binary ? 1 : std::ssize(classes), [&](Index row) {
    const long double number = labels.numbers[row];
    const std::int32_t position =
        positions[std::ranges::lower_bound(distinct, number) - distinct.begin()];
    if (position < 0) refuse_class(labels, row, class_name(labels.names.get(), number), classes);
    return binary ? Entry{0, static_cast<float>(position)} : Entry{position, 1};
  });
}

/// Columns with ids or headings, and lists, name their classes.
Targets by_class_name(const Labels& labels, const std::vector<std::string>& classes) {
  const IdList* names = (labels.column_ids ? labels.column_ids : labels.source.headings).get();
  const SparseMatrix& matrix = *labels.matrix;
  const ClassPositions known(classes);
  const ColumnMap map = [&](std::int32_t column) { return known.find(column_id(names, column)); };
  for (Index row = 0; row < matrix.rows; ++row) {
    for (const std::int32_t column : matrix.columns_of(row)) {
      if (map(column) < 0) refuse_class(labels, row, column_id(names, column), classes);
    }
  }
  return with_moved_columns(labels.file, matrix, std::ssize(classes), map);
}

Targets from_class_columns(const Labels& labels, const Schema& schema) {
  const IdList* headings = labels.source.headings.get();
  const bool heads_classes =
      headings != nullptr &&
      std::ranges::any_of(schema.classes, [&](auto& name) { return headings->find(name) >= 0; });
  Targets targets = labels.column_ids || !labels.states_width || heads_classes
                        ? by_class_name(labels, schema.classes)
                        : labels.matrix;
  const SparseMatrix& matrix = *targets;
  if (matrix.columns != std::ssize(schema.classes)) {
    refuse_file(labels.file,
                "it has {} one-hot columns, but the model has {} classes. Encode the labels as "
                "those of the training data were.",
                matrix.columns, schema.classes.size());
  }
  if (const std::optional<Index> row = first_improper_row(matrix)) {
    refuse_file(labels.file,
                "row {} is neither one-hot nor probabilities that sum to 1, as classes must be. "
                "Fix the row, or train with --task multilabel or regression.",
                labels.row_name(*row));
  }
  if (schema.task == Task::kMulticlass) return targets;
  return one_target_a_row(matrix.rows, 1, [&](Index row) {
    const Index last = matrix.offsets[row + 1] - 1;
    return Entry{0, matrix.indices[last] == 1 ? std::min(matrix.values[last], 1.0F) : 0};
  });
}

void require_label_range(const Labels& labels, Loss loss) {
  const SparseMatrix& matrix = *labels.matrix;
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index k = matrix.offsets[row]; k < matrix.offsets[row + 1]; ++k) {
      const float value = matrix.values[k];
      if (value >= 0 && (value <= 1 || loss != Loss::kSigmoid)) continue;
      refuse_file(labels.file, "the label at row {}, column {} is {}{}, but {}. {}, or {}.",
                  labels.row_name(row),
                  shown_name(column_id(labels.column_ids.get(), matrix.indices[k])), value,
                  labels.source.is_log ? " with any repeats of the pair" : "",
                  value < 0 ? "no label can be negative" : "the sigmoid loss takes 0 to 1",
                  labels.source.is_log ? "Give --value none" : "Save y > 0",
                  value < 0 ? "train with --task regression" : "train with --loss multinomial");
    }
  }
}

/// Null unless the labels and the model have headings in common. Others go by position.
ColumnMap heading_map(const Labels& labels, const Schema& schema) {
  const IdList* headings = labels.source.headings.get();
  const IdList* known = output_names_of(encoding_of(schema), schema.label_columns).get();
  if (headings == nullptr || known == nullptr || *headings == *known ||
      count_known(*known, *headings) == 0)
    return nullptr;
  for (Index i = 0; i < known->size(); ++i) {
    if (headings->find((*known)[i]) >= 0) continue;
    refuse_file(labels.file,
                "it has no column {}, for which the model has an output. Name the columns as in "
                "the training data.",
                shown_name((*known)[i]));
  }
  return by_id(*headings, *known);
}

/// Null where the labels' columns are to be the outputs as they are.
ColumnMap output_map(const Labels& labels, const Schema& schema) {
  const IdList* ids = labels.column_ids.get();
  const IdList* known = encoding_of(schema).output_ids.get();
  if (ids != nullptr && known != nullptr) return *ids == *known ? nullptr : by_id(*ids, *known);
  if (known != nullptr && !labels.states_width) {
    return [known](std::int32_t column) { return known->find(std::to_string(column)); };
  }
  if (known != nullptr) {
    refuse_file(labels.file,
                "its labels have no ids, but the model knows its outputs by id, such as {}. Give "
                "triplets of row,column,value, like those that trained it.",
                shown_name((*known)[0]));
  }
  if (ids != nullptr) {
    refuse_file(labels.file,
                "its labels have ids, but the model knows its outputs by position. Save a matrix "
                "with the columns of the training data's labels.");
  }
  if (ColumnMap map = heading_map(labels, schema)) return map;
  if (!labels.matrix || labels.states_width || labels.matrix->columns == schema.label_columns) {
    return nullptr;
  }
  return [](std::int32_t column) { return column; };
}

}  // namespace

Targets targets_for(const Labels& labels, const Schema& schema, Loss loss, Dropped* dropped) {
  const bool multilabel = schema.task == Task::kMultilabel;
  if (const std::optional<Labels> lists = multilabel ? as_lists(labels) : std::nullopt) {
    return targets_for(*lists, schema, loss, dropped);
  }
  if (const std::string missing = missing_label_message(labels); !missing.empty())
    throw InputError(missing);
  if (schema.task == Task::kBinary || schema.task == Task::kMulticlass) {
    return labels.matrix ? from_class_columns(labels, schema) : from_class_numbers(labels, schema);
  }
  const ColumnMap map = output_map(labels, schema);
  const Index columns = labels.matrix ? labels.matrix->columns : 1;
  if ((!map && columns != schema.label_columns) || (multilabel && !labels.matrix)) {
    refuse_file(labels.file,
                "it has {} column{}, but the model has {} output{}. Save the labels with the "
                "columns of the training data's.",
                columns, columns == 1 ? "" : "s", schema.label_columns,
                schema.label_columns == 1 ? "" : "s");
  }
  if (multilabel && loss == Loss::kSigmoid && labels.source.counts_lines) {
    auto ones = std::make_shared<SparseMatrix>(copy_of(*labels.matrix));
    std::ranges::fill(ones->values, 1.0F);
    return map ? with_moved_columns(labels.file, *ones, schema.label_columns, map, dropped) : ones;
  }
  if (multilabel) require_label_range(labels, loss);
  if (!map) return labels.matrix ? labels.matrix : from_amounts(labels);
  return with_moved_columns(labels.file, *labels.matrix, schema.label_columns, map, dropped);
}

}  // namespace sparsetrain
