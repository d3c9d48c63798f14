#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "dataset/dataset_info.hpp"
#include "model/model_file.hpp"
#include "sparse/remap.hpp"
#include "sparsetrain/eigen.hpp"
#include "sparsetrain/sparsetrain.hpp"
#include "tests/support/problem.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Chunk chunk_of(const Dataset& data) { return data.contents().source->read(0, Need::kAll); }

class Views : public ::testing::Test {
 protected:
  ~Views() override { unlink(path.c_str()); }

  SparseView some(Range rows) const {
    return {x.columns, std::span(x.offsets).subspan(rows.begin, rows.size() + 1),
            std::span(x.indices.data(), x.nonzeros()), std::span(x.values.data(), x.nonzeros())};
  }

  Dataset labelled(Range rows) const {
    return view_dataset(some(rows), std::span(problem.classes).subspan(rows.begin, rows.size()));
  }

  std::vector<float> weights_of(const Trainer& trainer) const {
    trainer.save(path);
    const ModelFile file(path);
    return flatten(file.network(), file);
  }

  static void expect_refusal(const std::string& phrase, const SparseView& features,
                             const LabelView& labels = {}, const ViewOptions& weighing = {}) {
    EXPECT_THAT([&] { view_dataset(features, labels, weighing); },
                ::testing::ThrowsMessage<InputError>(HasSubstr(phrase)));
  }

  const Problem problem{{.rows = 60, .features = 2000}};
  const SparseMatrix& x = problem.features;
  const Schema schema{2000, Task::kMulticlass, {"0", "1", "2"}};
  const TrainerOptions options{.network = {.hidden = {8}, .initializer = Initializer::kHeNormal},
                               .optimizer = {.lr = 0.05, .warmup_steps = 6},
                               .hardware = {.threads = 1}};
  const std::filesystem::path path = ::testing::TempDir() + std::to_string(getpid()) + ".views";
};

TEST_F(Views, SortedFloatRowsAreNotCopied) {
  const Dataset data = labelled({10, 30});
  const SparseMatrix& seen = *chunk_of(data).features;
  EXPECT_EQ(seen.indices.data(), &x.indices[x.offsets[10]]);
  EXPECT_EQ(seen.values.data(), &x.values[x.offsets[10]]);
  EXPECT_EQ(data.nonzeros(), x.offsets[30] - x.offsets[10]);
}

// Constants lie in read-only memory, where a write would crash.
TEST_F(Views, DisorderIsMendedInACopy) {
  static constexpr std::array<std::int32_t, 4> kOffsets{0, 4, 4, 6};
  static constexpr std::array<std::int32_t, 6> kIndices{4, 1, 4, 2, 0, 0};
  static constexpr std::array<float, 6> kValues{1, 2, 3, 0, 5, -5};
  const Dataset data = view_dataset({5, kOffsets, kIndices, kValues});
  const SparseMatrix& seen = *chunk_of(data).features;
  EXPECT_THAT(std::span(seen.offsets), ElementsAre(0, 2, 2, 2));
  EXPECT_THAT(seen.columns_of(0), ElementsAre(1, 4));
  EXPECT_THAT(seen.values_of(0), ElementsAre(2, 4));

  const Dataset counts = view_dataset({5, kOffsets, kIndices});
  EXPECT_THAT(chunk_of(counts).features->values_of(0), ElementsAre(1, 1, 2));
}

TEST_F(Views, EigenMatricesOfEveryLayoutAgree) {
  Eigen::SparseMatrix<float, Eigen::RowMajor> by_rows(x.rows, x.columns);
  for (Index row = 0; row < x.rows; ++row) {
    for (Index k = x.offsets[row]; k < x.offsets[row + 1]; ++k) {
      by_rows.insert(row, x.indices[k]) = x.values[k];
    }
  }
  const auto is_x = [&](const Dataset& data) { return are_equal(*chunk_of(data).features, x); };
  ASSERT_FALSE(by_rows.isCompressed());
  EXPECT_TRUE(is_x(view_dataset(by_rows)));
  by_rows.makeCompressed();
  EXPECT_EQ(chunk_of(view_dataset(by_rows)).features->values.data(), by_rows.valuePtr());
  EXPECT_TRUE(is_x(view_dataset(by_rows)));
  EXPECT_EQ(view_dataset(by_rows.middleRows(10, 20)).nonzeros(), x.offsets[30] - x.offsets[10]);
  const Dataset outlives = view_dataset(Eigen::SparseMatrix<float>(by_rows));
  EXPECT_TRUE(is_x(outlives));
}

