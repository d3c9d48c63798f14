#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "dataset/dataset_info.hpp"
#include "model/model_file.hpp"
#include "sparsetrain/sparsetrain.hpp"
#include "tests/support/problem.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {
namespace {

class Api : public ::testing::Test {
 protected:
  ~Api() override {
    unlink(path.c_str());
    std::filesystem::remove(checkpoint);
  }

  static Dataset random_rows() {
    const Problem problem({.rows = 300, .features = 2000});
    return dataset_of(problem.features, &problem.targets);
  }

  /// Asks for an interruption once `period` more steps are done.
  static FitOptions interrupting(FitOptions fit, int period) {
    const auto steps = std::make_shared<int>(0);
    fit.on_progress = [steps](const Progress&) { ++*steps; };
    fit.should_interrupt = [steps, period] { return *steps >= period; };
    return fit;
  }

  std::vector<float> weights_of(const Trainer& trainer) const {
    trainer.save(path);
    const ModelFile file(path);
    return flatten(file.network(), file);
  }

  const Dataset data = random_rows();
  // One thread looks ahead in so narrow a table, and leaves settled rows when it is interrupted.
  const TrainerOptions options{
      .network = {.hidden = {8, 4}}, .optimizer = {.lr = 0.05}, .hardware = {.threads = 1}};
  const std::filesystem::path path =
      ::testing::TempDir() + std::to_string(getpid()) + ".safetensors";
  const std::filesystem::path checkpoint = path.string() + ".checkpoint";
};

TEST_F(Api, TwoFitsGoOnAsOneWould) {
  Trainer once(data.schema(), options);
  once.fit(data, {.epochs = 3, .validation_split = 0});
  Trainer twice(data.schema(), options);
  twice.fit(data, {.epochs = 1, .validation_split = 0});
  twice.fit(data, {.epochs = 2, .validation_split = 0});
  EXPECT_EQ(weights_of(twice), weights_of(once));
}

TEST_F(Api, AFitGoesOnFromTheBestWeightsOfTheLast) {
  Trainer trainer(data.schema(), options);
  ASSERT_TRUE(trainer.fit(data).stopped_early);  // The labels are noise.
  const std::vector<float> best = weights_of(trainer);
  trainer.fit(data, {.epochs = 0});
  EXPECT_EQ(weights_of(trainer), best);
  trainer.fit(data, {.epochs = 1});
  EXPECT_NE(weights_of(trainer), best);
}

TEST_F(Api, ACallbackCanEndAFitAndTheWeightsCanStillBeSaved) {
  Trainer trainer(data.schema(), {.network = options.network, .hardware = {.replicas = 2}});
  const std::vector<float> start = weights_of(trainer);
  const auto stop = [](const Epoch&) { throw std::range_error("enough"); };
  EXPECT_THROW(trainer.fit(data, {.epochs = 5, .batch_size = 32, .on_epoch = stop}),
               std::range_error);
  EXPECT_NE(weights_of(trainer), start);
}

TEST_F(Api, AskingToStopEndsTheFitWithAValidation) {
  Trainer trainer(data.schema(), options);
  std::vector<Index> validated;
  bool epoch_ended = false;
  const History history =
      trainer.fit(data, {.batch_size = 27,
                         .patience = 99,
                         .on_epoch = [&](const Epoch&) { epoch_ended = true; },
                         .validate_every = 4,
                         .on_validation = [&](const Validation& v) { validated.push_back(v.step); },
                         .should_stop = [&] { return epoch_ended; }});
  EXPECT_EQ(validated, (std::vector<Index>{4, 8, 10}));
  EXPECT_EQ(history.steps, 10);
  EXPECT_TRUE(history.stopped_early);
  EXPECT_FALSE(history.interrupted);
}

TEST_F(Api, InterruptionsAtAnyStepChangeNoBit) {
  for (const int replicas : {1, 3}) {
    TrainerOptions chosen = options;
    chosen.optimizer.schedule = Schedule::kCosine;
    chosen.hardware = {.replicas = replicas, .threads = 1, .shard_first_layer = true};
    FitOptions fit{.epochs = 2, .batch_size = 9, .patience = 99, .validate_every = 25};
    Trainer whole(data.schema(), chosen);
    const History expected = whole.fit(data, fit);
    ASSERT_EQ(expected.plan.first_layer, FirstLayer::kTouched);

    Trainer in_memory(data.schema(), chosen);
    int calls = 1;
    while (in_memory.fit(data, interrupting(fit, 7)).interrupted) ++calls;
    EXPECT_GT(calls, 2);
    EXPECT_EQ(weights_of(in_memory), weights_of(whole));

    fit.checkpoint = checkpoint;
    fit.resume = true;
    std::unique_ptr<Trainer> on_disk;
    History history;
    do {
      on_disk = std::make_unique<Trainer>(data.schema(), chosen);
      history = on_disk->fit(data, interrupting(fit, 7));
    } while (history.interrupted);
    EXPECT_EQ(weights_of(*on_disk), weights_of(whole));
    EXPECT_EQ(history.validations.back().loss, expected.validations.back().loss);
    EXPECT_NEAR(history.epochs.back().loss, expected.epochs.back().loss, 1e-6);
    EXPECT_EQ(history.epochs.back().metrics, expected.epochs.back().metrics);
    unlink(checkpoint.c_str());
  }
}

TEST_F(Api, AnInterruptedFitHasACheckpointAndNoModel) {
  TrainerOptions smooth = options;
  smooth.network.activation = Activation::kTanh;
  FitOptions fit{.epochs = 1, .batch_size = 9, .validation_split = 0};
  Trainer whole(data.schema(), smooth);
  whole.fit(data, fit);
  EXPECT_THROW(whole.save_checkpoint(checkpoint), Error);

  Trainer first(data.schema(), smooth);
  ASSERT_EQ(first.fit(data, interrupting(fit, 11)).steps, 11);
  EXPECT_THROW(first.save(path), Error);
  EXPECT_THROW(first.fit(data, {.batch_size = 10}), InputError);
  first.save_checkpoint(checkpoint);

  // Its settled rows meet other replicas.
  smooth.hardware = {.replicas = 4, .shard_first_layer = true};
  Trainer second(data.schema(), smooth);
  fit.checkpoint = checkpoint;
  fit.resume = true;
  EXPECT_EQ(second.fit(data, fit).plan.resumed_steps, 11);
  EXPECT_THAT(weights_of(second),
              ::testing::Pointwise(::testing::FloatNear(1e-3F), weights_of(whole)));
}

TEST_F(Api, AFitGoesOnAfterACheckpointCouldNotBeWritten) {
  FitOptions fit{.epochs = 1, .batch_size = 9};
  Trainer whole(data.schema(), options);
  whole.fit(data, fit);

  Trainer trainer(data.schema(), options);
  FitOptions failing = fit;
  failing.checkpoint = checkpoint;
  failing.checkpoint_every = 0;
  failing.on_start = [&](const FitPlan&) { std::filesystem::create_directory(checkpoint); };
  std::vector<std::string> warnings;
  failing.on_warning = [&](const std::string& warning) { warnings.push_back(warning); };
  EXPECT_THROW(trainer.fit(data, failing), FitError);
  EXPECT_THAT(warnings, ::testing::ElementsAre(::testing::HasSubstr("Training goes on")));
  EXPECT_EQ(weights_of(trainer), weights_of(whole));
}

TEST_F(Api, AValidationIsInterruptedAndRepeated) {
  const Dataset many =
      view_dataset({2000, std::vector<Index>(200'001)}, std::vector<std::int32_t>(200'000));
  const FitOptions fit{.epochs = 2, .batch_size = 300, .validation_data = many};
  Trainer whole(data.schema(), options);
  const History expected = whole.fit(data, fit);

  FitOptions stopping = fit;
  stopping.checkpoint = checkpoint;
  int looks = 0;
  stopping.should_interrupt = [&] { return ++looks > 6; };
  const History stopped = Trainer(data.schema(), options).fit(data, stopping);
  EXPECT_TRUE(stopped.interrupted);
  EXPECT_EQ(stopped.steps, 1);
  EXPECT_TRUE(stopped.epochs.empty());

  stopping.should_interrupt = nullptr;
  stopping.resume = true;
  Trainer resumed(data.schema(), options);
  EXPECT_THAT(resumed.fit(data, stopping).epochs[0].validation,
              ::testing::Optional(::testing::Field(
                  &Scores::loss, expected.epochs[0].validation.value_or(Scores{}).loss)));
  EXPECT_EQ(weights_of(resumed), weights_of(whole));
}

TEST_F(Api, MoreEpochsChangeACosineOnlyOnceThePassUnderWayHasEnded) {
  TrainerOptions cosine = options;
  cosine.optimizer.schedule = Schedule::kCosine;
  const auto weights_after = [&](int first_steps) {
    Trainer trainer(data.schema(), cosine);
    trainer.fit(data,
                interrupting({.epochs = 2, .batch_size = 9, .validation_split = 0}, first_steps));
    trainer.fit(data, {.epochs = 3, .batch_size = 9, .validation_split = 0});
    return weights_of(trainer);
  };
  EXPECT_EQ(weights_after(5), weights_after(34));
}

TEST_F(Api, ASchemaThatMakesNoNetworkIsRefused) {
  EXPECT_THROW(Trainer(Schema{}), InputError);
  EXPECT_THROW(Trainer(Schema{5, Task::kBinary, {"a", "b", "c"}}), InputError);
}

TEST_F(Api, ClassNamesStayTextInModelsAndCsv) {
  Trainer(Schema{2000, Task::kMulticlass, {"a,\"b\"", "007", "7"}}, options).save(path);
  std::ostringstream text;
  write_csv(text, Model::open(path).predict(data));
  EXPECT_TRUE(text.str().starts_with("class,\"p(a,\"\"b\"\")\",p(007),p(7)\n")) << text.str();
}

}  // namespace
}  // namespace sparsetrain::testing
