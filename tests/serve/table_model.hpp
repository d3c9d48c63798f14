#pragma once

#include <fstream>

#include "sparsetrain/sparsetrain.hpp"
#include "tests/serve/saved_model.hpp"

namespace sparsetrain::testing {

/// A regression that was trained on a CSV file with every kind of column.
struct TableModel {
  static constexpr Index kRows = 90;

  explicit TableModel(Index hash_features = 0) {
    const std::filesystem::path csv = saved.path.string() + ".csv";
    std::string text = "price,city,age,tags,note,day\n";
    for (Index row = 0; row < kRows; ++row) {
      cells.push_back({std::to_string(1000 * (row % 7)),
                       row % 11 == 0 ? "" : "city " + std::to_string(row % 4),
                       std::to_string(row * row % 61), row % 2 == 0 ? "a|b|a" : "c",
                       "Red and blue " + std::to_string(row),
                       "2024-03-1" + std::to_string(row % 10) + " 08:30"});
      for (const std::string& cell : cells.back()) text += cell + ',';
      text.back() = '\n';
    }
    std::ofstream(csv) << text;
    const Dataset data = load_dataset(csv, {},
                                      {.task = Task::kRegression,
                                       .hash_features = hash_features,
                                       .columns = {.target = {"price"}}});
    Trainer trainer(data.schema(), {.network = {.hidden = {8}},
                                    .optimizer = {.lr = 0.02},
                                    .hardware = {.device = DeviceKind::kCpu}});
    trainer.fit(data, {.epochs = 3, .batch_size = 16});
    trainer.save(saved.path);
    expected = Model::open(saved.path, {.device = DeviceKind::kCpu})
                   .predict(load_dataset(csv, {}, {.model = trainer.schema()}))
                   .values;
    predictors = {saved.open(), saved.open({.map = true}), trainer.predictor()};
    std::filesystem::remove(csv);
  }

  /// In another order than the file's, and with the target.
  std::array<Field, 6> fields(Index row) const {
    const auto& cell = cells[row];
    return {{{"day", cell[5]},
             {"note", cell[4]},
             {"tags", cell[3]},
             {"age", std::int64_t{row * row % 61}},
             {"city", cell[1]},
             {"price", cell[0]}}};
  }

  const SavedModel saved{recommender(2)};
  std::vector<std::array<std::string, 6>> cells;
  std::vector<float> expected;
  std::vector<Predictor> predictors;  ///< copied, mapped and never saved
};

}  // namespace sparsetrain::testing