TEST_F(Views, LabelsOfEveryKindGiveTheirTask) {
  const SparseView three = some({0, 3});
  const std::vector<std::string> names{"dog", "cat", "dog"};
  EXPECT_THAT(view_dataset(three, names).schema().classes, ElementsAre("cat", "dog"));
  const std::vector<std::int64_t> huge{(std::int64_t{1} << 60) + 1, 7, -2};
  EXPECT_THAT(view_dataset(three, huge).schema().classes,
              ElementsAre("-2", "7", "1152921504606846977"));
  const std::vector<double> amounts{0.5, 1.25, -3, 0, 7, 2};
  EXPECT_EQ(view_dataset(three, std::span(amounts).first(3)).schema().task, Task::kRegression);
  const Dataset pairs = view_dataset(three, DenseView{2, amounts});
  EXPECT_EQ(pairs.schema().label_columns, 2);
  EXPECT_THAT(chunk_of(pairs).labels->matrix->values_of(1), ElementsAre(-3));
  const Dataset histories = view_dataset(three, three, {.task = Task::kMultilabel});
  EXPECT_EQ(chunk_of(histories).labels->matrix, chunk_of(histories).features);
}

TEST_F(Views, FaultsAreNamed) {
  using Ints = std::vector<std::int32_t>;
  using Floats = std::vector<float>;
  expect_refusal("its shape is (0, 5)", {5});
  expect_refusal("row 1 ends before it starts", {5, Ints{0, 2, 1}, Ints{0, 1}});
  expect_refusal("there are 2 indices", {5, Ints{0, 3}, Ints{0, 1}});
  expect_refusal("run from -1", {5, Ints{-1, 1}, Ints{0, 1}});
  expect_refusal("2 indices and 1 values", {5, Ints{0, 2}, Ints{0, 1}, Floats{1}});
  expect_refusal("row 1 has index 5", {5, Ints{0, 1, 2}, Ints{0, 5}});
  expect_refusal("row 0 has index -1", {5, Ints{0, 1}, Ints{-1}});
  expect_refusal("index 4294967296", {5, Ints{0, 1}, std::vector<std::int64_t>{1LL << 32}});
  expect_refusal("row 0, column 1 is NaN", {5, Ints{0, 1}, Ints{1}, Floats{NAN}});
  expect_refusal("3 rows", some({0, 3}), Ints{0, 1});
  expect_refusal("row 1 is inf", some({0, 2}), Floats{0, INFINITY});
  expect_refusal("do not fill rows", some({0, 2}), DenseView{2, Floats{0, 1, 1}});
  expect_refusal("weight of row 1", some({0, 2}), Ints{0, 1}, {.sample_weights = Floats{1, -1}});
}

TEST_F(Views, UpdatesBatchByBatchEqualOneFit) {
  Trainer whole(schema, options);
  const History history = whole.fit(
      labelled({0, 60}), {.epochs = 1, .batch_size = 2, .shuffle = false, .validation_split = 0});
  Trainer online(schema, options);
  double loss = 0;  // Two rows cannot hold all three classes.
  for (Index row = 0; row < 40; row += 2) loss += 2 * online.update(labelled({row, row + 2})).loss;
  loss += 20 * online.update(labelled({40, 60}), 2).loss;
  EXPECT_NEAR(loss / 60, history.epochs[0].loss, 1e-6);
  EXPECT_EQ(weights_of(online), weights_of(whole));
}

TEST_F(Views, UpdatesGoOnFromTheirCheckpoint) {
  Trainer first(schema, options);
  first.update(labelled({0, 30}), 10);
  first.save_checkpoint(path);
  TrainerOptions continued = options;
  continued.network = network_options_from(path);
  Trainer second(schema, continued);
  second.update(labelled({30, 60}), 10);
  EXPECT_THAT(
      [&] {
        Trainer(schema, options).fit(labelled({0, 30}), {.checkpoint = path, .resume = true});
      },
      ::testing::ThrowsMessage<InputError>(HasSubstr("--init")));

  first.update(labelled({30, 60}), 10);
  EXPECT_THAT(weights_of(second),
              ::testing::Pointwise(::testing::FloatNear(1e-5), weights_of(first)));
}

