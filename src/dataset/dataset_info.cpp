#include "dataset/dataset_info.hpp"

#include "base/errors.hpp"
#include "io/tables/headings.hpp"
#include "sparsetrain/text.hpp"

namespace sparsetrain {
namespace {

std::string_view likely_target(const std::vector<ColumnSummary>& fields) {
  std::string_view last_of_use;
  for (const ColumnSummary& field : fields) {
    if (!field.reason.empty()) continue;
    if (parsing::names_labels(field.name)) return field.name;
    last_of_use = field.name;
  }
  return last_of_use;
}

}  // namespace

std::vector<std::string> Dataset::Contents::ids_of(Range some) const {
  if (carried_ids) return carried_ids->read(some);
  std::vector<std::string> ids;
  for (Index row = some.begin; row_ids && row < some.end; ++row) ids.emplace_back((*row_ids)[row]);
  return ids;
}

const LabelStats& Dataset::Contents::required_labels() const {
  if (labels) return *labels;
  if (encoding.table) {
    refuse_file(file,
                "it has no column of labels{}. Name one with --target, as in --target {}, or give "
                "their file with --labels.{}",
                encoding.label_names
                    ? fmt::format(" called {}", shown_name((*encoding.label_names)[0]))
                    : "",
                shell_word(likely_target(fields)),
                encoding.label_names ? "" : " For a log, give --user and --item.");
  }
  refuse_file(file, "it holds no labels. Give their file with --labels.{}",
              row_ids ? fmt::format(" To train a recommender on it, give --labels {}. To evaluate "
                                    "one, give a log of later events.",
                                    file)
                      : "");
}

void scan_labels(DatasetInfo& data, std::optional<Task> forced, std::string_view weights_file) {
  std::optional<float> greatest_weight;
  data.labels_are_features = true;
  for (Index i = 0; i < std::ssize(data.source->chunks()); ++i) {
    const Chunk chunk = data.source->read(i, data.labels_are_features ? Need::kAll : Need::kLabels);
    const Labels* labels = chunk.labels.get();
    if (labels == nullptr && !chunk.weights) break;
    if (chunk.weights)
      greatest_weight =
          std::max(greatest_weight.value_or(0), std::ranges::max(chunk.weights->values));
    data.labels_are_features = data.labels_are_features && labels != nullptr && labels->matrix &&
                               labels->column_ids == data.encoding.feature_ids &&
                               are_equal(*labels->matrix, *chunk.features);
    if (labels != nullptr)
      (data.labels ? *data.labels : data.labels.emplace()).add(*labels, forced);
  }
  if (greatest_weight == 0)
    refuse_file(weights_file, "every weight is 0, so no row would count. Give some rows a weight.");
  data.labels_are_features = data.labels_are_features && data.labels;
  if (data.labels) data.task = choose_task(*data.labels, forced);
}

MatrixStats stats_of_features(const DatasetInfo& data) {
  MatrixStats stats;
  data.source->for_each_chunk(Need::kAll, [&](const Chunk& chunk) { stats.add(*chunk.features); });
  return stats;
}

}  // namespace sparsetrain
