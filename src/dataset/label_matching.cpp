#include "dataset/label_matching.hpp"

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "encoding/column_maps.hpp"
#include "sparsetrain/text.hpp"

namespace sparsetrain {
namespace {

/// Only numbers have an order that the user can be taken to have meant.
void match_to_ordered_ids(DatasetInfo& data, const Labels& labels, std::string_view noun) {
  if (data.row_ids->size() > 1 && as_whole_numbers(*data.row_ids).empty()) {
    refuse_file(labels.file,
                "its {0}s have no ids, but the rows of {1} have, such as {2}, so their order is "
                "unknown. Save a CSV file of id,{0}.",
                noun, data.file, shown_name((*data.row_ids)[0]));
  }
  if (!data.rows_ascend) {
    refuse_file(labels.file,
                "its {0}s have no ids, and the rows of {1} do not come in the ascending order of "
                "theirs, so the {0}s could follow either order. Save a CSV file of id,{0} or, if "
                "they follow the ids, give --format triplets.",
                noun, data.file);
  }
  data.notes.push_back(
      fmt::format("{} has no ids, so it was matched to the rows of {} in the "
                  "ascending order of theirs.",
                  labels.file, data.file));
}

/// For data without ids, ids can only be row numbers, and must show where they start.
std::vector<std::int32_t> rows_by_number(const DatasetInfo& data, const Labels& labels) {
  const Index rows = data.rows;
  const std::vector<Index> numbers = as_whole_numbers(*labels.row_ids);
  const Index base = !numbers.empty() && numbers.front() > 0 ? 1 : 0;
  if (numbers.empty() || (base == 1 ? numbers.back() != rows : numbers.back() >= rows)) {
    refuse_file(
        labels.file,
        "it names its rows, such as {}, but the {} rows of {} have no ids. Number them from "
        "0, or save one label for each row, in the rows' order.{}",
        labels.row_name(0), rows, data.file,
        data.encoding.table ? " Or name the table's column of ids with --id."
        : labels.rows() == data.columns
            ? fmt::format(" The {} labels match its {} columns, so it may be transposed: save x.T.",
                          data.columns, data.columns)
            : "");
  }
  std::vector<std::int32_t> sources(rows, -1);
  for (std::int32_t i = 0; i < std::ssize(numbers); ++i) sources[numbers[i] - base] = i;
  return sources;
}

std::vector<std::int32_t> rows_by_id(const DatasetInfo& data, const Labels& labels) {
  std::vector<std::int32_t> sources(data.rows);
  constexpr Index kIdsAtOnce = 4096;
  for (Index row = 0; row < data.rows;) {
    for (const std::string& id : data.ids_of({row, std::min(row + kIdsAtOnce, data.rows)}))
      sources[row++] = labels.row_ids->find(id);
  }
  if (std::ranges::max(sources) < 0) {
    refuse_file(labels.file,
                "none of its row ids, such as {}, is that of a row of {}, such as {}. Put the same "
                "ids in the first column of both.",
                labels.row_name(0), data.file, shown_name(data.ids_of({0, 1})[0]));
  }
  return sources;
}

void require_one_number_each(const Labels& weights) {
  if (weights.matrix) {
    refuse_file(weights.file, "its shape is ({}, {}). Save one weight for each row.",
                weights.rows(), weights.matrix->columns);
  }
  if (weights.names)
    refuse_file(weights.file, "it holds text. Save a number for each row's weight.");
}

}  // namespace

void require_one_a_row(const DatasetInfo& data, const Labels& labels, Index rows,
                       std::string_view noun) {
  if (rows == data.rows) return;
  std::string remedy = fmt::format("Save one {} for each row.", noun);
  if (data.row_ids) {
    remedy = fmt::format(
        "Its rows are the different ids in its first column. Give each {} its row's id: id,{}.",
        noun, noun);
  } else if (rows == data.columns) {
    remedy = "That many are its columns, so it may be transposed: save x.T.";
  } else if (rows == data.rows + 1 && labels.could_be_lists) {
    remedy += " If line 1 is a header, make it a word, such as label.";
  } else if (labels.matrix && labels.matrix->columns == data.rows) {
    remedy = "That many are the labels' columns, so they may be transposed: save y.T.";
  }
  refuse_file(labels.file, "it has {} {}{}s, but {} has {} rows. {}", rows, noun,
              labels.matrix ? " row" : "", data.file, data.rows, remedy);
}

void require_id_flag(const DatasetInfo& data, const Labels& labels) {
  const std::string& heading = labels.source.id_heading;
  if (data.encoding.table && !data.carried_ids &&
      std::ranges::count(data.fields, heading, &ColumnSummary::name) > 0) {
    refuse_file(labels.file,
                "it shares the column {} with {}. Give --id {}, to match their rows by it.",
                shown_name(heading), data.file, shell_word(heading));
  }
}

Index match_rows(DatasetInfo& data, Labels& labels, std::string_view noun) {
  require_id_flag(data, labels);
  if (!labels.row_ids) {
    require_one_a_row(data, labels, labels.rows(), noun);
    if (data.row_ids) match_to_ordered_ids(data, labels, noun);
    return 0;
  }
  if (data.row_ids && *data.row_ids == *labels.row_ids) return 0;

  const std::vector<std::int32_t> sources =
      data.row_ids || data.carried_ids ? rows_by_id(data, labels) : rows_by_number(data, labels);
  const Index unmatched = std::ranges::count(sources, -1);
  std::vector<bool> is_used(labels.rows() + 1);
  for (const std::int32_t row : sources) is_used[row + 1] = true;
  const Index left_out = std::count(is_used.begin() + 1, is_used.end(), false);
  if (labels.matrix) {
    labels.matrix = std::make_shared<SparseMatrix>(take_rows(*labels.matrix, sources));
    if (unmatched > 0) {
      data.notes.push_back(fmt::format("{} has no labels for {} of the {} rows of {}.", labels.file,
                                       unmatched, sources.size(), data.file));
    }
  } else {
    Array<long double> numbers(std::ssize(sources));
    std::ranges::transform(sources, numbers.begin(),
                           [&](std::int32_t row) { return row < 0 ? NAN : labels.numbers[row]; });
    labels.numbers = std::move(numbers);
  }
  labels.row_ids = data.row_ids;
  labels.place_of_row = nullptr;
  labels.first_unlabelled.clear();
  return left_out;
}

std::shared_ptr<const RowValues> matched_weights(DatasetInfo& data, Labels read) {
  require_one_number_each(read);
  match_rows(data, read, "weight");
  return as_weights(read);
}

std::shared_ptr<const RowValues> as_weights(const Labels& read) {
  require_one_number_each(read);
  Array<float> weights(read.rows());
  for (Index row = 0; row < read.rows(); ++row) {
    const float weight = weights[row] = static_cast<float>(read.numbers[row]);
    if (weight >= 0 && !std::isinf(weight)) continue;
    refuse_file(read.file, "the weight of row {} is {}. Give it a finite weight of 0 or more.",
                read.row_name(row),
                std::isnan(weight) && read.row_ids ? "missing" : fmt::format("{}", weight));
  }
  return row_values(std::move(weights));
}

// Tags that are numbered from 0 or 1 have ids in common with many more words, by chance.
bool are_same_items(const IdList& features, const IdList& labels) {
  if (2 * count_known(labels, features) <= labels.size()) return false;
  const std::vector<Index> numbers = as_whole_numbers(labels);
  const bool are_numbered =
      !numbers.empty() && numbers.front() <= 1 && numbers.back() <= labels.size();
  return !are_numbered || 2 * labels.size() > features.size();
}

void share_items(DatasetInfo& data, std::shared_ptr<const SparseMatrix>& features, Labels& labels) {
  std::shared_ptr<const IdList>& items = data.encoding.feature_ids;
  if (count_known(*labels.column_ids, *items) < labels.column_ids->size()) {
    IdList all = *extended(items, labels.column_ids.get());
    all.sort();
    data.columns = all.size();
    features = with_moved_columns(data.file, *features, all.size(), by_id(*items, all));
    items = std::make_shared<IdList>(std::move(all));
  }
  if (*labels.column_ids != *items) {
    labels.matrix = with_moved_columns(labels.file, *labels.matrix, items->size(),
                                       by_id(*labels.column_ids, *items));
  }
  labels.column_ids = items;
}

void hold_in_memory(DatasetInfo& data, std::shared_ptr<const SparseMatrix> features,
                    std::optional<Labels> labels, std::shared_ptr<const RowValues> weights) {
  if (labels && labels->matrix && are_equal(*labels->matrix, *features)) labels->matrix = features;
  data.source = memory_source({std::move(features),
                               labels ? std::make_shared<Labels>(std::move(*labels)) : nullptr,
                               std::move(weights)});
}

}  // namespace sparsetrain
