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
  room.own_columns.reserve(count());
  room.candidate.reserve(features_ + features_ / 4 + 1);
  room.columns.reserve(features_);
  room.values.reserve(features_);
}

void FieldReader::find_places(const Fields& fields, Index count, Index first_place,
                              std::span<Index> places) const {
  for (Index i = 0; i < count; ++i) {
    const std::int32_t column = names_.find(fields[i].name);
    if (column >= 0 && std::exchange(places[column], first_place + i) >= 0) {
      refuse("The row has the field {} twice. Give it once.", shown_name(names_[column]));
    }
  }
}

Entry* FieldReader::add_cell(Index column, const Field& field, std::span<Entry> sums, Entry* end,
                             Index& unknown) const {
  if (!encoder_) return end;
  NumberText digits;
  const std::string_view cell = std::visit(CellText{digits}, field.value);
  const auto outcome = encoder_->encode(column, cell, [&](std::int32_t feature, float value) {
    if (end == sums.data() + sums.size()) end = sum_repeats(sums.data(), end);
    *end++ = {feature, value};
  });
  if (outcome == CellEncoder::Outcome::kUnreadable)
    refuse("The row's {}.", encoder_->complaint(column, cell));
  unknown += outcome == CellEncoder::Outcome::kUnknown ? 1 : 0;
  return end;
}

FieldReader::Context FieldReader::encode_context(const Fields& context, const Fields& candidates,
                                                 Index count, std::span<Entry> sums,
                                                 EncodedFields& room, Index& unknown) const {
  if (!encoder_)
    refuse("This model was not trained on a table. Give the row's columns or ids, and no fields.");
  if (count < 1 || candidates.count % count != 0) {
    refuse("{} fields do not make {} candidates. Give each the same fields.", candidates.count,
           count);
  }
  Context made{.own_columns = 0, .fields_each = candidates.count / count};
  const std::span places(room.places.data(), names_.size());
  std::ranges::fill(places, -1);
  find_places(context, context.count, 0, places);
  find_places(candidates, made.fields_each, context.count, places);
  // A column that is simply absent is more often misspelt than missing.
  if (const auto absent = std::ranges::find(places, -1); absent != places.end()) {
    refuse("The row lacks the field {}. If its value is missing, give it with none.",
           shown_name(names_[absent - places.begin()]));
  }
  unknown = 0;
  Entry* end = sums.data();
  for (std::int32_t column = 0; column < names_.size(); ++column) {
    if (places[column] < context.count) {
      end = add_cell(column, context[places[column]], sums, end, unknown);
    } else {
      places[column] -= context.count;
      room.own_columns[made.own_columns++] = column;
    }
  }
  made.entries = {sums.data(), sum_repeats(sums.data(), end)};
  return made;
}

std::span<const Entry> FieldReader::encode_candidate(const Context& context,
                                                     const Fields& candidates, Index candidate,
                                                     EncodedFields& room, Index& unknown) const {
  Entry* end = room.candidate.data();
  for (const std::int32_t column : std::span(room.own_columns.data(), context.own_columns)) {
    const Field field = candidates[candidate * context.fields_each + room.places[column]];
    if (field.name != candidates[room.places[column]].name) {
      refuse("Candidate {} has the field {} where the first has {}. Give all in one order.",
             candidate, shown_name(field.name), shown_name(names_[column]));
    }
    end = add_cell(column, field, room.candidate, end, unknown);
  }
  return {room.candidate.data(), sum_repeats(room.candidate.data(), end)};
}

SparseRow FieldReader::encode(const Fields& fields, std::span<Entry> sums, EncodedFields& room,
                              Index& unknown) const {
  const std::span entries = encode_context(fields, Fields::of({}), 1, sums, room, unknown).entries;
  std::ranges::transform(entries, room.columns.begin(), &Entry::index);
  std::ranges::transform(entries, room.values.begin(), &Entry::value);
  return {{room.columns.data(), entries.size()}, {room.values.data(), entries.size()}};
}

}  // namespace sparsetrain::serve
