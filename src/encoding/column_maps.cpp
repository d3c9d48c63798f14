#include "encoding/column_maps.hpp"

#include <charconv>

namespace sparsetrain {
namespace {

ColumnMap by_table(Index size, const std::function<std::int32_t(Index)>& place_of) {
  std::vector<std::int32_t> places(size);
  for (Index column = 0; column < size; ++column) places[column] = place_of(column);
  return [places = std::move(places)](std::int32_t column) { return places[column]; };
}

}  // namespace

ColumnMap by_id(const IdList& ids, const IdList& known) {
  return by_table(ids.size(), [&](Index column) { return known.find(ids[column]); });
}

ColumnMap by_hash(const IdList* ids, Index columns, Index shift, bool hashes_spellings) {
  if (ids != nullptr) {
    return by_table(ids->size(), [&](Index column) {
      const std::string_view id = (*ids)[column];
      return hashed_column(hashes_spellings ? id : plain_id(id), columns);
    });
  }
  return [=](std::int32_t column) {
    const Index index = column + shift;
    return index < 0 ? -1 : hashed_column(static_cast<std::uint64_t>(index), columns);
  };
}

std::shared_ptr<const IdList> extended(std::shared_ptr<const IdList> ids, const IdList* more) {
  if (!ids || more == nullptr || count_known(*more, *ids) == more->size()) return ids;
  auto all = std::make_shared<IdList>(*ids);
  for (Index i = 0; i < more->size(); ++i) all->add_id((*more)[i]);
  return all;
}

Index count_known(const IdList& ids, const IdList& known) {
  if (&ids == &known) return ids.size();
  Index count = 0;
  for (Index i = 0; i < ids.size(); ++i) count += known.find(ids[i]) >= 0 ? 1 : 0;
  return count;
}

std::vector<Index> as_whole_numbers(const IdList& ids) {
  std::vector<Index> numbers;
  for (Index i = 0; i < ids.size(); ++i) {
    const std::string_view id = plain_id(ids[i]);
    Index number = -1;
    if (std::from_chars(id.begin(), id.end(), number).ptr != id.end() || number < 0) return {};
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace sparsetrain
