// What every back end must answer to a Query, and how it keeps a copy of the weights.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>

#include "engine/data_parallel_engine.hpp"
#include "hardware/device_check.hpp"
#include "kernels/math/row_sums.hpp"
#include "sparse/reorder.hpp"
#include "tests/support/problem.hpp"
#include "tests/support/targets.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {
namespace {

class Scoring : public ::testing::TestWithParam<Target> {};

/// Few different values, so that many logits are equal. `spoiled` gives some that cannot be ranked.
class CoarseWeights final : public WeightSource {
 public:
  explicit CoarseWeights(bool spoiled) : spoiled_(spoiled) {}

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override {
    for (Index i = 0; i < std::ssize(values); ++i) {
      const std::uint64_t draw = subkey(tensor.position, first_row * tensor.width + i);
      values[i] = static_cast<float>(draw % 5) - 2;
      if (spoiled_ && !tensor.is_matrix() && i % 7 == 2) values[i] = i % 2 == 0 ? NAN : -INFINITY;
    }
  }

 private:
  bool spoiled_;
};

/// Row r lists every (r + 1)-th column, so the first lists all.
SparseMatrix thinning_lists(Index rows, Index width) {
  std::vector<std::int32_t> row_of;
  std::vector<std::int32_t> column_of;
  for (std::int32_t row = 0; row < rows; ++row) {
    for (std::int32_t column = 0; column < width; column += row + 1) {
      row_of.push_back(row);
      column_of.push_back(column);
    }
  }
  return group_by_row(rows, width, row_of, column_of, std::vector<float>(row_of.size(), 1));
}

std::vector<std::int32_t> ranking_by_sort(std::span<const float> scores,
                                          std::span<const std::int32_t> excluded, Index k) {
  std::vector<std::int32_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::int32_t i) {
    return !(scores[i] > -INFINITY) || std::ranges::binary_search(excluded, i);
  });
  std::ranges::sort(order, {}, [&](std::int32_t i) { return std::pair(-scores[i], i); });
  order.resize(k, kNoOutput);
  return order;
}

// On a GPU, the widths give a row part of a warp, a warp, and a block, with and without packs.
TEST_P(Scoring, RankingsAgreeWithASort) {
  for (const auto& [width, k] :
       {std::pair{3, 3}, {12, 5}, {37, 37}, {200, 70}, {301, 4}, {1028, 9}, {17001, 2}}) {
    const Problem problem({.rows = 5, .features = 9, .hidden = {}, .classes = width});
    const SparseMatrix excluded = thinning_lists(5, width);
    DataParallelEngine engine(GetParam().make_devices(2), problem.network, std::nullopt,
                              CoarseWeights(true));
    std::atomic<Index> seen = 0;
    const auto visit = [&](const ScoredRows& rows) {
      for (Index i = 0; i < rows.count; ++i, ++seen) {
        const std::span<const float> scores = rows.outputs.subspan(i * width, width);
        const auto expected =
            ranking_by_sort(scores, excluded.columns_of(problem.order[rows.first + i]), k);
        for (Index place = 0; place < k; ++place) {
          const Entry entry = rows.best[i * k + place];
          ASSERT_EQ(entry.index, expected[place]) << width << " wide, place " << place;
          ASSERT_TRUE(entry.index < 0 ? std::isnan(entry.value)
                                      : entry.value == scores[entry.index]);
        }
      }
    };
    engine.predict(problem.examples(), problem.order,
                   {.outputs = true, .top_k = k, .excluded = &excluded, .visit = visit},
                   Purpose::kLogits);
    EXPECT_EQ(seen, 5);
  }
}

TEST_P(Scoring, SumsAndHalfWinsAgreeWithTheirDefinitions) {
  for (const auto& [loss, width] :
       {std::pair{Loss::kSigmoid, 1}, {Loss::kSigmoid, 300}, {Loss::kMultinomial, 21}}) {
    constexpr Index kRows = 13;
    const bool is_softmax = loss == Loss::kMultinomial;
    const Problem problem(
        {.rows = kRows, .features = 9, .hidden = {}, .classes = width, .loss = loss});
    DataParallelEngine engine(GetParam().make_devices(3), problem.network, std::nullopt,
                              CoarseWeights(false));
    std::vector<float> scores(kRows * width, NAN);
    const auto visit = [&](const ScoredRows& rows) {
      const float* target_logit = rows.target_logits.data();
      for (Index i = 0; i < rows.count; ++i) {
        const std::span<const float> logits = rows.outputs.subspan(i * width, width);
        const RowSums& sums = rows.sums[i];
        double total = 0;
        for (const double logit : logits)
          total += is_softmax ? std::exp(logit) : std::log(1 + std::exp(logit));
        EXPECT_EQ(sums.largest, std::ranges::max(logits));
        EXPECT_EQ(sums.above_zero, std::ranges::count_if(logits, [](float x) { return x > 0; }));
        EXPECT_NEAR(sums.log_total, is_softmax ? std::log(total) - sums.largest : total, 1e-9);
        for (const std::int32_t column :
             problem.targets.columns_of(problem.order[rows.first + i])) {
          EXPECT_EQ(*target_logit++, logits[column]);
        }
        std::ranges::transform(logits, &scores[(rows.first + i) * width], [&](float logit) {
          return comparable_score(is_softmax, logit, sums);
        });
      }
      EXPECT_EQ(target_logit, rows.target_logits.data() + rows.target_logits.size());
    };
    engine.evaluate(problem.examples(), problem.order,
                    Query{.outputs = true, .sums = true, .visit = visit});

    // Output j's rivals are the scores of its first (j + 3) % 6 rows.
    std::vector<std::int32_t> output_of;
    std::vector<float> values;
    std::vector<std::uint64_t> expected(width);
    for (std::int32_t output = 0; output < width; ++output) {
      const auto first = std::ssize(values);
      for (Index rival = 0; rival < (output + 3) % 6; ++rival) {
        output_of.push_back(output);
        values.push_back(scores[rival * width + output]);
        for (Index row = 0; row < kRows; ++row) {
          const float score = scores[row * width + output];
          expected[output] += values.back() > score ? 2 : values.back() == score ? 1 : 0;
        }
      }
      std::sort(values.begin() + first, values.end());
    }
    const SparseMatrix rivals =
        group_by_row(width, 1, output_of, std::vector<std::int32_t>(values.size()), values);
    std::mutex mutex;
    std::vector<std::uint64_t> actual(width);
    const auto add = [&](std::span<const std::uint64_t> counts) {
      const std::scoped_lock lock(mutex);
      std::ranges::transform(actual, counts, actual.begin(), std::plus());
    };
    engine.evaluate(problem.examples(), problem.order,
                    Query{.rivals = &rivals, .add_half_wins = add});
    EXPECT_EQ(actual, expected) << width;
  }
}

