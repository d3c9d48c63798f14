#include <fmt/format.h>

#include <array>
#include <atomic>
#include <fstream>
#include <sstream>
#include <thread>

#include "tests/serve/saved_model.hpp"

namespace sparsetrain::testing {
namespace {

// NumPy gave these scores, in float64, from the file's tensors.
TEST(Predictor, OpensFormatVersion1) {
  const std::filesystem::path folder = SPARSETRAIN_TESTS_FOLDER "/command";
  for (const bool map : {false, true}) {
    const auto predictor =
        Predictor::open(folder / "version-1.safetensors", {.map = map, .verify = true});
    Workspace workspace(predictor);
    EXPECT_THAT(
        all_scores(predictor, {Columns{39, 0, 17}, std::vector{1.5F, -2.0F, 0.25F}}, workspace),
        are_near(std::vector{0.30844126F, 0.40394132F, 0.28761742F}));
    EXPECT_EQ(predictor.output_name(0), "-1");
    EXPECT_EQ(predictor.find_output("30"), 2);
    expect_refusal([&] { Predictor::open(folder / "version-1.checkpoint", {.map = map}); },
                   "this is a checkpoint");
  }
}

TEST(Predictor, RefusesDamagedFilesOwnedOrMapped) {
  const SavedModel model(recommender(10));
  const SafetensorsHeader header = TensorFile(model.path).header();
  std::ostringstream contents;
  contents << std::ifstream(model.path).rdbuf();
  const std::string sound = contents.str();
  const auto write = [&](const std::string& bytes) { std::ofstream(model.path) << bytes; };
  const auto changed = [&](std::size_t at, std::string_view bytes) {
    return std::string(sound).replace(at, bytes.size(), bytes);
  };
  const auto expect_both = [&](const std::string& bytes, std::optional<bool> verify,
                               const std::string& words) {
    write(bytes);
    expect_refusal([&] { model.open(); }, words);
    expect_refusal([&] { model.open({.map = true, .verify = verify}); }, words);
  };
  expect_both(sound.substr(0, sound.size() - 1), {}, "ends before");
  expect_both(changed(sound.find("[10,8]"), "[99,8]"), {}, "does not fit");
  expect_both(changed(sound.find("sparsetrain"), "x"), {}, "bare weights");
  expect_both(changed(sound.find("item3"), "item2"), {}, "repeat");
  expect_both(changed(sound.size() - 1, "x"), {}, "cut short");
  expect_both(changed(sound.find("item3"), "itemX"), true, "checksum");
  expect_both(changed(header.data_start, "abcd"), true, "checksum");
  EXPECT_EQ(model.open({.verify = false}).outputs(), 10);

  // Unverified, a weight that is NaN is noticed by the rows that use it.
  expect_both(changed(header.data_start, "\xff\xff\xff\x7f"), true, "NaN");
  Workspace workspace;
  EXPECT_EQ(all_scores(model.open({.map = true}), {Columns{1}}, workspace).size(), 10U);
  expect_refusal([&] { all_scores(model.open({.map = true}), {Columns{0}}, workspace); },
                 "verify it");

  std::string unaligned = std::string(sound).insert(header.data_start, " ");
  ++unaligned[0];
  write(unaligned);
  EXPECT_EQ(model.open().outputs(), 10);
  expect_refusal([&] { model.open({.map = true}); }, "without mapping");
}

// Each new model is saved over the file that the one before it still maps.
TEST(Predictor, ThreadsFollowSwapsOfMappedModels) {
  const std::array networks{recommender(20, 4), recommender(300, 40)};
  const std::vector<std::string_view> history{"item7", "item3", "new", "item7"};
  const auto answer = [&](const Predictor& predictor, Workspace& workspace) {
    std::array<Scored, 5> best;
    std::string names;
    for (const auto [item, score] :
         predictor.top_k({.ids = history}, best, workspace, {.exclude_seen = true})) {
      names += fmt::format("{}={} ", predictor.output_name(item), score);
    }
    return names;
  };
  std::vector<std::string> expected(2);
  for (const int i : {0, 1}) {
    Workspace fresh;
    expected[i] = answer(SavedModel(networks[i]).open(), fresh);
  }

  const SavedModel file(networks[0]);
  LivePredictor live(file.open({.map = true}));
  std::array<std::atomic<int>, 2> answered{};
  const auto serve = [&](const std::stop_token& stop) {
    Workspace workspace(live.get());
    while (!stop.stop_requested()) {
      const Predictor predictor = live.get();
      const int which = predictor.outputs() == 20 ? 0 : 1;
      EXPECT_EQ(answer(predictor, workspace), expected[which]);
      // Relaxed, so that counting hides no race from the sanitizer.
      answered[which].fetch_add(1, std::memory_order_relaxed);
      std::this_thread::yield();
    }
  };
  const std::array threads{std::jthread(serve), std::jthread(serve), std::jthread(serve)};
  for (int swap = 1; swap <= 20; ++swap) {
    const int which = swap % 2;
    file.save(networks[which]);
    EXPECT_EQ(live.replace(file.open({.map = true})).outputs(), networks[1 - which].outputs());
    const int enough = answered[which].load(std::memory_order_relaxed) + 10;
    while (answered[which].load(std::memory_order_relaxed) < enough) std::this_thread::yield();
  }
}

}  // namespace
}  // namespace sparsetrain::testing
