#include "io/formats/text_column.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "io/formats/numbers.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain::parsing {
namespace {

constexpr long double kNoLabel = std::numeric_limits<long double>::quiet_NaN();

/// One amount that is misspelt would otherwise turn them all into the names of classes.
[[noreturn]] void refuse_amount(const TextColumn& column, Index position) {
  refuse_line(
      column.file, column.first_lines[position],
      "the label {} is not a number, but the labels seem to be amounts. Write it plainly, as "
      "in -1234.5. If they name classes, save them with numpy.save, as str.",
      shown(column.distinct[position]));
}

/// Reads each different label as a number, and says whether they all are.
bool read_as_numbers(const TextColumn& column, const LabelSpelling& spelling,
                     Array<long double>& meanings) {
  DecimalMarks marks;
  Index numbers = 0;
  Index fractions = 0;
  Index names = 0;
  Index last_name = 0;
  std::optional<Index> first_not_finite;
  for (Index i = spelling.headings; i < column.distinct.size(); ++i) {
    std::string_view text = column.distinct[i];
    if (spelling.decimal_commas) text = marks.normalized(column.first_lines[i], text);
    const std::optional<long double> number = label_number_from(text);
    meanings[i] = number.value_or(kNoLabel);
    if (number && !std::isfinite(*number)) {
      first_not_finite = first_not_finite.value_or(i);
    } else if (number) {
      ++numbers;
      fractions += *number != std::floor(*number) ? 1 : 0;
    } else if (!spelling.allows_lists && text.find(',') != std::string_view::npos &&
               text.find_first_not_of("0123456789+-,. ") == std::string_view::npos) {
      refuse_line(column.file, column.first_lines[i],
                  "the label {} could be a number or a list. Write a number as in 1234.5, and "
                  "for lists give --task multilabel.",
                  shown(text));
    } else if (is_dressed_number(text)) {
      refuse_amount(column, i);
    } else if (!means_missing(text)) {
      ++names;
      last_name = i;
    }
  }
  if (names > 0 && fractions >= names) refuse_amount(column, last_name);
  if (names == 0 && first_not_finite) {
    refuse_line(column.file, column.first_lines[*first_not_finite],
                "the label {} is NaN or infinite. Give the row a label, or leave it out.",
                shown(column.distinct[*first_not_finite]));
  }
  if (names == 0) marks.require_certain(column.file);
  return names == 0 && numbers > 0;
}

std::shared_ptr<const IdList> read_as_names(const TextColumn& column, Index headings,
                                            Array<long double>& meanings) {
  auto names = std::make_shared<IdList>();
  for (Index i = headings; i < column.distinct.size(); ++i) {
    if (!column.distinct[i].empty()) names->add(column.distinct[i]);
  }
  names->sort();
  for (Index i = headings; i < column.distinct.size(); ++i) {
    meanings[i] = column.distinct[i].empty() ? kNoLabel : names->find(column.distinct[i]);
  }
  return names->size() > 0 ? names : nullptr;
}

/// The column of each different member of a list, if they are all numbers.
std::optional<std::vector<std::int32_t>> numbered_columns(const TextColumn& members, Index width) {
  std::vector<std::int32_t> columns;
  for (Index i = 0; i < members.distinct.size(); ++i) {
    if (width == 0 && !real_from<double>(members.distinct[i])) return std::nullopt;
  }
  const Index limit = width > 0 ? width : kLargestDimension;
  for (Index i = 0; i < members.distinct.size(); ++i) {
    const double number = real_from<double>(members.distinct[i]).value_or(-1);
    if (!(number >= 0 && number < static_cast<double>(limit) && number == std::floor(number))) {
      refuse_line(members.file, members.first_lines[i],
                  "{} is in a list of labels, but is not a whole number from 0 to {}{}. Number the "
                  "labels from 0.",
                  shown(members.distinct[i]), limit - 1, width > 0 ? ", as the header allows" : "");
    }
    columns.push_back(static_cast<std::int32_t>(number));
  }
  return columns;
}

template <class Numbers>
void note_spellings(Labels& labels, const IdList& texts, Index first, const Numbers& numbers) {
  constexpr Index kMostSpellings = 1 << 14;
  for (Index i = first; i < texts.size() && texts.size() <= kMostSpellings; ++i) {
    const long double number = numbers[i];
    if (!std::isnan(number)) labels.spellings.emplace_back(number, texts[i]);
  }
}

}  // namespace

