#include "sparsetrain/predictor.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <fstream>
#include <numeric>
#include <random>

#include "dataset/dataset_info.hpp"
#include "kernels/cpu/kernels.hpp"
#include "reference/reference.hpp"
#include "sparsetrain/model.hpp"
#include "tests/serve/saved_model.hpp"
#include "tests/support/problem.hpp"

namespace sparsetrain::testing {
namespace {

using ::testing::ElementsAre;

Columns items_of(std::span<const Scored> best) {
  Columns items;
  for (const auto [item, score] : best) items.push_back(item);
  return items;
}

// Widths fall on both sides of each vector's, and one last layer takes more than one run of sums.
// Each activation meets each norm.
std::vector<Sizes> served_sizes() {
  std::vector<Sizes> all{
      {.hidden = {}, .classes = 2},
      {.hidden = {}, .classes = 21, .scaled = true},
      {.hidden = {64, 1}, .classes = 1, .loss = Loss::kMse},
      {.hidden = {37, 16, 5}, .classes = 7, .loss = Loss::kHuber, .norm = Norm::kBatch},
      {.hidden = {150},
       .classes = 70,
       .loss = Loss::kMultinomial,
       .scaled = true,
       .transposed = true},
      {.hidden = {3}, .classes = 3, .norm = Norm::kLayer, .transposed = true},
      {.hidden = {259, 12}, .classes = 197},
      {.features = 41, .hidden = {}, .classes = 2, .bf16_table = true},
      {.features = 41, .hidden = {}, .classes = 21, .bf16_table = true},
      {.features = 41, .hidden = {131, 6}, .classes = 4, .scaled = true, .bf16_table = true},
      {.hidden = {19}, .classes = 16'411, .loss = Loss::kSigmoid}};
  constexpr std::array kLosses{Loss::kSoftmax, Loss::kSigmoid, Loss::kMultinomial, Loss::kMae};
  for (int i = 0; i < 18; ++i) {
    all.push_back({.hidden = {45, 20},
                   .classes = 2 + 3 * i,
                   .activation = static_cast<Activation>(i / 3),
                   .dropout = 0.3F,
                   .loss = kLosses[i % 4],
                   .norm = static_cast<Norm>(i % 3),
                   .input_dropout = 0.2F,
                   .scaled = i % 5 == 0});
  }
  for (Sizes& sizes : all) {
    sizes.rows = sizes.classes > 1000 ? 2 : 5;
    sizes.most_nonzeros = 30;
  }
  return all;
}

double farthest_from(std::span<const float> values, const reference::Matrix& expected, Index row) {
  EXPECT_EQ(std::ssize(values), expected.cols());
  double farthest = 0;
  for (Index i = 0; i < std::ssize(values); ++i) {
    const double gap = std::abs(values[i] - expected(row, i)) / (1 + std::abs(expected(row, i)));
    if (!(gap <= farthest)) farthest = std::isnan(gap) ? INFINITY : gap;
  }
  return farthest;
}

reference::Matrix exact_scores(Loss loss, const reference::Matrix& logits) {
  if (Objective{loss}.is_regression()) return logits;
  reference::Matrix powers = reference::mapped(logits, [](double x) { return std::exp(x); });
  for (Index row = 0; row < powers.rows(); ++row) {
    const std::span values(&powers(row, 0), powers.cols());
    const double total = std::reduce(values.begin(), values.end());
    for (double& power : values) power /= loss == Loss::kSigmoid ? 1 + power : total;
  }
  return powers;
}

TEST(Predictor, AgreesWithFloat64OnEveryInstructionSet) {
  for (const Sizes& sizes : served_sizes()) {
    Problem problem(sizes);
    Network& network = problem.network;
    network.normalize_rows = sizes.scaled;
    const Array<float> scales =
        network.normalize_rows ? unit_scales(problem.features) : Array<float>();
    problem.row_scales.assign(scales.begin(), scales.end());
    const SavedModel model(network);
    const reference::Tensors tensors = sizes.bf16_table
                                           ? reference::read_tensors(network, ModelFile(model.path))
                                           : reference::read_tensors(network, uneven_weights());
    reference::Trace exact(network, tensors, problem.examples(), problem.order,
                           {.training = false});
    for (int layer = 0; layer < network.layers(); ++layer) exact.forward(layer);
    const reference::Matrix& logits = exact.layers.back().outputs;
    const reference::Matrix scores = exact_scores(network.loss, logits);

    for (const std::int64_t set : cpu::usable_instruction_sets()) {
      SCOPED_TRACE(fmt::format("{} outputs, {}", network.outputs(), hwy::TargetName(set)));
      hwy::SetSupportedTargetsForTest(set);
      const Predictor predictor = model.open();
      hwy::SetSupportedTargetsForTest(0);
      Workspace workspace(predictor);
      for (Index i = 0; i < sizes.rows; ++i) {
        const SparseRow row{problem.features.columns_of(problem.order[i]),
                            problem.features.values_of(problem.order[i])};
        const std::vector<float> all = all_scores(predictor, row, workspace, {.logits = true});
        EXPECT_LT(farthest_from(all, logits, i), 1e-5);
        EXPECT_LT(farthest_from(all_scores(predictor, row, workspace), scores, i), 1e-5);

        Columns backwards(all.size());
        std::iota(backwards.rbegin(), backwards.rend(), 0);
        std::vector<float> buffer(all.size() + 200);
        const std::span<float> listed = predictor.scores_of(row, backwards, buffer, workspace);
        std::ranges::reverse(listed);
        EXPECT_LT(farthest_from(listed, scores, i), 1e-5);
        if (network.hidden.empty()) continue;
        EXPECT_LT(farthest_from(predictor.embed(row, buffer, workspace),
                                exact.layers.end()[-2].outputs, i),
                  1e-5);
      }
    }
  }
}

TEST(Predictor, AgreesWithModelOwnedOrMapped) {
  for (const Sizes& sizes : served_sizes()) {
    Problem problem(sizes);
    problem.network.normalize_rows = sizes.scaled;
    const SavedModel saved(problem.network);
    const SparseMatrix* features = &problem.features;
    const Dataset data = dataset_of(*features);
    const Index k = problem.network.outputs() > 5 ? 5 : 0;
    const Predictions expected = Model::open(saved.path, {.device = DeviceKind::kCpu, .threads = 1})
                                     .predict(data, {.top_k = k});
    const Predictor predictor = saved.open({.map = sizes.classes % 2 == 0});
    Workspace workspace;
    for (Index i = 0; i < sizes.rows; ++i) {
      const SparseRow row{features->columns_of(i), features->values_of(i)};
      std::vector<float> scores = all_scores(predictor, row, workspace);
      std::vector<Scored> best(k);
      if (k > 0) {
        EXPECT_TRUE(std::ranges::equal(items_of(predictor.top_k(row, best, workspace)),
                                       std::span(expected.items).subspan(i * k, k)));
        for (const auto [item, score] : best) EXPECT_FLOAT_EQ(score, scores[item]);
        scores.resize(k);
        std::ranges::transform(best, scores.begin(), &Scored::score);
      }
      EXPECT_THAT(
          scores,
          are_near(std::span(expected.values).subspan(i * expected.outputs, expected.outputs)));
    }
  }
}

TEST(Predictor, SumsRepeatsInAnyOrderBeforeItNormalizes) {
  std::mt19937 random(1);
  for (const bool normalizes : {false, true}) {
    Network network = recommender(12);
    network.normalize_rows = normalizes;
    const Predictor predictor = SavedModel(network).open();
    Workspace workspace(predictor);
    Columns all(12);
    std::iota(all.begin(), all.end(), 0);
    for (const int length : {0, 2, 12, 16, 17, 500}) {
      Columns columns;
      std::vector<float> values;
      std::vector<float> sums(12);
      for (int i = 0; i < length; ++i) {
        columns.push_back(static_cast<std::int32_t>(random() % 12));
        sums[columns.back()] += values.emplace_back(static_cast<float>(random() % 5) / 8 - 0.25F);
      }
      const std::pair given(columns, values);
      EXPECT_THAT(all_scores(predictor, {columns, values}, workspace),
                  are_near(all_scores(predictor, {all, sums}, workspace)));
      EXPECT_EQ(std::pair(columns, values), given);
    }
    EXPECT_THAT(
        all_scores(predictor, {Columns{4, 1, 4}}, workspace),
        are_near(all_scores(predictor, {Columns{1, 4}, std::vector{1.0F, 2.0F}}, workspace)));
  }
}

TEST(Predictor, RanksWhatIsLeftAndScoresCandidatesAlone) {
  // Without weights, the logits are the biases: 0, 1, 2, 0, 1, 2.
  const Edited biases([](const Tensor& tensor, Index i, float) {
    return tensor.is_matrix() ? 0 : static_cast<float>(i % 3);
  });
  const Predictor predictor = SavedModel(recommender(6), biases).open();
  Workspace workspace(predictor);
  std::array<Scored, 9> best;
  const Columns seen{5, 1, 5, 2, 2};
  const std::vector<float> values{1, 1, 1, 1, -1};
  const auto top = [&](std::size_t k, const TopKOptions& options) {
    return items_of(predictor.top_k({seen, values}, std::span(best).first(k), workspace, options));
  };
  EXPECT_THAT(top(0, {}), ElementsAre());
  EXPECT_THAT(top(3, {}), ElementsAre(2, 4, 0));
  EXPECT_THAT(top(3, {.logits = true, .include_seen = true}), ElementsAre(2, 5, 1));
  EXPECT_EQ(best[2].score, 1);
  EXPECT_THAT(top(9, {.exclude = seen}), ElementsAre(4, 0, 3));
  EXPECT_NEAR(best[0].score, std::exp(1) / (2 + 2 * std::exp(1) + 2 * std::exp(2)), 1e-6);
  EXPECT_THAT(top(9, {.exclude = Columns{0}, .exclude_seen = true}), ElementsAre(2, 4, 3));

  std::vector<float> scores(2);
  predictor.scores_of({}, Columns{4, 0}, scores, workspace);
  EXPECT_THAT(scores, are_near(std::vector{0.731059F, 0.268941F}));
  EXPECT_TRUE(predictor.scores_of({}, {}, {}, workspace).empty());
}

TEST(Predictor, TakesIdsAsTheCommandTakesThemFromAFile) {
  struct Case {
    Encoding encoding;
    std::string file;
    std::vector<std::string_view> ids;
    Index ignored;
  };
  const auto known = std::make_shared<IdList>();
  for (int i = 0; i < 50; ++i) known->add(i == 9 ? "film" : std::to_string(7 * i));
  const std::string huge = "18446744073709551615";
  const std::vector<Case> cases{
      {{.index_base = 1}, "a 0:1 1:1 50:1 51:1\n", {"0", "1", "50", "51"}, 2},
      {{.index_base = 0}, "a 0:1 49:1 50:1\n", {"49", "0", "50"}, 1},
      {{.hashing = Hashing::kIds}, "a 0:1 " + huge + ":1\n", {huge, "0"}, 0},
      {{.index_base = 1, .hashing = Hashing::kIds}, "a 1:1 777:1\n", {"777", "1"}, 0},
      {{.hashing = Hashing::kIds},
       "row,column,value\nu,film,1\nu,07,1\nu,7,1\n",
       {"film", "07", "7"},
       0},
      {{.feature_ids = known},
       "row,column,value\nu,film,1\nu,07,1\nu,7,1\n",
       {"film", "07", "7"},
       1},
      {{.feature_ids = known}, "row,column,value\nu,14,1\nu,15,1\n", {"14", "15"}, 1}};
  for (const auto& [encoding, file, ids, ignored] : cases) {
    SCOPED_TRACE(file);
    const SavedModel saved(
        {.features = 50, .classes = {"a", "b", "c"}, .normalize_rows = true, .encoding = encoding});
    const Predictor predictor = saved.open();
    Model model = Model::open(saved.path, {.device = DeviceKind::kCpu, .threads = 1});
    std::ofstream(saved.path) << file;
    const Predictions expected = model.predict(
        load_dataset(saved.path, {}, {.model = model.schema(), .allow_unknown = true}));
    Workspace workspace(predictor);
    EXPECT_THAT(all_scores(predictor, {.ids = ids}, workspace), are_near(expected.values));
    EXPECT_EQ(workspace.ignored(), ignored);
    EXPECT_EQ(expected.ignored.nonzeros, ignored);
    if (ids.front() == "film") continue;
    std::vector<std::uint64_t> numbers(ids.size());
    std::ranges::transform(ids, numbers.begin(),
                           [](auto id) { return std::stoull(std::string(id)); });
    EXPECT_THAT(all_scores(predictor, {.numeric_ids = numbers}, workspace),
                are_near(expected.values));
    EXPECT_EQ(workspace.ignored(), ignored);
  }
}

TEST(Predictor, NamesAndFindsItsOutputs) {
  const Predictor items = SavedModel(recommender(1024)).open({.map = true});
  for (std::int32_t i = 0; i < 1024; ++i)
    EXPECT_EQ(items.find_output("item" + std::to_string(i)), i);
  EXPECT_EQ(items.output_name(7), "item7");
  EXPECT_FALSE(items.find_output("7"));
  EXPECT_TRUE(items.ranks_its_features());

  const Predictor binary =
      SavedModel(
          {.features = 1, .task = Task::kBinary, .classes = {"no", "yes"}, .loss = Loss::kSigmoid})
          .open();
  EXPECT_EQ(binary.output_name(0), "yes");
  EXPECT_FALSE(binary.find_output("no"));
  EXPECT_FALSE(binary.ranks_its_features());

  Network plain = recommender(3);
  plain.encoding = {};
  const Predictor numbered = SavedModel(plain).open();
  EXPECT_EQ(numbered.output_name(2), "");
  EXPECT_EQ(numbered.find_output("2"), 2);
  EXPECT_FALSE(numbered.find_output("3"));
  EXPECT_TRUE(numbered.ranks_its_features());
  EXPECT_TRUE(SavedModel({.features = 2, .classes = {"0", "1"}}).open().ranks_its_features());
  EXPECT_FALSE(SavedModel({.features = 2, .classes = {"1", "2"}}).open().ranks_its_features());
}

TEST(Predictor, RefusesBadCallsAndGoesOn) {
  const Predictor linear = SavedModel({.features = 5, .classes = {"a", "b", "c"}}).open();
  Workspace workspace(linear);
  const Columns good{0, 4};
  const std::vector<float> before = all_scores(linear, {good}, workspace);
  const auto score = [&](const SparseRow& row) { all_scores(linear, row, workspace); };
  std::vector<float> two(2);
  std::array<Scored, 2> best;
  const std::vector<std::uint64_t> numbers{1};
  expect_refusal([&] { score({Columns{0, 5}}); }, "column 5, but the model's features are 0 to 4");
  expect_refusal([&] { score({Columns{-1}}); }, "column -1");
  expect_refusal([&] { score({good, std::vector{1.0F}}); }, "1 values for 2 features");
  expect_refusal([&] { score({.values = two}); }, "2 values for 0 features");
  expect_refusal([&] { score({good, std::vector{1.0F, NAN}}); }, "Value 1 of the row is nan");
  expect_refusal([&] { score({good, std::vector{-INFINITY, 1.0F}}); }, "is -inf");
  expect_refusal([&] { score({Columns(99, 1), std::vector(99, 3e38F)}); }, "sums are not finite");
  expect_refusal([&] { score({.columns = good, .numeric_ids = numbers}); }, "more than one of");
  expect_refusal([&] { linear.scores({}, two, workspace); }, "holds 2 numbers, but needs 3");
  expect_refusal([&] { linear.scores_of({}, good, two, workspace); }, "candidate is output 4");
  expect_refusal([&] { linear.scores_of({}, Columns{0, 1, 1}, two, workspace); }, "needs 3");
  expect_refusal([&] { linear.top_k({}, best, workspace, {Columns{-1}}); },
                 "exclusion is output -1");
  expect_refusal([&] { linear.top_k({}, best, workspace, {.exclude_seen = true}); }, "same items");
  expect_refusal([&] { linear.embed({}, two, workspace); }, "no embedding");
  expect_refusal([&] { SavedModel(recommender(2)).open().embed({}, two, workspace); }, "needs 8");
  expect_refusal([&] { linear.output_name(3); }, "outputs are 0 to 2");
  EXPECT_EQ(all_scores(linear, {good}, workspace), before);
}

TEST(Predictor, LeavesTheFloatingPointModeAndTheThreadsAsTheyWere) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const SavedModel model(recommender(5));
  const auto threads_before = threads();
  std::fesetround(FE_UPWARD);
  const Predictor predictor = model.open();
  Workspace workspace(predictor);
  const Columns seen{1, 2};
  std::array<Scored, 2> best;
  std::array<float, 8> embedding{};
  all_scores(predictor, {seen}, workspace);
  predictor.top_k({seen}, best, workspace);
  predictor.embed({seen}, embedding, workspace);
  expect_refusal([&] { all_scores(predictor, {Columns{5}}, workspace); }, "column 5");
  const volatile float tiny = 1e-30F;
  const volatile float denormal = tiny * 1e-10F;
  const volatile float rounded = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_NE(std::bit_cast<std::uint32_t>(float{denormal}), 0U);
  EXPECT_GT(float{rounded}, 1);
  EXPECT_LE(threads(), threads_before);  // An earlier test's may still be leaving.
}

}  // namespace
}  // namespace sparsetrain::testing
