#include "dataset/task.hpp"

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "base/machine.hpp"

namespace sparsetrain {
namespace {

TaskChoice infer_from_numbers(const LabelStats& labels) {
  const Index distinct = std::ssize(labels.distinct);
  if (labels.names) return {distinct < 3 ? Task::kBinary : Task::kMulticlass};
  if (distinct < 3) {
    return {Task::kBinary, labels.all_whole
                               ? ""
                               : "The two different labels were taken as classes; --task "
                                 "regression takes them as amounts."};
  }
  if (!labels.all_whole) {
    return {Task::kRegression,
            fmt::format("The labels are not all whole numbers, so they were taken as amounts; {}.",
                        labels.all_shares ? "--task binary takes them as probabilities"
                                          : "--task multiclass takes them as classes")};
  }
  const std::string span =
      fmt::format("{} to {}", class_name(labels.least), class_name(labels.greatest));
  if (labels.are_amounts || distinct > std::max<Index>(1000, labels.rows / 2)) {
    return {Task::kRegression,
            fmt::format("The whole numbers {} seldom repeat, so they were taken as amounts; --task "
                        "multiclass takes them as classes.",
                        span)};
  }
  // Classes that are this many are numbered closely.
  constexpr Index kMostScatteredClasses = 100;
  if (distinct > kMostScatteredClasses &&
      labels.greatest - labels.least > 4 * static_cast<long double>(distinct)) {
    return {Task::kRegression,
            fmt::format("The whole numbers {} are many and scattered, so they were taken as "
                        "amounts; --task multiclass takes them as classes.",
                        span)};
  }
  return {Task::kMulticlass, fmt::format("The whole numbers {} were taken as classes; --task "
                                         "regression takes them as ratings or amounts.",
                                         span)};
}

TaskChoice infer_from_matrix(const LabelStats& labels) {
  if (labels.is_one_hot()) {
    return {Task::kMulticlass, labels.saved_sparse ? "Each row has one label, which was taken as "
                                                     "its class; --task multilabel allows several."
                                                   : ""};
  }
  if (labels.saved_sparse) {
    return {Task::kMultilabel, labels.all_ones ? ""
                                               : "The sparse labels are not all 0 or 1; --task "
                                                 "regression takes them as amounts."};
  }
  if (labels.all_ones) {
    return {Task::kMultilabel,
            fmt::format("Row {} has {} ones, so the labels are not one-hot; --task multiclass "
                        "needs one in each row.",
                        labels.improper_row, labels.improper_entries)};
  }
  if (labels.all_proper) {
    return {Task::kMulticlass,
            "Each row sums to 1, so it was taken as probabilities of classes; --task regression "
            "takes them as amounts."};
  }
  return {Task::kRegression, labels.all_shares
                                 ? "The rows do not all sum to 1, so they were taken as amounts; "
                                   "--task multilabel takes each as a label's probability."
                                 : ""};
}

std::vector<std::string> classes_of(const LabelStats& labels, const TaskChoice& choice) {
  if (labels.columns == 0 && choice.task == Task::kBinary && choice.forced && labels.all_shares &&
      !labels.all_whole) {
    return {"0", "1"};
  }
  require_memory_to_read(labels.file, 128 * static_cast<double>(labels.columns),
                         "a class for each column");
  std::vector<std::string> classes;
  classes.reserve(labels.columns + labels.distinct.size());
  for (Index column = 0; column < labels.columns; ++column)
    classes.push_back(labels.column_name(column));
  for (const long double number : labels.distinct)
    classes.push_back(class_name(labels.names.get(), number));
  return classes;
}

void add_numbers(LabelStats& stats, const Labels& labels, std::optional<Task> forced) {
  for (const long double number : labels.numbers) {
    if (std::isnan(number)) continue;

    if (stats.distinct.empty()) stats.distinct = {stats.least = stats.greatest = number};
    stats.least = std::min(stats.least, number);
    stats.greatest = std::max(stats.greatest, number);
    stats.all_whole = stats.all_whole && number == std::floor(number);
  }
  stats.all_shares = stats.least >= 0 && stats.greatest <= 1;
  // A regression's labels may all differ, and three are enough to rule out two classes.
  constexpr Index kMostInferredClasses = 1 << 20;
  const bool may_be_amounts = !labels.names && forced != Task::kMulticlass;
  stats.are_amounts =
      may_be_amounts && (forced == Task::kRegression || !stats.all_whole || stats.are_amounts);
  if (stats.are_amounts && stats.distinct.size() >= 3) return;
  const bool needs_few = stats.are_amounts && (forced != Task::kBinary || stats.all_shares);
  std::vector<long double> all;
  std::ranges::set_union(stats.distinct,
                         distinct_numbers(labels, needs_few ? 3 : kLargestDimension),
                         std::back_inserter(all));
  stats.distinct = std::move(all);
  if (may_be_amounts && std::ssize(stats.distinct) > kMostInferredClasses) stats.are_amounts = true;
}

}  // namespace

std::optional<Index> first_improper_row(const SparseMatrix& matrix) {
  // This allows for probabilities that were rounded to half precision, or thirds to two decimals.
  constexpr double kSumTolerance = 0.0101;
  for (Index row = 0; row < matrix.rows; ++row) {
    double sum = 0;
    for (const float value : matrix.values_of(row)) sum += value < 0 ? HUGE_VAL : value;
    if (std::abs(sum - 1) > kSumTolerance) return row;
  }
  return std::nullopt;
}

std::optional<Index> MatrixStats::add(const SparseMatrix& matrix) {
  all_ones = all_ones && std::ranges::all_of(matrix.values, [](float value) { return value == 1; });
  all_shares = all_ones || (all_shares && std::ranges::all_of(matrix.values, is_share));
  const std::optional<Index> improper = all_proper ? first_improper_row(matrix) : std::nullopt;
  all_proper = all_proper && !improper;
  return improper;
}

void LabelStats::add(const Labels& labels, std::optional<Task> forced) {
  file = labels.file;
  columns = labels.matrix ? labels.matrix->columns : 0;
  saved_sparse = labels.saved_sparse;
  states_width = labels.states_width;
  names = labels.names;
  column_ids = labels.column_ids;
  headings = labels.source.headings;
  rows += labels.rows();
  if (missing_label.empty()) missing_label = missing_label_message(labels);
  if (!labels.matrix) return add_numbers(*this, labels, forced);

  if (const std::optional<Index> row = MatrixStats::add(*labels.matrix)) {
    improper_row = labels.row_name(*row);
    improper_entries = labels.matrix->row(*row).size();
  }
}

TaskChoice choose_task(const LabelStats& labels, std::optional<Task> forced) {
  if (forced) return {.task = *forced, .forced = true};
  return labels.columns > 0 ? infer_from_matrix(labels) : infer_from_numbers(labels);
}

Schema schema_for(const LabelStats& labels, const TaskChoice& choice, Index features,
                  bool may_lack_classes) {
  Schema schema{features, choice.task};
  if (!labels.missing_label.empty()) throw InputError(labels.missing_label);
  if (choice.task == Task::kMultilabel && labels.columns == 0) {
    refuse_file(labels.file,
                "it has one number for each row, but a multi-label task needs a column for each "
                "label. Save a matrix or lists of labels that count from 0, or use --task binary "
                "or multiclass with their own loss.");
  }
  if (choice.task == Task::kMultilabel || choice.task == Task::kRegression) {
    schema.label_columns = std::max<Index>(labels.columns, 1);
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
                schema.classes.size(), labels.columns > 0 ? " or multilabel" : " or regression");
  }
  return schema;
}

}  // namespace sparsetrain
