#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sparsetrain/dataset.hpp"
#include "sparsetrain/explanation.hpp"
#include "sparsetrain/options.hpp"
#include "sparsetrain/saving.hpp"
#include "sparsetrain/scores.hpp"

namespace sparsetrain {

struct Predictions;

struct PredictOptions {
  Index top_k = 0;            ///< If not 0, only this many of each row's outputs, best first.
  bool exclude_seen = false;  ///< Leaves a row's own items out of its top k, as a recommender does.
  bool logits = false;        ///< in place of probabilities

  /// If set, it is given the rows in order, a block at a time, and the result holds none of them.
  std::function<void(const Predictions&)> on_block{};

  bool include_seen = false;  ///< A recommender ranks them too.

  // Outputs by their names, or by their numbers where they have none. Unknown ones are passed over.
  std::optional<std::vector<std::string>> only{};  ///< If set, the top k are among these.
  std::vector<std::string> except{};
};

struct EvaluateOptions {
  std::vector<std::string> metrics{};  ///< Such as "auc" or "recall@20". If empty: by task.
  bool exclude_seen = false;  ///< Leaves a row's own items unranked, as a recommender does.
  bool include_seen = false;  ///< A recommender ranks them too.
};

struct Predictions {
  Index rows = 0;
  Index outputs = 0;            ///< the model's, or `top_k`
  std::vector<float> values{};  ///< [rows, outputs] probabilities, amounts, cosines or logits
  Schema schema{};

  /// Under `top_k`, [rows, outputs]: which of the model's outputs each value is. Where too few are
  /// left to fill a row it ends in -1, with values of NaN.
  std::vector<Index> items{};
  bool logits = false;

  std::vector<std::string> row_ids{};  ///< Empty where the data's rows have none.
  Ignored ignored{};

  // Where a block lies in the data set.
  Index rows_before = 0;
  Index rows_after = 0;

  bool are_cosines = false;  ///< as a tied model's scores are
  bool are_vectors = false;  ///< The values are those of retrieval.hpp, and no scores.
  std::vector<std::string> warnings{};
};

struct Evaluation : Scores {
  Ignored ignored{};

  /// The rows that have labels, over which rankings were averaged. Empty if no metric ranks.
  std::optional<Index> ranked_rows{};
  std::vector<std::string> warnings{};
};

/// A saved model, loaded onto devices to score whole data sets. One thread calls at a time.
class Model {
 public:
  /// Throws an InputError.
  static Model open(const std::filesystem::path& path, const HardwareOptions& hardware = {});

  ~Model();
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;

  Schema schema() const;

  /// What it runs on, in words.
  const std::string& hardware() const;

  /// Why that is the CPU although there is a GPU, if it is.
  const std::vector<std::string>& warnings() const;

  Evaluation evaluate(const Dataset& data, const EvaluateOptions& options = {});
  Predictions predict(const Dataset& data, const PredictOptions& options = {});

  /// It needs no labels, and is not for several ranks.
  Explanation explain(const Dataset& data, const ExplainOptions& options = {}) const;

 private:
  friend class Trainer;
  struct State;
  explicit Model(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// By default, an id or a class name that a spreadsheet would run as a formula gets an apostrophe
/// before it, and all others keep their bytes.
struct CsvOptions {
  bool spreadsheet = false;  ///< So do those that it would change into a number, such as 007.
  bool raw_names = false;    ///< Formulas keep their bytes too.
};

// The next three write a header only for rows that have none before them, so blocks make one file.

/// A line for each row. Returns how many formulas it gave an apostrophe.
Index write_csv(const ByteWriter& to, const Predictions& predictions,
                const CsvOptions& options = {});
Index write_csv(std::ostream& out, const Predictions& predictions, const CsvOptions& options = {});

/// The rows' ids alone, under a header, to go with an array.
Index write_ids(const ByteWriter& to, const Predictions& predictions,
                const CsvOptions& options = {});

/// An array of the items if there are any, and otherwise of the values.
void write_npy(const ByteWriter& to, const Predictions& predictions);

/// Writes atomically: an array if the name ends in .npy, and otherwise CSV. Returns what
/// write_csv() does.
Index save_predictions(const std::filesystem::path& path, const Predictions& predictions,
                       const CsvOptions& options = {});

}  // namespace sparsetrain
