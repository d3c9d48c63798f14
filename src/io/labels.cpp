#include "io/labels.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/errors.hpp"
#include "base/machine.hpp"
#include "sparsetrain/text.hpp"

namespace sparsetrain {
namespace {

constexpr Index kFewNumbers = 1000;

/// Allows for probabilities that were rounded to half precision, or thirds to two decimals.
constexpr double kSumTolerance = 0.0101;

bool is_whole(long double number) { return number == std::floor(number); }

/// The different numbers, ascending, as far as the first `limit` of them.
std::vector<long double> first_distinct(const Array<long double>& numbers, Index limit) {
  std::vector<long double> found;
  for (const long double number : numbers) {
    if (std::isnan(number)) continue;
    const auto place = std::ranges::lower_bound(found, number);
    if (place == found.end() || *place != number) found.insert(place, number);
    if (std::ssize(found) == limit) break;
  }
  return found;
}

TaskChoice infer_from_numbers(const Labels& labels) {
  const std::vector<long double> first = first_distinct(labels.numbers, 3);
  if (labels.names) return {first.size() < 3 ? Task::kBinary : Task::kMulticlass};
  if (first.size() < 3) {
    return {Task::kBinary, std::ranges::all_of(first, is_whole)
                               ? ""
                               : "The two different labels were taken as classes; --task "
                                 "regression takes them as amounts."};
  }
  if (std::ranges::any_of(labels.numbers, [](long double x) { return x > std::floor(x); })) {
    return {Task::kRegression,
            fmt::format("The labels are not all whole numbers, so they were taken as amounts; {}.",
                        std::ranges::all_of(labels.numbers, is_share)
                            ? "--task binary takes them as probabilities"
                            : "--task multiclass takes them as classes")};
  }
  const std::vector<long double> distinct = distinct_numbers(labels);
  const std::string span =
      fmt::format("{} to {}", class_name(distinct.front()), class_name(distinct.back()));
  if (std::ssize(distinct) >
      std::max(kFewNumbers, std::max(labels.rows(), labels.digested_rows) / 2)) {
    return {Task::kRegression,
            fmt::format("The whole numbers {} seldom repeat, so they were taken as amounts; --task "
                        "multiclass takes them as classes.",
                        span)};
  }
  return {Task::kMulticlass, fmt::format("The whole numbers {} were taken as classes; --task "
                                         "regression takes them as ratings or amounts.",
                                         span)};
}

TaskChoice infer_from_matrix(const Labels& labels) {
  const SparseMatrix& matrix = *labels.matrix;
  const bool all_ones = has_only_ones(matrix);
  const std::optional<Index> improper = first_improper_row(matrix);
  if (all_ones && !improper) {
    return {Task::kMulticlass, labels.saved_sparse ? "Each row has one label, which was taken as "
                                                     "its class; --task multilabel allows several."
                                                   : ""};
  }
  if (labels.saved_sparse) {
    return {Task::kMultilabel, all_ones ? ""
                                        : "The sparse labels are not all 0 or 1; --task "
                                          "regression takes them as amounts."};
  }
  if (all_ones) {
    return {Task::kMultilabel,
            fmt::format("Row {} has {} ones, so the labels are not one-hot; --task multiclass "
                        "needs one in each row.",
                        labels.row_name(*improper), matrix.row(*improper).size())};
  }
  if (!improper) {
    return {Task::kMulticlass,
            "Each row sums to 1, so it was taken as probabilities of classes; --task regression "
            "takes them as amounts."};
  }
  return {Task::kRegression, std::ranges::all_of(matrix.values, is_share)
                                 ? "The rows do not all sum to 1, so they were taken as amounts; "
                                   "--task multilabel takes each as a label's probability."
                                 : ""};
}

std::vector<std::string> classes_of(const Labels& labels, const TaskChoice& choice) {
  std::vector<std::string> classes;
  if (labels.matrix) {
    require_memory_to_read(labels.file, 128 * static_cast<double>(labels.matrix->columns),
                           "a class for each column");
    for (Index column = 0; column < labels.matrix->columns; ++column) {
      classes.push_back(labels.column_id(column));
    }
    return classes;
  }
  if (choice.task == Task::kBinary && choice.forced &&
      std::ranges::all_of(labels.numbers, is_share) &&
      !std::ranges::all_of(labels.numbers, is_whole)) {
    return {"0", "1"};
  }
  for (const long double number : distinct_numbers(labels)) {
    classes.push_back(class_name(labels, number));
  }
  return classes;
}

/// As class_name() spells it, if it is a number.
std::string as_class_number(std::string_view name) {
  const char* end = name.data() + name.size();
  long double number = NAN;
  const char* stop =
      std::from_chars(name.data() + (name.starts_with('+') ? 1 : 0), end, number).ptr;
  return stop == end && std::isfinite(number) ? class_name(number) : std::string(name);
}

template <class ColumnOf>
SparseMatrix ones_at(std::span<const long double> numbers, Index columns,
                     const ColumnOf& column_of) {
  const Index rows = std::ssize(numbers);
  SparseMatrix matrix{rows, columns, Array<Index>(rows + 1), Array<std::int32_t>(rows)};
  for (Index row = 0; row < rows; ++row) {
    Index& count = matrix.offsets[row + 1] = matrix.offsets[row];
    if (!std::isnan(numbers[row])) matrix.indices[count++] = column_of(numbers[row]);
  }
  matrix.indices.truncate(matrix.nonzeros());
  matrix.values = Array<float>(matrix.nonzeros());
  std::ranges::fill(matrix.values, 1.0F);
  return matrix;
}

}  // namespace

std::string Labels::row_name(Index row) const {
  if (row_ids) return shown_name((*row_ids)[row]);
  return place_of_row ? place_of_row(row) : std::to_string(row);
}

std::string Labels::column_id(Index column) const {
  return column_ids ? std::string((*column_ids)[column]) : std::to_string(column);
}

void require_every_label(const Labels& labels) {
  const auto missing = std::ranges::find_if(labels.numbers, [](auto x) { return std::isnan(x); });
  if (missing == labels.numbers.end()) return;
  const std::string row = labels.row_name(missing - labels.numbers.begin());
  refuse_file(labels.file, "{}. Give the row a label, or leave it out{}.",
              !labels.first_unlabelled.empty() ? labels.first_unlabelled + " has no label"
              : labels.row_ids                 ? fmt::format("row {} has no label", row)
                                               : fmt::format("the label of row {} is nan", row),
              labels.could_be_lists ? "; with --task multilabel a row may have none" : "");
}

std::optional<Labels> as_lists(const Labels& labels) {
  if (!labels.could_be_lists) return std::nullopt;
  const std::vector<long double> distinct = distinct_numbers(labels);
  const auto ids = labels.names || labels.row_ids ? std::make_shared<IdList>() : nullptr;
  if (!ids && !std::ranges::all_of(distinct, is_column_number)) return std::nullopt;
  std::vector<std::int32_t> columns(distinct.size());
  std::ranges::transform(distinct, columns.begin(), [&](long double number) {
    return ids ? ids->add(class_name(labels, number)) : static_cast<std::int32_t>(number);
  });
  SparseMatrix matrix =
      ones_at(labels.numbers, columns.empty() ? 1 : columns.back() + 1, [&](long double number) {
        return columns[std::ranges::lower_bound(distinct, number) - distinct.begin()];
      });
  return Labels{.file = labels.file,
                .matrix = std::make_shared<SparseMatrix>(std::move(matrix)),
                .saved_sparse = true,
                .states_width = false,
                .row_ids = labels.row_ids,
                .column_ids = columns.empty() ? nullptr : ids,
                .place_of_row = labels.place_of_row};
}

SparseMatrix lists_of_one(std::span<const long double> numbers, Index columns) {
  return ones_at(numbers, columns,
                 [](long double number) { return static_cast<std::int32_t>(number); });
}

ClassPositions::ClassPositions(const std::vector<std::string>& classes) {
  for (const bool as_numbers : {false, true}) {
    for (std::int32_t position = 0; position < std::ssize(classes); ++position) {
      const std::string& name = classes[position];
      names_.add(as_numbers ? as_class_number(name) : name);
      positions_.resize(names_.size(), position);
    }
  }
}

std::int32_t ClassPositions::find(std::string_view name) const {
  std::int32_t found = names_.find(name);
  if (found < 0) found = names_.find(as_class_number(name));
  return found < 0 ? found : positions_[found];
}

std::string class_name(const Labels& labels, long double number) {
  return labels.names ? std::string((*labels.names)[static_cast<Index>(number)])
                      : class_name(number);
}

std::string class_name(long double number) {
  if (is_whole(number) && number >= -0x1p63L && number < 0x1p64L) {
    return number < 0 ? fmt::format("{}", static_cast<std::int64_t>(number))
                      : fmt::format("{}", static_cast<std::uint64_t>(number));
  }
  return fmt::format("{}", static_cast<double>(number));
}

std::vector<long double> distinct_numbers(const Labels& labels) {
  std::vector<long double> distinct = first_distinct(labels.numbers, kFewNumbers);
  if (std::ssize(distinct) < kFewNumbers) return distinct;
  distinct.assign(labels.numbers.begin(), labels.numbers.end());
  std::erase_if(distinct, [](long double number) { return std::isnan(number); });
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  return distinct;
}

bool is_share(long double number) { return number >= 0 && number <= 1; }

bool is_column_number(long double number) {
  return number >= 0 && number < kLargestDimension && is_whole(number);
}

bool are_probabilities(std::span<const float> values) {
  double sum = 0;
  for (const float value : values) {
    if (value < 0) return false;
    sum += value;
  }
  return std::abs(sum - 1) <= kSumTolerance;
}

bool has_only_ones(const SparseMatrix& matrix) {
  return std::ranges::all_of(matrix.values, [](float value) { return value == 1; });
}

bool is_one_hot(const SparseMatrix& matrix) {
  return has_only_ones(matrix) && !first_improper_row(matrix);
}

std::optional<Index> first_improper_row(const SparseMatrix& matrix) {
  for (Index row = 0; row < matrix.rows; ++row) {
    if (!are_probabilities(matrix.values_of(row))) return row;
  }
  return std::nullopt;
}

TaskChoice choose_task(const Labels& labels, std::optional<Task> forced) {
  if (forced) return {.task = *forced, .forced = true};
  return labels.matrix ? infer_from_matrix(labels) : infer_from_numbers(labels);
}

Schema schema_for(const Labels& labels, const TaskChoice& choice, Index features,
                  bool may_lack_classes) {
  Schema schema{features, choice.task};
  require_every_label(labels);
  if (choice.task == Task::kMultilabel && !labels.matrix) {
    refuse_file(labels.file,
                "it has one number for each row, but a multi-label task needs a column for each "
                "label. Save a matrix or lists of labels that count from 0, or use --task binary "
                "or multiclass with their own loss.");
  }
  if (choice.task == Task::kMultilabel || choice.task == Task::kRegression) {
    schema.label_columns = labels.matrix ? labels.matrix->columns : 1;
    return schema;
  }
  schema.classes = classes_of(labels, choice);
  if (schema.classes.size() < 2 && !may_lack_classes) {
    refuse_file(labels.file, "every row has class {}. Training needs rows of two classes or more.",
                shown_name(schema.classes.front()));
  }
  if (choice.task == Task::kBinary && schema.classes.size() > 2) {
    refuse_file(labels.file,
                "it has {} classes, too many for --task binary. Use --task multiclass{}.",
                schema.classes.size(), labels.matrix ? " or multilabel" : " or regression");
  }
  return schema;
}

}  // namespace sparsetrain
