#include "model/description.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/utf8.hpp"
#include "encoding/table_encoding.hpp"
#include "model/id_tensors.hpp"

namespace sparsetrain {

// The members' names are the file's keys: renaming one changes the format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Units, common, columns, exponents)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Landmarks, rows, features, counts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LogEncoding, user, item, value, is_lists, is_binary,
                                   positive_only, time, half_life, has_dates)

namespace {

constexpr Names<Hashing, 2> kHashingNames{{{"ids", Hashing::kIds}, {"columns", Hashing::kColumns}}};

/// With its shortest digits, which a conversion to double would lengthen.
nlohmann::json short_number(float value) { return nlohmann::json::parse(fmt::format("{}", value)); }

nlohmann::json describe_layers(const Network& network) {
  nlohmann::json rates = nlohmann::json::array();
  for (const float rate : network.dropout) rates.push_back(short_number(rate));
  nlohmann::json layers = {{"features", network.features},
                           {"hidden", network.hidden},
                           {"activation", name_of(network.activation, kActivationNames)},
                           {"dropout", rates.size() == 1 ? rates.front() : rates}};
  if (network.norm != Norm::kNone) layers["norm"] = name_of(network.norm, kNormNames);
  if (network.input_dropout != 0) layers["input_dropout"] = short_number(network.input_dropout);
  if (network.normalize_rows) layers["normalize_rows"] = true;
  if (network.last_layer_transposed) layers["last_layer_transposed"] = true;
  if (network.tied)
    layers.update({{"tied", true}, {"temperature", short_number(network.temperature)}});
  if (network.log_counts) layers["log_counts"] = true;
  if (network.stated_only) layers["stated_only"] = true;
  if (network.recommends) layers["recommends"] = true;
  if (network.table_precision != TablePrecision::kFp32)
    layers["table_precision"] = name_of(network.table_precision, kTablePrecisionNames);
  return layers;
}

nlohmann::json describe_classes(const Network& network) {
  if (has_class_tensor(network)) return kOutputIdsTensor;
  nlohmann::json classes;
  for (const std::string& name : network.classes) {
    const auto number = nlohmann::json::parse(name, nullptr, false);
    classes.push_back(number.is_number() && number.dump() == name ? number : nlohmann::json(name));
  }
  return classes;
}

std::vector<std::string> described_classes(const nlohmann::json& described,
                                           const TensorFile& file) {
  std::vector<std::string> classes;
  if (described.is_string()) {
    const std::shared_ptr<const IdList> names = read_id_tensor(file, described);
    for (Index i = 0; i < names->size(); ++i) classes.emplace_back((*names)[i]);
    return classes;
  }
  for (const nlohmann::json& name : described) {
    classes.push_back(name.is_number() ? name.dump() : name.get<std::string>());
  }
  return classes;
}

nlohmann::json describe_table(const TableEncoding& table) {
  nlohmann::json columns;
  for (const TableColumn& column : table.columns) {
    nlohmann::json& described =
        columns.emplace_back(nlohmann::json{{"name", column.name},
                                            {"kind", name_of(column.kind, kColumnKindNames)},
                                            {"repeats", column.repeats}});
    if (column.kind == ColumnKind::kList) described["separator"] = std::string(1, column.separator);
    if (column.has_knots()) {
      described.update(
          {{"knots", column.knots}, {"ranks", column.ranks}, {"has_words", column.has_words}});
    }
  }
  return {{"columns", columns},   {"id", table.id},       {"width", table.width},
          {"is_vw", table.is_vw}, {"group", table.group}, {"time", table.time}};
}

std::shared_ptr<const TableEncoding> described_table(const nlohmann::json& described) {
  TableEncoding table{{},
                      described.at("id"),
                      described.at("width"),
                      described.at("is_vw"),
                      described.value("group", ""),
                      described.value("time", "")};
  IdList names;
  for (const nlohmann::json& each : described.at("columns")) {
    const TableColumn& column = table.columns.emplace_back(
        TableColumn{.name = each.at("name"),
                    .kind = parse_name(each.at("kind"), kColumnKindNames),
                    .separator = each.value("separator", ",")[0],
                    .knots = each.value("knots", std::vector<double>()),
                    .ranks = each.value("ranks", std::vector<double>()),
                    .has_words = each.value("has_words", false),
                    .repeats = each.at("repeats")});
    if (!column.is_possible() || names.add(column.name) + 1 != std::ssize(table.columns)) {
      refuse("its column {} is impossible.", shown_name(column.name));
    }
  }
  if (table.columns.empty() || table.width < 0) refuse("its table is impossible.");
  return std::make_shared<TableEncoding>(std::move(table));
}

void describe_encoding(const Network& network, nlohmann::json& description) {
  const Encoding& encoding = network.encoding;
  if (encoding.index_base) description["index_base"] = *encoding.index_base;
  if (encoding.hashing != Hashing::kNone) {
    description["hash_features"] = network.features;
    description["hashes"] = name_of(encoding.hashing, kHashingNames);
  }
  if (encoding.hashing == Hashing::kIds && !encoding.hashes_spellings) {
    description["hashes_plain_ids"] = true;
  }
  if (!encoding.landmarks.empty()) description["landmarks"] = encoding.landmarks;
  if (!encoding.sketch.empty()) description["sketch"] = encoding.sketch;
  if (encoding.validated_users > 0) description["validated_users"] = encoding.validated_users;
  if (encoding.feature_ids) description["feature_ids"] = kFeatureIdsTensor;
  if (encoding.output_ids) {
    description["output_ids"] = encoding.shares_items() ? kFeatureIdsTensor : kOutputIdsTensor;
  }
  if (encoding.table) description["table"] = describe_table(*encoding.table);
  if (!encoding.feature_units.are_ones()) description["feature_units"] = encoding.feature_units;
  if (!encoding.target_units.are_ones()) description["target_units"] = encoding.target_units;
  if (encoding.log != LogEncoding{}) description["log"] = encoding.log;
  for (Index i = 0; encoding.label_names && i < encoding.label_names->size(); ++i) {
    description["label_names"].push_back((*encoding.label_names)[i]);
  }
}

Encoding described_encoding(const nlohmann::json& description, const TensorFile& file,
                            const Network& network) {
  Encoding encoding;
  if (description.contains("index_base")) {
    const Index base = description.at("index_base");
    if (base != 0 && base != 1) refuse("its index base is {}, not 0 or 1.", base);
    encoding.index_base = static_cast<int>(base);
  }
  if (description.contains("hash_features")) {
    encoding.hashing = parse_name(description.at("hashes"), kHashingNames);
    if (description.at("hash_features") != network.features ||
        description.contains("feature_ids")) {
      refuse("its hashing does not go with its features.");
    }
    encoding.hashes_spellings =
        encoding.hashing == Hashing::kIds && !description.value("hashes_plain_ids", false);
  }
  if (description.contains("landmarks")) {
    description.at("landmarks").get_to(encoding.landmarks);
    if (!encoding.landmarks.are_possible(network.features)) refuse("its landmarks are impossible.");
  }
  if (description.contains("sketch")) description.at("sketch").get_to(encoding.sketch);
  if (!std::ranges::is_sorted(encoding.sketch)) refuse("its sketch is impossible.");
  if (description.contains("feature_ids")) {
    encoding.feature_ids = read_id_tensor(file, description.at("feature_ids"));
  }
  if (description.contains("output_ids")) {
    const nlohmann::json& name = description.at("output_ids");
    const bool shared = encoding.feature_ids && name == description.at("feature_ids");
    encoding.output_ids = shared ? encoding.feature_ids : read_id_tensor(file, name);
  }
  if (description.contains("table")) {
    encoding.table = described_table(description.at("table"));
    if (!encoding.feature_ids && encoding.hashing != Hashing::kIds)
      refuse("its table has no features.");
  }
  encoding.feature_units = description.value("feature_units", Units());
  encoding.target_units = description.value("target_units", Units());
  if (!encoding.feature_units.are_possible(network.features) ||
      !encoding.target_units.are_possible(network.label_columns) ||
      (!encoding.target_units.are_ones() && network.task != Task::kRegression))
    refuse("its units are impossible.");
  if (description.contains("log")) description.at("log").get_to(encoding.log);
  encoding.validated_users = description.value("validated_users", 0.0);
  if (encoding.log.half_life < 0 || encoding.validated_users < 0 || encoding.validated_users > 1)
    refuse("its half-life or its share of users is impossible.");
  if (description.contains("label_names")) {
    encoding.label_names =
        id_list_of(description.at("label_names").get<std::vector<std::string>>());
  }
  return encoding;
}

}  // namespace

