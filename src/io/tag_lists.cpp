#include "io/tag_lists.hpp"

#include <algorithm>
#include <cmath>

#include "encoding/cells.hpp"
#include "io/formats/coordinates.hpp"

namespace sparsetrain {
namespace {

constexpr std::string_view kFastTextLabel = "__label__";

template <class Test>
Index count_cells(const IdList& cells, const Test& test) {
  Index count = 0;
  for (Index i = 0; i < cells.size(); ++i) count += test(cells[i]) ? 1 : 0;
  return count;
}

// "Smith, John" and "shoe|42" are parted too, but always in two, and seldom into fewer names.
bool elements_recur(const IdList& cells, char separator) {
  IdList elements;
  Index all = 0;
  Index shortest = kLargestDimension;
  Index longest = 0;
  for (Index i = 0; i < cells.size(); ++i) {
    Index length = 0;
    for (Elements list(cells[i], separator); const auto element = list.next(); ++length)
      elements.add(*element);
    all += length;
    shortest = std::min(shortest, length);
    longest = std::max(longest, length);
  }
  if ((shortest == 2 && longest == 2) || 3 * all < 4 * cells.size()) return false;
  const bool is_tight =
      separator != ' ' && cells.text().find(std::string{separator, ' '}) == std::string::npos;
  return elements.size() < cells.size() || (is_tight && 2 * all >= 3 * elements.size());
}

}  // namespace

std::optional<char> list_separator(const IdList& cells, Lists lists) {
  const auto most_are = [&](auto test) { return 2 * count_cells(cells, test) > cells.size(); };
  if (most_are(is_marked_list)) return ',';
  if (most_are([](std::string_view cell) { return cell.starts_with(kFastTextLabel); })) {
    return cells.text().find(' ') == std::string::npos && lists == Lists::kIfPlain
               ? std::nullopt
               : std::optional(' ');
  }
  for (const char separator : {'|', ',', ';', ' '}) {
    if (cells.text().find(separator) == std::string::npos) continue;
    const Lists needed = separator == ' ' ? Lists::kCertain : Lists::kExpected;
    if (lists >= needed ||
        ((separator != ' ' || lists == Lists::kExpected) && elements_recur(cells, separator)))
      return separator;
  }
  return {};
}

TagLists::TagLists(const IdList& names, char separator, const IdList* known) {
  IdList tags;
  std::vector<std::pair<Index, std::int32_t>> entries;
  for (Index i = 0; i < names.size(); ++i) {
    const bool is_whole = known != nullptr && known->find(names[i]) >= 0;
    for (Elements list(names[i], is_whole ? '\0' : separator); auto tag = list.next();) {
      if (tag->starts_with(kFastTextLabel)) tag->remove_prefix(kFastTextLabel.size());
      if (!tag->empty()) entries.emplace_back(i, tags.add_id(*tag));
    }
  }
  const std::vector<std::int32_t> places = tags.sort();
  parsing::Coordinates ones("the lists of labels");
  for (const auto& [name, tag] : entries) ones.add(name, places[tag], 1);
  tags_of_names_ = ones.finish(names.size(), std::max<Index>(tags.size(), 1));
  if (tags.size() > 0) tags_ = std::make_shared<IdList>(std::move(tags));
}

Labels TagLists::split(const Labels& labels) const {
  parsing::Coordinates ones(labels.file);
  for (Index row = 0; row < labels.rows(); ++row) {
    const auto add_tags = [&](Index name) {
      for (const std::int32_t tag : tags_of_names_.columns_of(name)) ones.add(row, tag, 1);
    };
    if (labels.matrix) {
      std::ranges::for_each(labels.matrix->columns_of(row), add_tags);
    } else if (!std::isnan(labels.numbers[row])) {
      add_tags(static_cast<Index>(labels.numbers[row]));
    }
  }
  SparseMatrix matrix = ones.finish(labels.rows(), tags_of_names_.columns);
  std::ranges::fill(matrix.values, 1.0F);  // for a tag that is listed twice
  return {.file = labels.file,
          .matrix = std::make_shared<SparseMatrix>(std::move(matrix)),
          .saved_sparse = true,
          .states_width = false,
          .row_ids = labels.row_ids,
          .column_ids = tags_,
          .place_of_row = labels.place_of_row};
}

}  // namespace sparsetrain