TEST_P(Scoring, KeptWeightsAreCaughtUpAndStayAsTheyWere) {
  for (const Placement placement : {Placement::kMirrored, Placement::kSharded}) {
    const Problem problem({.rows = 40, .features = 101, .hidden = {8, 3}, .norm = Norm::kBatch});
    const Network& network = problem.network;
    DataParallelEngine engine(GetParam().make_devices(3), network,
                              TrainConfig{{.first_layer = FirstLayer::kTouched}}, InitialWeights(0),
                              placement);
    engine.keep_weights(InitialWeights(5));
    EXPECT_EQ(flatten(network, *engine.kept_weights()), flatten(network, InitialWeights(5)));
    engine.train(problem.batches(10));
    const std::vector<float> then = flatten(network, engine);
    engine.keep_weights();
    engine.train(problem.batches(10));
    EXPECT_NE(flatten(network, engine), then);
    EXPECT_EQ(flatten(network, *engine.kept_weights()), then);
    EXPECT_EQ(flatten(network, *engine.release_kept_weights()), then);
  }
}

// A sound GPU must never be refused, so rounding may use only a small part of what is allowed.
TEST_P(Scoring, TheStartUpCheckPassesByAWideMargin) {
  constexpr std::array kLosses{Loss::kSigmoid, Loss::kSoftmax, Loss::kMae, Loss::kMultinomial,
                               Loss::kMse};
  constexpr std::array kOptimizers{Optimizer::kAdam,    Optimizer::kSgd,   Optimizer::kAdagrad,
                                   Optimizer::kRmsprop, Optimizer::kAdamw, Optimizer::kNadam};
  constexpr std::array kNorms{Norm::kNone, Norm::kLayer, Norm::kBatch};
  constexpr std::array kPrecisions{Precision::kFp32, Precision::kBf16, Precision::kFp16,
                                   Precision::kTf32};
  const std::vector<std::vector<Index>> hiddens{{256}, {128, 64}, {}, {33, 5, 7}};
  const int cases = std::getenv("SPARSETRAIN_SLOW_TESTS") == nullptr ? 4 : 200;
  for (int number = 0; number < cases; ++number) {
    std::uint64_t key = subkey(std::hash<std::string>()(GetParam().name), number);
    const auto draw = [&](const auto& choices) {
      return choices[(key = scramble(key)) % choices.size()];
    };
    const auto chance = [&] { return draw(std::array{0.0, 0.0, 0.5}); };
    Network network{.hidden = draw(hiddens), .task = Task::kMultilabel, .loss = draw(kLosses)};
    const bool is_softmax = Objective{network.loss}.is_softmax();
    network.label_columns = draw(std::array{is_softmax ? 2 : 1, 3, 20, 5001});
    if (!network.hidden.empty()) network.norm = draw(kNorms);
    network.last_layer_transposed = is_softmax && !network.hidden.empty() && chance() > 0;
    TrainConfig training{{.kind = draw(kOptimizers), .clip_norm = chance()}, 0, {.l2 = chance()}};
    if (!training.has_first_moments())
      training.optimizer.momentum = training.optimizer.kind == Optimizer::kAdagrad ? 0 : chance();
    training.objective.penalize = Penalize::kTouched;
    const bool may_idle = training.why_rows_cannot_idle().empty();
    training.optimizer.first_layer = may_idle && (training.has_penalty() || chance() == 0)
                                         ? FirstLayer::kTouched
                                         : FirstLayer::kDense;
    if (!may_idle) training.objective.penalize = Penalize::kAll;
    training.objective.sampled_softmax = may_idle && network.last_layer_transposed ? 100 : 0;
    const EnginePlan plan{
        network,
        draw(std::array{Placement::kMirrored, Placement::kSharded}),
        training,
        {.batch_size = draw(std::array{1, 20, 20, network.label_columns > 20 ? 30 : 1024})}};
    std::vector<Device> devices = GetParam().make_devices(draw(std::array{1, 2}));
    EXPECT_LT(check_devices(devices, plan, kPrecisions[number % 4]), 0.1) << number;
  }
}

INSTANTIATE_TEST_SUITE_P(, Scoring, ::testing::ValuesIn(targets()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace sparsetrain::testing
