#include "tools/json_output.hpp"

#include <iostream>
#include <nlohmann/json.hpp>

namespace sparsetrain::command {
namespace {

using Json = nlohmann::ordered_json;

// A file's name need not be UTF-8.
void print(Json object, const Remarks& remarks = {}) {
  if (!remarks.notes.empty() && !object.contains("notes")) object["notes"] = remarks.notes;
  if (!remarks.warnings.empty()) object["warnings"] = remarks.warnings;
  std::cout << object.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
}

Json counts_of(const Ignored& ignored) {
  return {{"features", ignored.features},
          {"nonzeros", ignored.nonzeros},
          {"labels", ignored.labels},
          {"label_rows", ignored.label_rows}};
}

template <class T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// A list, since names that are not UTF-8 may print alike.
Json labels_of(const LabelSummary& labels) {
  Json balance = Json::array();
  for (const auto& [name, rows] : labels.balance)
    balance.push_back({{"name", name}, {"rows", rows}});
  return {{"task", name_of(labels.task, kTaskNames)},
          {"outputs", labels.outputs},
          {"unlabelled_rows", labels.unlabelled_rows},
          {"balance", balance}};
}

Json fields_of(const std::vector<ColumnSummary>& fields) {
  Json list = Json::array();
  for (const ColumnSummary& field : fields) {
    Json& described = list.emplace_back(Json{{"name", field.name}, {"role", field.role}});
    if (!field.reason.empty()) described["reason"] = field.reason;
    if (field.features > 0) described["features"] = field.features;
  }
  return list;
}

}  // namespace

void print_json(const DataSummary& data) {
  Json object{
      {"format", data.format},
      {"rows", data.rows},
      {"columns", data.columns},
      {"nonzeros", data.nonzeros},
      {"sum", data.sum},
      {"min", data.least},
      {"max", data.greatest},
      {"density", data.density()},
      {"empty_rows", data.empty_rows},
      {"row_lengths",
       {{"min", data.shortest_row}, {"median", data.median_row}, {"max", data.longest_row}}},
      {"index_base", value_or_null(data.index_base)},
      {"has_ids", data.has_ids},
      {"labels", data.labels ? labels_of(*data.labels) : Json()},
      {"data_bytes", data.data_bytes},
      {"training_bytes", value_or_null(data.training_bytes)},
      {"notes", data.notes}};
  if (!data.fields.empty()) object["fields"] = fields_of(data.fields);
  print(object, {data.notes, data.warnings});
}

void print_json(const ModelSummary& model) {
  Json object{
      {"format", name_of(model.kind, kModelKindNames)},
      {"features", model.schema.features},
      {"hidden", model.network.hidden},
      {"norm", name_of(model.network.norm, kNormNames)},
      {"outputs", model.outputs},
      {"parameters", model.parameters},
      {"table_precision", name_of(model.network.table_precision.value_or(TablePrecision::kFp32),
                                  kTablePrecisionNames)}};
  if (model.kind != ModelSummary::Kind::kBareWeights) {
    object.update({{"activation", name_of(model.network.activation, kActivationNames)},
                   {"task", name_of(model.schema.task, kTaskNames)},
                   {"loss", name_of(model.loss, kLossNames)},
                   {"classes", model.schema.classes},
                   {"normalize_rows", model.network.normalize_rows},
                   {"tied", model.network.tied.value_or(false)},
                   {"log_counts", model.network.log_counts.value_or(false)},
                   {"index_base", value_or_null(model.index_base)},
                   {"hash_features", model.hash_features > 0 ? Json(model.hash_features) : Json()},
                   {"has_feature_ids", model.has_feature_ids},
                   {"has_output_ids", model.has_output_ids}});
  }
  if (const auto fields = model.schema.fields(); !fields.empty())
    object["fields"] = fields_of(fields);
  if (model.kind == ModelSummary::Kind::kCheckpoint) {
    object.update({{"steps", model.steps}, {"epochs", model.epochs}, {"finished", model.finished}});
  }
  print(object);
}

void print_json(const Conversion& done, const std::string& output, const Remarks& remarks) {
  print({{"rows", done.rows},
         {"columns", done.columns},
         {"nonzeros", done.nonzeros},
         {"output", output},
         {"notes", done.notes}},
        remarks);
}

void print_json(const Explanation& found, const Remarks& remarks) {
  Json object{{"rows", found.rows}, {"importance", Json::array()}};
  for (const Attribution& part : found.importance)
    object["importance"].push_back({{"name", part.name}, {"value", part.value}});
  if (const auto& row = found.row) {
    Json& described =
        object["row"] = {{"output", row->output}, {"base", row->base}, {"score", row->score}};
    for (const Attribution& part : row->contributions)
      described["contributions"].push_back(
          {{"name", part.name}, {"value", part.value}, {"input", part.input}});
  }
  if (!found.ignored.message.empty()) object["ignored"] = counts_of(found.ignored);
  print(object, remarks);
}

void print_json(const Evaluation& scores, const Remarks& remarks) {
  Json object{{"rows", scores.rows}, {"loss", scores.loss}};
  for (const auto& [name, value] : scores.metrics) object[name] = value;
  if (scores.ranked_rows) object["ranked_rows"] = *scores.ranked_rows;
  if (!scores.ignored.message.empty()) object["ignored"] = counts_of(scores.ignored);
  print(object, remarks);
}

void print_json(const Predictions& predictions, const std::string& output, const Remarks& remarks) {
  Json object{{"rows", predictions.rows}, {"outputs", predictions.outputs}, {"output", output}};
  if (!predictions.ignored.message.empty()) object["ignored"] = counts_of(predictions.ignored);
  print(object, remarks);
}

void print_json(const IndexReport& index, const Remarks& remarks) {
  print({{"index", index.path.string()},
         {"items", index.items},
         {"breadth", index.breadth},
         {"queries", index.queries},
         {"recall", index.recall},
         {"approximate_seconds", index.approximate_seconds},
         {"exact_seconds", index.exact_seconds}},
        remarks);
}

void print_json(const std::string& cpu, const GpuSurvey& survey) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json gpus = Json::array();
  for (const Gpu& gpu : survey.gpus) {
    gpus.push_back({{"index", gpu.ordinal},
                    {"name", gpu.name},
                    {"compute_capability", gpu.compute_capability},
                    {"memory", gpu.memory},
                    {"problem", or_null(gpu.problem)}});
  }
  print({{"cpu", cpu}, {"gpus", gpus}, {"problem", or_null(survey.problem)}});
}

void print_json(const ParityReport& report, const Remarks& remarks) {
  Json devices = Json::array();
  for (const DeviceParity& device : report.devices) {
    Json tensors = Json::array();
    for (const Discrepancy& tensor : device.tensors) {
      tensors.push_back({{"layer", tensor.layer},
                         {"tensor", tensor.tensor},
                         {"error", tensor.error},
                         {"bound", tensor.bound}});
    }
    devices.push_back(
        {{"device", device.device}, {"relu_flips", device.relu_flips}, {"tensors", tensors}});
  }
  Json object{{"rows", report.rows}, {"agrees", report.agrees()}, {"devices", devices}};
  if (!report.ignored.message.empty()) object["ignored"] = counts_of(report.ignored);
  print(object, remarks);
}

}  // namespace sparsetrain::command
