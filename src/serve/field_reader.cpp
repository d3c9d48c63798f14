#include "serve/field_reader.hpp"

#include "base/errors.hpp"
#include "base/utf8.hpp"
#include "serve/row_reader.hpp"

namespace sparsetrain::serve {
namespace {

struct CellText {
  NumberText& digits;

  std::string_view operator()(std::monostate /*missing*/) const { return ""; }
  std::string_view operator()(std::string_view text) const { return parsing::trimmed(text); }
  std::string_view operator()(auto number) const { return spelling_of(number, digits); }
};

}  // namespace

FieldReader::FieldReader(const Network& network) : features_(network.features) {
  const Encoding& encoding = network.encoding;
  if (!encoding.table) return;
  encoder_.emplace(encoding.table, encoding.feature_ids.get(), features_);
  for (const TableColumn& column : encoding.table->columns) names_.add(column.name);
}

const std::string& FieldReader::name(Index field) const {
  if (!encoder_ || field < 0 || field >= count())
    refuse("There is no field {} among the model's {}.", field, count());
  return encoder_->table().columns[field].name;
}

void FieldReader::reserve(EncodedFields& room) const {
  if (!encoder_) return;
  room.places.reserve(count());
  room.columns.reserve(features_);
  room.values.reserve(features_);
}

// A column that is simply absent is more often misspelt than missing.
void FieldReader::find_places(const Fields& fields, std::span<Index> places) const {
  std::ranges::fill(places, -1);
  for (Index i = 0; i < fields.count; ++i) {
    const std::int32_t column = names_.find(fields.at(fields.first, i).name);
    if (column >= 0 && std::exchange(places[column], i) >= 0) {
      refuse("The row has the field {} twice. Give it once.", shown_name(names_[column]));
    }
  }
  if (const auto absent = std::ranges::find(places, -1); absent != places.end()) {
    refuse("The row lacks the field {}. If its value is missing, give it with none.",
           shown_name(names_[absent - places.begin()]));
  }
}

SparseRow FieldReader::encode(const Fields& fields, std::span<Entry> sums, EncodedFields& room,
                              Index& unknown) const {
  if (!encoder_)
    refuse("This model was not trained on a table. Give the row's columns or ids, and no fields.");
  const std::span places(room.places.data(), count());
  find_places(fields, places);
  unknown = 0;
  Entry* end = sums.data();
  for (Index column = 0; column < count(); ++column) {
    NumberText digits;
    const std::string_view cell =
        std::visit(CellText{digits}, fields.at(fields.first, places[column]).value);
    const auto outcome = encoder_->encode(column, cell, [&](std::int32_t feature, float value) {
      if (end == sums.data() + sums.size()) end = sum_repeats(sums.data(), end);
      *end++ = {feature, value};
    });
    if (outcome == CellEncoder::Outcome::kUnreadable)
      refuse("The row's {}.", encoder_->complaint(column, cell));
    unknown += outcome == CellEncoder::Outcome::kUnknown ? 1 : 0;
  }
  const std::span entries(sums.data(), sum_repeats(sums.data(), end));
  std::ranges::transform(entries, room.columns.begin(), &Entry::index);
  std::ranges::transform(entries, room.values.begin(), &Entry::value);
  return {{room.columns.data(), entries.size()}, {room.values.data(), entries.size()}};
}

}  // namespace sparsetrain::serve
