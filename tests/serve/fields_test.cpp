#include "sparsetrain/sparsetrain.h"
#include "tests/serve/table_model.hpp"

namespace sparsetrain::testing {
namespace {

float score_of(const Predictor& predictor, std::span<const Field> fields, Workspace& workspace) {
  return all_scores(predictor, predictor.encode(fields, workspace), workspace).front();
}

TEST(Fields, ScoreAsTheRowsOfAFileDo) {
  for (const Index hash_features : {0, 5, 300}) {
    const TableModel model(hash_features);
    Workspace workspace;
    for (const Predictor& predictor : model.predictors) {
      ASSERT_EQ(predictor.fields(), 5);
      EXPECT_EQ(predictor.field_name(1), "age");
      for (Index row = 0; row < TableModel::kRows; ++row) {
        EXPECT_NEAR(score_of(predictor, model.fields(row), workspace), model.expected[row], 0.02)
            << row;
      }
    }
    EXPECT_GT(std::ranges::max(model.expected) - std::ranges::min(model.expected), 100);
  }
}

TEST(Fields, TakeAValueInAnyForm) {
  const TableModel model;
  const Predictor predictor = model.saved.open();
  Workspace workspace;
  const auto with = [&](Index place, decltype(Field::value) value) {
    auto fields = model.fields(3);
    fields[place].value = value;
    return score_of(predictor, fields, workspace);
  };
  EXPECT_EQ(with(3, 9.0), with(3, " 9.0 "));
  EXPECT_EQ(with(3, std::int64_t{9}), with(3, "9"));
  EXPECT_NE(with(3, 9.5), with(3, "9"));
  EXPECT_EQ(with(4, {}), with(4, "NA"));
  EXPECT_EQ(with(4, {}), with(4, double{NAN}));
  EXPECT_EQ(with(2, "a|c"), with(2, "[\"c\", \"a\"]"));
  EXPECT_EQ(with(0, "2024-03-13T09:30:00+01:00"), with(0, "2024-03-13 08:30"));

  auto fields = model.fields(3);
  fields[4].value = "a new city";
  predictor.encode(fields, workspace);
  EXPECT_EQ(workspace.ignored(), 1);
}

TEST(Fields, AreRefusedByName) {
  const TableModel model;
  const Predictor predictor = model.saved.open();
  Workspace workspace;
  const auto with = [&](const Field& field) {
    return [&, field] {
      auto fields = model.fields(0);
      fields[3] = field;
      predictor.encode(fields, workspace);
    };
  };
  expect_refusal(with({"agee", 3.0}), "lacks the field age");
  expect_refusal(with({"city", "x"}), "the field city twice");
  expect_refusal(with({"age", "old"}), "column age holds numbers");
  expect_refusal([&] { SavedModel(recommender(3)).open().encode(model.fields(0), workspace); },
                 "not trained on a table");
}

TEST(Fields, AreTakenFromC) {
  const TableModel model;
  sparsetrain_predictor* predictor = nullptr;
  sparsetrain_workspace* workspace = nullptr;
  ASSERT_EQ(sparsetrain_open(model.saved.path.c_str(), 0, &predictor), SPARSETRAIN_OK);
  ASSERT_EQ(sparsetrain_workspace_create(predictor, &workspace), SPARSETRAIN_OK);
  EXPECT_EQ(sparsetrain_fields(predictor), 5);
  EXPECT_STREQ(sparsetrain_field_name(predictor, 0), "city");
  EXPECT_EQ(sparsetrain_field_name(predictor, 5), nullptr);

  const auto& cell = model.cells[11];
  const std::array<sparsetrain_field, 5> fields{{{"age", nullptr, 60},
                                                 {"city", nullptr, NAN},
                                                 {"tags", cell[3].c_str()},
                                                 {"note", cell[4].c_str()},
                                                 {"day", cell[5].c_str()}}};
  sparsetrain_row row;
  float score = 0;
  EXPECT_EQ(sparsetrain_encode(predictor, fields.data(), 4, &row, workspace),
            SPARSETRAIN_BAD_INPUT);
  EXPECT_EQ(sparsetrain_encode(predictor, fields.data(), 5, &row, workspace), SPARSETRAIN_OK);
  EXPECT_EQ(sparsetrain_scores(predictor, &row, &score, 1, workspace, 0), SPARSETRAIN_OK);
  EXPECT_NEAR(score, model.expected[11], 0.02);
  sparsetrain_workspace_free(workspace);
  sparsetrain_close(predictor);
}

}  // namespace
}  // namespace sparsetrain::testing
