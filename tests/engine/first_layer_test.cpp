#include "engine/first_layer.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "engine/train_config.hpp"
#include "tests/support/problem.hpp"

namespace sparsetrain::testing {
namespace {

TEST(FirstLayerPath, FollowsTheShareOfFeaturesThatABatchTouches) {
  const Problem problem({.rows = 1000, .features = 100});
  EXPECT_EQ(choose_first_layer({}, problem.batches(500)).path, FirstLayer::kDense);
  EXPECT_EQ(choose_first_layer({}, problem.batches(4)).path, FirstLayer::kTouched);
  EXPECT_EQ(choose_first_layer({{.beta2 = 0.95}}, problem.batches(4)).path, FirstLayer::kDense);
}

TEST(FirstLayerPath, IsDenseWhereNoClosedFormExistsAndSaysWhy) {
  const Problem problem({.rows = 1000, .features = 100});
  for (const auto& [training, word] : {std::pair{TrainConfig{{.kind = Optimizer::kNadam}}, "nadam"},
                                       {TrainConfig{.objective = {.l2 = 0.1}}, "penalty"}}) {
    const FirstLayerChoice choice = choose_first_layer(training, problem.batches(4));
    EXPECT_EQ(choice.path, FirstLayer::kDense);
    EXPECT_NE(choice.reason.find(word), std::string::npos) << choice.reason;
  }
  const TrainConfig touched{.objective = {.l2 = 0.1, .penalize = Penalize::kTouched}};
  EXPECT_EQ(choose_first_layer(touched, problem.batches(500)).path, FirstLayer::kTouched);
}

TEST(FirstLayerPath, ShardingPaysWhereAStepUpdatesManyRowsForEachOfItsOwn) {
  const auto pays = [](Index most_nonzeros) {
    const Problem problem({.features = 100'000, .most_nonzeros = most_nonzeros});
    return choose_first_layer({}, problem.batches(50)).sharding_pays;
  };
  EXPECT_TRUE(pays(40));
  EXPECT_FALSE(pays(2));
}

TEST(FirstLayerPath, ADenseGradientIsShardedWhereThatExchangesLess) {
  const Problem problem({.rows = 1000, .features = 100});
  const TrainConfig dense{{.first_layer = FirstLayer::kDense}};
  EXPECT_TRUE(choose_first_layer(dense, problem.batches(90)).sharding_pays);
  EXPECT_FALSE(choose_first_layer(dense, problem.batches(110)).sharding_pays);
}

TEST(FirstLayerPath, RowsMayIdleOnlyWhereTheClosedFormIsAccurate) {
  for (const double beta1 : {0.5, 0.9, 0.95, 0.99}) {
    for (const double beta2 : {0.99, 0.995, 0.999, 0.9999}) {
      // The worst case: sqrt(v) and epsilon are equal, here both 1.
      double steps = 0;
      double drift = 0;
      double scaled_drift = 0;
      for (int j = 1; j < 5000; ++j) {
        steps += std::pow(beta1, j) / (std::pow(beta2, j / 2.0) + 1);
        drift += std::pow(beta1, j);
        scaled_drift += std::pow(beta1 / std::sqrt(beta2), j);
      }
      const double error = std::abs(drift / (drift / scaled_drift + 1) / steps - 1);
      const TrainConfig training{{.beta1 = beta1, .beta2 = beta2}};
      EXPECT_EQ(training.why_rows_cannot_idle().empty(), error <= 1e-5) << beta1 << " " << beta2;
    }
  }
}

}  // namespace
}  // namespace sparsetrain::testing
