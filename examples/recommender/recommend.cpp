#include "recommend.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include <limits>
#include <string>
#include <utility>
#include <vector>

namespace recommender {
namespace {

namespace st = sparsetrain;
using nlohmann::json;

constexpr std::size_t kDefaultK = 10;
constexpr const char* kAnId = "a string or a whole number";

json parse_object(std::string_view text) {
  json request;
  try {
    request = json::parse(text);
  } catch (const json::exception& error) {
    throw st::InputError(std::string("the body is not JSON: ") + error.what());
  }
  if (!request.is_object()) throw st::InputError(R"(send an object, as in {"columns": [3, 17]}.)");

  constexpr std::array<std::string_view, 9> kKeys{"columns",      "ids",  "values", "times",  "k",
                                                  "exclude_seen", "only", "except", "context"};
  for (const auto& entry : request.items()) {
    if (std::ranges::find(kKeys, entry.key()) == kKeys.end()) {
      throw st::InputError('"' + entry.key() +
                           "\" is not one of columns, ids, values, times, k, exclude_seen, only, "
                           "except and context.");
    }
  }
  return request;
}

/// Empty if the key is absent. `convert` gives nothing for an element that is not `expected`.
template <class T>
std::vector<T> read_list(const json& request, const std::string& key, const char* expected,
                         std::optional<T> (*convert)(const json&)) {
  std::vector<T> list;
  if (!request.contains(key)) return list;
  if (!request[key].is_array()) throw st::InputError(key + " must be an array.");
  for (const json& element : request[key]) {
    std::optional<T> value = convert(element);
    if (!value) {
      throw st::InputError(key + '[' + std::to_string(list.size()) + "] must be " + expected + '.');
    }
    list.push_back(std::move(*value));
  }
  return list;
}

std::optional<std::int32_t> as_column(const json& element) {
  constexpr std::uint64_t kGreatest = std::numeric_limits<std::int32_t>::max();
  if (!element.is_number_unsigned() || element.get<std::uint64_t>() > kGreatest) return {};
  return element.get<std::int32_t>();
}

std::optional<std::string> as_id(const json& element) {
  if (element.is_string()) return element.get<std::string>();
  if (element.is_number_integer()) return element.dump();
  return {};
}

std::optional<float> as_value(const json& element) {
  if (!element.is_number()) return {};
  return element.get<float>();
}

std::size_t read_k(const json& request, std::size_t max_k) {
  if (!request.contains("k")) return std::min(kDefaultK, max_k);
  const std::size_t k = request["k"].is_number_unsigned() ? request["k"].get<std::size_t>() : 0;
  if (k < 1 || k > max_k) {
    throw st::InputError("k must be a whole number from 1 to " + std::to_string(max_k) + '.');
  }
  return k;
}

bool read_exclude_seen(const json& request, const st::Predictor& predictor) {
  if (!request.contains("exclude_seen")) return predictor.ranks_its_features();
  if (!request["exclude_seen"].is_boolean()) {
    throw st::InputError("exclude_seen must be true or false.");
  }
  return request["exclude_seen"].get<bool>();
}

std::optional<double> as_time(const json& element) {
  if (!element.is_number()) return {};
  return element.get<double>();
}

/// Items that the model lacks cannot be recommended anyway, so they are passed over.
std::vector<std::int32_t> read_items(const json& request, const std::string& key,
                                     const st::Predictor& predictor) {
  std::vector<std::int32_t> items;
  for (const std::string& id : read_list(request, key, kAnId, as_id)) {
    if (const auto item = predictor.find_output(id)) items.push_back(*item);
  }
  return items;
}

/// The cells refer to the request.
std::vector<st::Field> read_context(const json& request) {
  std::vector<st::Field> cells;
  if (!request.contains("context")) return cells;
  if (!request["context"].is_object()) throw st::InputError("context must be an object.");
  for (const auto& [name, value] : request["context"].get_ref<const json::object_t&>()) {
    st::Field& cell = cells.emplace_back(st::Field{name});
    if (value.is_string()) {
      cell.value = std::string_view(value.get_ref<const std::string&>());
    } else if (value.is_number_unsigned() &&
               value.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max()) {
      throw st::InputError("context's " + name +
                           " is too large for a number. Send it as a string.");
    } else if (value.is_number_integer()) {
      cell.value = value.get<std::int64_t>();
    } else if (value.is_number()) {
      cell.value = value.get<double>();
    } else if (!value.is_null()) {
      throw st::InputError("context's " + name + " must be a string, a number or null.");
    }
  }
  return cells;
}

/// The second stage. One call scores all items, and sums the context's features once.
void rank(std::span<st::Scored> items, const st::Predictor& retriever, const st::Predictor& ranker,
          std::span<const st::Field> context, std::string_view item_column) {
  std::vector<st::Field> cells;
  for (const st::Scored& each : items) {
    st::Field& cell = cells.emplace_back(st::Field{item_column, std::int64_t{each.item}});
    if (const std::string_view id = retriever.output_name(each.item); !id.empty()) cell.value = id;
  }
  thread_local st::Workspace workspace;
  std::vector<float> scores(items.size());
  ranker.score_candidates(context, cells, std::ssize(items), scores, workspace);
  for (std::size_t i = 0; i < items.size(); ++i) items[i].score = scores[i];
  std::ranges::sort(items, {}, [](st::Scored each) { return std::pair(-each.score, each.item); });
}

}  // namespace

json recommend(const st::Predictor& retriever, const std::optional<st::Predictor>& ranker,
               std::string_view request, const Stages& stages) {
  const json fields = parse_object(request);
  if (fields.contains("columns") == fields.contains("ids")) {
    throw st::InputError("give the history as either columns or ids.");
  }
  if (fields.contains("context") && !ranker)
    throw st::InputError("a context is for a ranker, and this service has none.");
  const auto columns = read_list(fields, "columns", "a column's number, from 0", as_column);
  const auto ids = read_list(fields, "ids", kAnId, as_id);
  const auto values = read_list(fields, "values", "a number", as_value);
  const auto times = read_list(fields, "times", "a number", as_time);
  for (const std::string key : {"values", "times"}) {
    if (fields.contains(key) && fields[key].size() != columns.size() + ids.size())
      throw st::InputError(key + " must have one number for each of the columns or ids.");
  }
  const std::vector<std::string_view> id_views(ids.begin(), ids.end());
  const st::SparseRow history{
      .columns = columns, .values = values, .ids = id_views, .times = times};
  const auto allowed = read_items(fields, "only", retriever);
  const auto barred = read_items(fields, "except", retriever);
  const bool exclude_seen = read_exclude_seen(fields, retriever);
  st::TopKOptions options{.exclude = barred,
                          .exclude_seen = exclude_seen,
                          .include_seen = !exclude_seen,
                          .approximate = retriever.has_index()};
  if (fields.contains("only")) options.only = allowed;

  thread_local st::Workspace workspace;
  const std::size_t k = read_k(fields, stages.max_k);
  std::vector<st::Scored> room(ranker ? std::max(k, stages.shortlist) : k);
  const std::span best = retriever.top_k(history, room, workspace, options);
  if (ranker) rank(best, retriever, *ranker, read_context(fields), stages.item_column);
  json items = json::array();
  for (const auto [item, score] : best.first(std::min(k, best.size()))) {
    json& entry = items.emplace_back(json{{"item", item}, {"score", score}});
    if (const std::string_view id = retriever.output_name(item); !id.empty()) entry["id"] = id;
  }
  return {{"items", std::move(items)}, {"ignored", workspace.ignored()}};
}

}  // namespace recommender
