#include "explain/input_names.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/utf8.hpp"
#include "encoding/table_encoding.hpp"

namespace sparsetrain {
namespace {

/// The parts of an id such as "3=Private" or "0:knot7".
struct TableId {
  TableId(const Encoding& encoding, Index feature) : rest((*encoding.feature_ids)[feature]) {
    const std::size_t mark = std::min(rest.find_first_of("=:"), rest.size());
    const std::vector<TableColumn>& columns = encoding.table->columns;
    column = &columns[std::min<std::uint64_t>(whole_number_of(rest.substr(0, mark)).value_or(0),
                                              columns.size() - 1)];
    rest.remove_prefix(mark);
  }

  std::optional<double> knot() const {
    const auto number = rest.starts_with(":knot")
                            ? whole_number_of(rest.substr(std::size(":knot") - 1))
                            : std::nullopt;
    return number && *number < column->knots.size() ? std::optional(column->knots[*number])
                                                    : std::nullopt;
  }

  std::string amount_text(double amount) const {
    if (column->kind != ColumnKind::kDate || std::abs(amount) > 1e11)
      return fmt::format("{:.6g}", amount);
    return fmt::format("{:%F %R}", fmt::gmtime(static_cast<std::time_t>(amount)));
  }

  std::string feature_name() const {
    const std::optional<double> amount = knot();
    return amount ? fmt::format("{} near {}", column->name, amount_text(*amount))
                  : column->name + std::string(rest);
  }

  std::string_view rest;
  const TableColumn* column;
};

bool has_table_ids(const Encoding& encoding) { return encoding.table && encoding.feature_ids; }

/// Python's estimators store a DataFrame's.
std::vector<std::string> stored_feature_names(const Network& network) {
  const auto found = network.metadata.find("feature_names");
  const auto list =
      nlohmann::json::parse(found == network.metadata.end() ? "" : found->second, nullptr, false);
  const bool is_sound = list.is_array() && std::ranges::all_of(list, &nlohmann::json::is_string);
  return is_sound ? list.get<std::vector<std::string>>() : std::vector<std::string>();
}

}  // namespace

InputNames::InputNames(const Network& whole, const Excerpt& excerpt, bool by_feature)
    : whole_(whole), excerpt_(excerpt), by_column_(has_table_ids(whole.encoding) && !by_feature) {
  const Encoding& encoding = whole.encoding;
  const std::vector<std::string> stored = stored_feature_names(whole);
  const auto name_of_feature = [&](Index feature) {
    if (has_table_ids(encoding))
      return by_column_ ? TableId(encoding, feature).column->name
                        : TableId(encoding, feature).feature_name();
    if (encoding.feature_ids) return std::string((*encoding.feature_ids)[feature]);
    if (feature < std::ssize(stored)) return stored[feature];
    if (encoding.hashing != Hashing::kNone) return fmt::format("hash {}", feature);
    return std::to_string(feature + encoding.index_base.value_or(0));
  };
  std::map<std::string, Index> places;
  for (const std::int32_t feature : excerpt.origins()) {
    const auto [place, is_new] = places.emplace(name_of_feature(feature), count());
    if (is_new) names_.push_back(place->first);
    inputs_.push_back(place->second);
  }
}

std::string InputNames::value(Index input, const SparseMatrix& features, Index row) const {
  constexpr std::size_t kMostListed = 8;
  std::vector<std::string> values;
  std::optional<TableId> near;
  double amount = 0;
  for (Index k = features.offsets[row]; k < features.offsets[row + 1]; ++k) {
    if (inputs_[features.indices[k]] != input) continue;
    const Index feature = excerpt_.origins()[features.indices[k]];
    const float value = features.values[k] * whole_.encoding.feature_units.of(feature);
    if (!by_column_) return fmt::format("{}", value);
    const TableId id(whole_.encoding, feature);
    if (id.rest.starts_with('=')) values.emplace_back(id.rest.substr(1));
    if (id.rest == ":missing" || id.rest == ":other")
      values.emplace_back(id.rest == ":other" ? "(rare)" : "(missing)");
    if (const std::optional<double> knot = id.knot()) {
      near = id;
      amount += *knot * value;
    }
  }
  if (values.empty()) return near ? "about " + near->amount_text(amount) : by_column_ ? "" : "0";
  if (values.size() > kMostListed) {
    values.resize(kMostListed);
    values.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(values, ", "));
}

}  // namespace sparsetrain