TEST_F(Views, AnUpdateThatOverflowsOrIsInterruptedChangesNoBit) {
  std::vector<float> huge(x.values.begin(), x.values.end());
  std::fill(huge.begin() + x.offsets[25], huge.begin() + x.offsets[26], 1e30F);
  SparseView spoilt = some({20, 30});
  spoilt.values = std::span<const float>(huge);
  const Dataset bad = view_dataset(spoilt, std::span(problem.classes).subspan(20, 10));
  std::vector<TrainerOptions> cases(5, options);
  cases[1].optimizer.first_layer = FirstLayer::kDense;
  cases[2].hardware = {.replicas = 3, .shard_first_layer = true};
  cases[3].optimizer = {.first_layer = FirstLayer::kTouched,
                        .kind = Optimizer::kRmsprop,
                        .momentum = 0.5,
                        .weight_decay = 0.1};
  cases[4].objective.sampled_softmax = 1;
  for (const TrainerOptions& each : cases) {
    Trainer sound(schema, each);
    Trainer tried(schema, each);
    for (const Range rows : {Range{0, 20}, Range{30, 45}, Range{45, 60}}) {
      EXPECT_THAT([&] { tried.update(bad, 2); },
                  ::testing::ThrowsMessage<Error>(HasSubstr("changed nothing")));
      int looks = 0;
      EXPECT_THROW(tried.update(labelled({0, 60}), 1, [&] { return ++looks > 3; }), Error);
      EXPECT_EQ(tried.update(labelled(rows), 5).loss, sound.update(labelled(rows), 5).loss);
    }
    EXPECT_EQ(weights_of(tried), weights_of(sound));
  }
}

TEST_F(Views, TheOptimizersHistoryStaysShortAndChangesOnlyTheRounding) {
  TrainerOptions touched{.network = {.hidden = {2},
                                     .activation = Activation::kTanh,
                                     .dropout = 0,
                                     .initializer = Initializer::kHeNormal},
                         .optimizer = {.lr = 1e-4, .first_layer = FirstLayer::kTouched},
                         .hardware = {.threads = 1}};
  Trainer online(schema, touched);
  const Dataset rows = labelled({0, 60});
  const auto checkpoint_bytes = [&] {
    online.save_checkpoint(path);
    return std::filesystem::file_size(path);
  };
  online.update(rows, 1);
  const auto at_first = checkpoint_bytes();
  constexpr int kPasses = 280;  // The history restarts after 2^14 steps.
  for (int pass = 1; pass < kPasses; ++pass) online.update(rows, 1);
  EXPECT_LT(checkpoint_bytes(), at_first + 1000 * sizeof(StepRecord));

  const FitOptions fit{.epochs = kPasses, .batch_size = 1, .shuffle = false, .validation_split = 0};
  Trainer fitted(schema, touched);
  fitted.fit(rows, fit);
  EXPECT_THAT(weights_of(online),
              ::testing::Pointwise(::testing::FloatNear(1e-4), weights_of(fitted)));
  touched.optimizer.first_layer = FirstLayer::kDense;
  Trainer dense(schema, touched);
  dense.fit(rows, fit);
  EXPECT_THAT(weights_of(online),
              ::testing::Pointwise(::testing::FloatNear(1e-3), weights_of(dense)));
}

TEST_F(Views, ATrainerScoresAsItsSavedModelDoesAndIsUnchangedByThat) {
  TrainerOptions sampled = options;
  sampled.objective.sampled_softmax = 1;
  const Dataset rows = labelled({0, 60});
  for (const TrainerOptions& each : {options, sampled}) {
    Trainer trainer(schema, each);
    Trainer unasked(schema, each);
    for (const Range part : {Range{0, 0}, Range{0, 30}, Range{30, 60}}) {
      if (part.size() > 0) {
        EXPECT_EQ(trainer.update(labelled(part), 5).loss, unasked.update(labelled(part), 5).loss);
      }
      trainer.save(path);
      const std::vector<float> expected = Model::open(path).predict(rows).values;
      EXPECT_THAT(trainer.predict(rows).values,
                  ::testing::Pointwise(::testing::FloatNear(1e-6), expected));
      EXPECT_EQ(trainer.model().predict(rows).values, expected);
      std::vector<float> scores(3);
      Workspace workspace;
      trainer.predictor().scores({x.columns_of(1), x.values_of(1)}, scores, workspace);
      EXPECT_THAT(scores, ::testing::Pointwise(::testing::FloatNear(1e-6),
                                               std::vector(&expected[3], &expected[6])));
    }
    EXPECT_EQ(weights_of(trainer), weights_of(unasked));
  }
}

TEST_F(Views, AnUpdateWithAnUndeclaredClassChangesNothing) {
  Trainer trainer(schema, options);
  trainer.update(labelled({0, 30}), 5);
  const std::vector<float> before = weights_of(trainer);
  EXPECT_THROW(trainer.update(view_dataset(some({0, 1}), std::vector<std::int32_t>{9})),
               InputError);
  EXPECT_EQ(weights_of(trainer), before);
}

}  // namespace
}  // namespace sparsetrain::testing
