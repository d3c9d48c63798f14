#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "encoding/id_list.hpp"
#include "model/model_file.hpp"
#include "sparsetrain/predictor.hpp"
#include "tests/support/weights.hpp"

namespace sparsetrain::testing {

using Columns = std::vector<std::int32_t>;

template <class Floats>
auto are_near(const Floats& expected) {
  return ::testing::Pointwise(::testing::FloatNear(1e-5F),
                              std::vector<float>(expected.begin(), expected.end()));
}

inline void expect_refusal(const std::function<void()>& call, const std::string& words) {
  EXPECT_THAT(call, ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(words)));
}

/// A model in a temporary file.
struct SavedModel {
  explicit SavedModel(const Network& network, const WeightSource& weights = uneven_weights()) {
    save(network, weights);
  }
  void save(const Network& network, const WeightSource& weights = uneven_weights()) const {
    save_file(path, [&](const ByteWriter& to) { write_model(to, network, weights); });
  }
  ~SavedModel() { unlink(path.c_str()); }
  SavedModel(const SavedModel&) = delete;
  SavedModel& operator=(const SavedModel&) = delete;

  Predictor open(const OpenOptions& options = {}) const { return Predictor::open(path, options); }

  static inline int made = 0;
  const std::filesystem::path path =
      ::testing::TempDir() + std::to_string(getpid()) + "-served-" + std::to_string(made++);
};

/// Its items are named item0, item1 and so on.
inline Network recommender(Index items, Index hidden = 8) {
  const auto ids = std::make_shared<IdList>();
  for (Index item = 0; item < items; ++item) ids->add("item" + std::to_string(item));
  return {.features = items,
          .hidden = {hidden},
          .task = Task::kMultilabel,
          .label_columns = items,
          .loss = Loss::kMultinomial,
          .normalize_rows = true,
          .encoding = {.feature_ids = ids, .output_ids = ids}};
}

inline std::vector<float> all_scores(const Predictor& predictor, const SparseRow& row,
                                     Workspace& workspace, const ScoreOptions& options = {}) {
  std::vector<float> scores(predictor.outputs());
  predictor.scores(row, scores, workspace, options);
  return scores;
}

}  // namespace sparsetrain::testing
