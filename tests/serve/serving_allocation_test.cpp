#include <gtest/gtest.h>

#include <array>

#include "sparsetrain/sparsetrain.h"
#include "tests/serve/table_model.hpp"
#include "tests/support/allocations.hpp"

namespace sparsetrain::testing {
namespace {

// From the first call on, with rows, exclusions, candidates and lists far longer than the model.
TEST(Serving, AllocatesNothing) {
  std::vector<Network> networks(3, recommender(100));
  networks[1].encoding = {.hashing = Hashing::kIds};
  networks[1].norm = Norm::kLayer;
  networks[1].last_layer_transposed = true;
  networks[2].encoding = {.index_base = 1};
  networks[2].normalize_rows = false;
  networks[2].loss = Loss::kSigmoid;

  constexpr std::size_t kLong = 5000;
  std::vector<std::int32_t> columns(kLong);
  std::vector<std::uint64_t> numbers(kLong);
  for (std::size_t i = 0; i < kLong; ++i) {
    numbers[i] = columns[i] = static_cast<std::int32_t>(i * 37 % 90);
  }
  const std::array texts{"item3", "an id that is too long for a short string", "12", "item3"};
  const std::vector<std::string_view> ids(texts.begin(), texts.end());
  const std::array<SparseRow, 4> rows{
      {{.columns = columns}, {.numeric_ids = numbers}, {.ids = ids}, {}}};
  std::vector<float> scores(kLong);
  std::vector<Scored> best(kLong);

  for (const Network& network : networks) {
    const SavedModel model(network);
    const long at_start = allocations;
    LivePredictor live(model.open({.map = network.last_layer_transposed}));
    Workspace workspace(live.get());
    const Predictor same_size = model.open();
    sparsetrain_predictor* c_predictor = nullptr;
    sparsetrain_workspace* c_workspace = nullptr;
    ASSERT_EQ(sparsetrain_open(model.path.c_str(), 0, &c_predictor), SPARSETRAIN_OK);
    ASSERT_EQ(sparsetrain_workspace_create(c_predictor, &c_workspace), SPARSETRAIN_OK);

    const long before = allocations;
    for (const SparseRow& row : rows) {
      const Predictor predictor = live.replace(same_size);
      predictor.scores(row, scores, workspace);
      predictor.scores_of(row, columns, scores, workspace);
      predictor.embed(row, scores, workspace);
      const TopKOptions options{.exclude = columns, .exclude_seen = predictor.ranks_its_features()};
      for (const auto [item, score] : live.get().top_k(row, best, workspace, options)) {
        predictor.find_output(predictor.output_name(item));
      }
    }
    const sparsetrain_row c_row{.count = texts.size(), .ids = texts.data()};
    const auto status =
        sparsetrain_scores(c_predictor, &c_row, scores.data(), kLong, c_workspace, 0);
    EXPECT_EQ(allocations - before, 0);
    EXPECT_GT(before, at_start);
    EXPECT_EQ(status, SPARSETRAIN_OK);
    sparsetrain_workspace_free(c_workspace);
    sparsetrain_close(c_predictor);
  }
}

TEST(Serving, EncodesATablesRowWithoutAllocating) {
  std::string words(5000, 'x');
  for (int i = 0; i < 5000; ++i) words += " Red blue";
  for (const Index hash_features : {0, 7}) {
    const TableModel model(hash_features);
    const Predictor predictor = model.saved.open();
    Workspace workspace(predictor);
    std::array<float, 1> score{};
    const long before = allocations;
    for (Index row = 0; row < TableModel::kRows; ++row) {
      auto fields = model.fields(row);
      if (row % 2 == 0) fields[1].value = fields[4].value = words;
      if (row % 3 == 0) fields[3].value = "$1,234.5";
      predictor.scores(predictor.encode(fields, workspace), score, workspace);
    }
    EXPECT_EQ(allocations - before, 0);
    EXPECT_NEAR(score[0], model.expected.back(), 0.02);
  }
}

}  // namespace
}  // namespace sparsetrain::testing
