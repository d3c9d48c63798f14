#include "benchmarks/common/workload_files.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "dataset/targets.hpp"
#include "dataset/task.hpp"
#include "io/formats.hpp"
#include "io/formats/sparse_npz.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain::benchmark {

Workload::Workload(const std::filesystem::path& folder, const std::string& name)
    : features(read_npz(open_bytes(folder / (name + ".npz"))).matrix),
      order(all_rows(features.rows)) {
  shuffle_rows(order, 0);
  const auto settings = nlohmann::json::parse(std::ifstream(folder / (name + ".json")));
  const Labels labels =
      read_labels(folder / (name + (settings.at("label_draws") == 0 ? ".npy" : "-labels.npz")));
  LabelStats stats;
  stats.add(labels, {});
  const Schema schema = schema_for(stats, choose_task(stats, {}), features.columns);
  network = {.features = schema.features,
             .hidden = settings.at("hidden"),
             .dropout = {settings.at("dropout").get<float>()},
             .task = schema.task,
             .classes = schema.classes,
             .label_columns = schema.label_columns,
             .loss = default_loss(schema.task)};
  targets = targets_for(labels, schema, network.loss);
  batch_size = settings.at("batch_size");
}

}  // namespace sparsetrain::benchmark
