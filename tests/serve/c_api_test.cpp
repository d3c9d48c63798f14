#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <numeric>
#include <thread>

#include "sparsetrain/sparsetrain.h"
#include "tests/serve/saved_model.hpp"

extern "C" std::int32_t best_unseen_from_c(const char* path, const char* const* ids,
                                           std::size_t count);

namespace sparsetrain::testing {
namespace {

class CApi : public ::testing::Test {
 protected:
  CApi() {
    EXPECT_EQ(
        sparsetrain_open(model.path.c_str(), SPARSETRAIN_MAP | SPARSETRAIN_VERIFY, &predictor),
        SPARSETRAIN_OK);
    EXPECT_EQ(sparsetrain_workspace_create(predictor, &workspace), SPARSETRAIN_OK);
  }
  ~CApi() override {
    sparsetrain_workspace_free(workspace);
    sparsetrain_close(predictor);
  }

  static void expect_bad(sparsetrain_status status, const char* words) {
    EXPECT_EQ(status, SPARSETRAIN_BAD_INPUT) << words;
    EXPECT_THAT(sparsetrain_last_error(), ::testing::HasSubstr(words));
  }

  const SavedModel model{recommender(30)};
  sparsetrain_predictor* predictor = nullptr;
  sparsetrain_workspace* workspace = nullptr;
  const std::array<const char*, 3> ids{"item9", "unknown", "item2"};
  const std::array<std::int32_t, 2> columns{9, 2};
  std::vector<float> scores = std::vector<float>(30);
};

TEST_F(CApi, VectorsFiltersAndSimilarItemsAgreeWithTheScores) {
  const sparsetrain_row row{.count = 2, .columns = columns.data()};
  sparsetrain_scores(predictor, &row, scores.data(), 30, workspace, SPARSETRAIN_LOGITS);
  std::array<float, 9> user{};
  std::array<float, 9> item{};
  ASSERT_EQ(sparsetrain_vector_size(predictor), 9);
  sparsetrain_user_vector(predictor, &row, user.data(), 9, workspace);
  sparsetrain_item_vector(predictor, 4, item.data(), 9);
  EXPECT_NEAR(std::inner_product(user.begin(), user.end(), item.begin(), 0.0), scores[4], 1e-5);
  expect_bad(sparsetrain_item_vector(predictor, 30, item.data(), 9), "30");

  const std::array<std::int32_t, 4> only{7, 2, 4, 11};
  const sparsetrain_filter filter{only.data(), 4, &only[3], 1};
  std::array<sparsetrain_scored, 5> best{};
  std::size_t found = 0;
  sparsetrain_top_k_among(predictor, &row, &filter, best.data(), 5, &found, workspace,
                          SPARSETRAIN_LOGITS);
  ASSERT_EQ(found, 2U);
  EXPECT_EQ(best[0].item, scores[4] > scores[7] ? 4 : 7);
  EXPECT_NEAR(best[0].score, std::max(scores[4], scores[7]), 1e-5);
  sparsetrain_top_k_among(predictor, &row, &filter, best.data(), 5, &found, workspace,
                          SPARSETRAIN_INCLUDE_SEEN);
  EXPECT_EQ(found, 3U);
  sparsetrain_similar(predictor, 4, &filter, best.data(), 5, &found, workspace, 0);
  ASSERT_EQ(found, 2U);
  EXPECT_EQ(best[0].item + best[1].item, 7 + 2);
  expect_bad(sparsetrain_similar(predictor, 4, nullptr, best.data(), 5, &found, workspace,
                                 SPARSETRAIN_APPROXIMATE),
             "index");
}

TEST_F(CApi, AnswersAsThePredictorDoes) {
  const Predictor same = model.open();
  Workspace own(same);
  const std::array values{1.0F, 5.0F, 2.0F};
  const std::array known_values{1.0F, 2.0F};
  const sparsetrain_row row{.count = 3, .values = values.data(), .ids = ids.data()};
  const SparseRow same_row{columns, known_values};

  ASSERT_EQ(sparsetrain_scores(predictor, &row, scores.data(), 30, workspace, 0), SPARSETRAIN_OK);
  EXPECT_EQ(scores, all_scores(same, same_row, own));
  EXPECT_EQ(sparsetrain_ignored(workspace), 1);
  sparsetrain_scores_of(predictor, &row, columns.data(), scores.data(), 2, workspace,
                        SPARSETRAIN_LOGITS);
  EXPECT_FLOAT_EQ(scores[1], all_scores(same, same_row, own, {.logits = true})[2]);

  std::vector<float> embedding(sparsetrain_embedding_size(predictor));
  sparsetrain_embed(predictor, &row, embedding.data(), 8, workspace);
  EXPECT_TRUE(std::ranges::equal(embedding, same.embed(same_row, scores, own)));

  std::array<sparsetrain_scored, 40> best{};
  std::array<Scored, 1> first;
  std::size_t found = 0;
  sparsetrain_top_k(predictor, &row, columns.data(), 2, best.data(), 40, &found, workspace,
                    SPARSETRAIN_LOGITS);
  same.top_k(same_row, first, own, {.exclude = columns, .logits = true});
  EXPECT_EQ(found, 28U);
  EXPECT_EQ(std::pair(best[0].item, best[0].score), std::pair(first[0].item, first[0].score));
  same.top_k({columns}, first, own, {.exclude = columns});
  EXPECT_EQ(best_unseen_from_c(model.path.c_str(), ids.data(), 3), first[0].item);

  const char* name = nullptr;
  std::size_t length = 0;
  sparsetrain_output_name(predictor, 12, &name, &length);
  EXPECT_EQ(std::string(name, length), "item12");
  EXPECT_EQ(sparsetrain_find_output(predictor, "item12"), 12);
  EXPECT_EQ(sparsetrain_find_output(predictor, "item30"), -1);
  EXPECT_EQ(sparsetrain_features(predictor), 30);
  EXPECT_EQ(sparsetrain_outputs(predictor), 30);
}

TEST_F(CApi, TurnsRefusalsIntoAStatusAndEachThreadsOwnText) {
  sparsetrain_predictor* other = predictor;
  expect_bad(sparsetrain_open("no such model", 0, &other), "no such model: cannot open");
  EXPECT_EQ(other, nullptr);
  expect_bad(sparsetrain_open(nullptr, 0, &other), "`path`");
  expect_bad(sparsetrain_open(model.path.c_str(), SPARSETRAIN_LOGITS, &other), "flags 4");

  const auto score = [&](const sparsetrain_row& row, std::size_t capacity = 30) {
    return sparsetrain_scores(predictor, &row, scores.data(), capacity, workspace, 0);
  };
  const char* const no_id = nullptr;
  const sparsetrain_row empty{};
  EXPECT_EQ(score(empty), SPARSETRAIN_OK);
  expect_bad(score(empty, 29), "needs 30");
  expect_bad(score({.count = 1}), "no columns");
  expect_bad(score({.count = 1, .ids = &no_id}), "null pointer");
  expect_bad(score({.count = 1, .columns = columns.data(), .ids = ids.data()}), "more than one");
  expect_bad(sparsetrain_embed(nullptr, &empty, scores.data(), 30, workspace), "`predictor`");
  expect_bad(sparsetrain_embed(predictor, nullptr, scores.data(), 30, workspace), "`row`");
  expect_bad(sparsetrain_embed(predictor, &empty, nullptr, 30, workspace), "`embedding`");
  expect_bad(sparsetrain_embed(predictor, &empty, scores.data(), 30, nullptr), "`workspace`");
  std::thread([] { EXPECT_STREQ(sparsetrain_last_error(), ""); }).join();
}

}  // namespace
}  // namespace sparsetrain::testing