nlohmann::json description_of(const Network& network) {
  nlohmann::json description = {{"network", describe_layers(network)},
                                {"task", name_of(network.task, kTaskNames)}};
  if (network.has_classes()) description["classes"] = describe_classes(network);
  if (network.label_columns != 0) description["label_columns"] = network.label_columns;
  if (network.loss != default_loss(network.task)) {
    description["loss"] = name_of(network.loss, kLossNames);
  }
  if (network.huber_delta != 1) description["huber_delta"] = short_number(network.huber_delta);
  describe_encoding(network, description);
  if (!network.metadata.empty()) description["metadata"] = network.metadata;
  return description;
}

Network described_network(const nlohmann::json& description, const TensorFile& file) {
  const nlohmann::json& layers = description.at("network");
  const nlohmann::json& rates = layers.at("dropout");
  Network network{
      .features = layers.at("features"),
      .hidden = layers.at("hidden"),
      .activation = parse_name(layers.at("activation"), kActivationNames),
      .dropout = rates.is_array() ? rates.get<std::vector<float>>()
                                  : std::vector<float>{rates.get<float>()},
      .task = parse_name(description.at("task"), kTaskNames),
      .label_columns = description.value("label_columns", Index{0}),
      .huber_delta = description.value("huber_delta", 1.0F),
      .norm = layers.contains("norm") ? parse_name(layers.at("norm"), kNormNames) : Norm::kNone,
      .input_dropout = layers.value("input_dropout", 0.0F),
      .normalize_rows = layers.value("normalize_rows", false),
      .last_layer_transposed = layers.value("last_layer_transposed", false),
      .tied = layers.value("tied", false),
      .temperature = layers.value("temperature", 1.0F),
      .log_counts = layers.value("log_counts", false),
      .stated_only = layers.value("stated_only", false),
      .recommends = layers.value("recommends", false),
      .table_precision = parse_name(layers.value("table_precision", "fp32"), kTablePrecisionNames)};
  network.loss = description.contains("loss") ? parse_name(description.at("loss"), kLossNames)
                                              : default_loss(network.task);
  if (network.has_classes()) network.classes = described_classes(description.at("classes"), file);
  network.encoding = described_encoding(description, file, network);
  if (description.contains("metadata")) description.at("metadata").get_to(network.metadata);
  network.validate();
  validate_ids(network);
  return network;
}

void read_description(const std::string& file, const std::string& text, int newest_version,
                      const std::function<void(nlohmann::json&)>& read) {
  try {
    auto description = nlohmann::json::parse(text);
    const Index version = description.at("format_version");
    if (version < 1 || version > newest_version) {
      refuse("it has format version {}, and this release reads 1 to {}. Upgrade sparsetrain.",
             version, newest_version);
    }
    read(description);
  } catch (const nlohmann::json::exception& error) {
    refuse_file(file, "its description is damaged ({:?}). Copy it again.", error.what());
  } catch (const InputError& error) {
    refuse_file(file, "its description cannot be used: {}", error.what());
  }
}

}  // namespace sparsetrain