std::shared_ptr<const IdList> TextColumn::take_ids() {
  const std::vector<std::int32_t> moved_to = distinct.sort();
  for (Index i = 0; i < positions.size(); ++i) positions[i] = moved_to[positions[i]];
  return std::make_shared<IdList>(std::exchange(distinct, {}));
}

Labels single_labels(const TextColumn& column, const LabelSpelling& spelling) {
  const Index rows = column.positions.size() - spelling.headings;
  require_memory_to_read(column.file, 16 * static_cast<double>(rows + column.distinct.size()),
                         "the labels");
  Labels labels{column.file, Array<long double>(rows)};
  Array<long double> meanings(column.distinct.size());
  if (!read_as_numbers(column, spelling, meanings)) {
    labels.names = read_as_names(column, spelling.headings, meanings);
  } else {
    note_spellings(labels, column.distinct, spelling.headings, meanings);
  }
  for (Index row = 0; row < rows; ++row) {
    const std::int32_t position = column.positions[spelling.headings + row];
    labels.numbers[row] = meanings[position];
    if (std::isnan(meanings[position]) && labels.first_unlabelled.empty()) {
      labels.first_unlabelled =
          fmt::format("{} {}", column.record_noun, column.first_lines[position]);
    }
  }
  return labels;
}

Labels listed_labels(const TextColumn& column, Index stated_width) {
  TextColumn members(column.file);
  GrowingArray<Index> starts(column.file);
  starts.push_back(0);
  for (Index i = 0; i < column.distinct.size(); ++i) {
    for (std::string_view list = column.distinct[i]; !list.empty();) {
      const std::size_t size = std::min(list.find(','), list.size());
      const std::string_view member = trimmed(list.substr(0, size));
      if (!member.empty()) members.add(member, column.first_lines[i]);
      list.remove_prefix(std::min(size + 1, list.size()));
    }
    starts.push_back(members.positions.size());
  }

  Labels labels{.file = column.file, .saved_sparse = true, .states_width = stated_width > 0};
  Index width = std::max<Index>(stated_width, 1);
  if (const auto columns = numbered_columns(members, stated_width)) {
    note_spellings(labels, members.distinct, 0, *columns);
    for (Index k = 0; k < members.positions.size(); ++k) {
      members.positions[k] = (*columns)[members.positions[k]];
      width = std::max<Index>(width, members.positions[k] + 1);
    }
  } else {
    labels.column_ids = members.take_ids();
    width = labels.column_ids->size();
  }

  GrowingArray<Index> offsets(column.file);
  GrowingArray<std::int32_t> indices(column.file);
  offsets.push_back(0);
  for (Index row = 0; row < column.positions.size(); ++row) {
    const std::int32_t list = column.positions[row];
    const std::int32_t* all = members.positions.data();
    indices.append({all + starts[list], all + starts[list + 1]});
    offsets.push_back(indices.size());
  }
  GrowingArray<float> ones(column.file);
  std::ranges::fill(ones.extend(indices.size()), 1.0F);
  SparseMatrix matrix{column.positions.size(), width, offsets.take(), indices.take(), ones.take()};
  finish_matrix(column.file, matrix);
  std::ranges::fill(matrix.values, 1.0F);  // for a label that is listed twice
  labels.matrix = std::make_shared<SparseMatrix>(std::move(matrix));
  return labels;
}

}  // namespace sparsetrain::parsing
