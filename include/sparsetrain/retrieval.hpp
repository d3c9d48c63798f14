#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sparsetrain/model.hpp"
#include "sparsetrain/predictor.hpp"

// What a Predictor does for one row, for all rows or items, on the CPU's cores. Each call throws an
// InputError for what it cannot use. See docs/reference/cpp.md.

struct ArrowArrayStream;  // of Arrow's C stream interface

namespace sparsetrain {

struct RetrievalOptions : PredictOptions {
  bool approximate = false;  ///< as in TopKOptions
  int threads = 0;           ///< 0 for all cores
};

/// Each row's top k.
Predictions recommend(const Predictor& model, const Dataset& data, const RetrievalOptions& options);

/// A row for each of these items, by name, or else for all: the top k of the others by cosine.
Predictions similar_items(const Predictor& model,
                          const std::optional<std::vector<std::string>>& items,
                          const RetrievalOptions& options);

/// Each row's Predictor::user_vector() if the task is multi-label, and otherwise its embedding.
Predictions user_vectors(const Predictor& model, const Dataset& data,
                         const RetrievalOptions& options = {});

/// A row for each output. Their names, or numbers, are the rows' ids.
Predictions item_vectors(const Predictor& model, const RetrievalOptions& options = {});

/// Scores each row of a table of candidates, with the cells that it lacks from a table of one row.
/// Of `columns` it takes the format, the header, the delimiter and the id.
Predictions score_candidates(const Predictor& model, const std::filesystem::path& context,
                             const std::filesystem::path& candidates,
                             const ColumnOptions& columns = {},
                             const RetrievalOptions& options = {});

/// The same for tables in memory. It takes the streams over.
Predictions score_candidates(const Predictor& model, ArrowArrayStream* context,
                             ArrowArrayStream* candidates, const RetrievalOptions& options = {});

/// The ids in a file that has one on each line, under any header, for PredictOptions::only and the
/// like.
std::vector<std::string> read_item_list(const Schema& model, const std::filesystem::path& path);

struct IndexOptions {
  double recall = 0.95;  ///< of the exact top k, which approximate rankings are to reach
  Index top_k = 20;

  /// Rows to measure that on. If empty, histories are made up of a few groups of similar items.
  std::optional<Dataset> data{};
  int threads = 0;
  std::function<void(Index done, Index items)> on_progress{};
};

struct IndexReport {
  std::filesystem::path path{};
  Index items = 0;
  Index breadth = 0;  ///< the items that a search finds, and then scores exactly

  // Of so many queries.
  Index queries = 0;
  double recall = 0;
  double approximate_seconds = 0;  ///< the mean of one
  double exact_seconds = 0;
};

/// Builds a model's index, with the least breadth that reaches the recall, and saves it atomically
/// beside the model, under its name with ".index" added.
IndexReport build_index(const std::filesystem::path& model, const IndexOptions& options = {});

}  // namespace sparsetrain
