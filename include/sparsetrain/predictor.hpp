#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>

#include "sparsetrain/errors.hpp"
#include "sparsetrain/schema.hpp"

// Scores one row at a time, inside a service. See docs/reference/cpp.md.

namespace sparsetrain {

/// One row's features, named in one of three ways. They may come in any order, and repeats are
/// summed. Ids that the model does not know are left out, and counted by Workspace::ignored().
struct SparseRow {
  std::span<const std::int32_t> columns{};  ///< the model's features, from 0
  std::span<const float> values{};          ///< One for each feature. If empty, all are 1.

  /// As the training file had them: ids, LIBSVM indices or column numbers. The model's list of ids,
  /// its hashing and its index base apply.
  std::span<const std::string_view> ids{};
  std::span<const std::uint64_t> numeric_ids{};  ///< the same as their digits in `ids`

  /// When each event was, for a model with a half-life: in seconds from any origin, or in the units
  /// of its log if those were no dates. If empty, all count as the latest.
  std::span<const double> times{};
};

/// One cell of a table's row: text as a CSV file would hold it, a number, or nothing if it is
/// missing.
struct Field {
  std::string_view name{};
  std::variant<std::monostate, std::string_view, std::int64_t, double> value{};
};

struct Scored {
  std::int32_t item = 0;  ///< which of the model's outputs
  float score = 0;
};

struct OpenOptions {
  /// Reads weights from the file as rows need them, in place of copying it. The file may then be
  /// renamed over or removed, but must not be written to.
  bool map = false;

  /// Reads every weight and compares the checksum. If empty: unless the file is mapped.
  std::optional<bool> verify{};

  bool index =
      false;  ///< Opens the index that lies beside the model too, for approximate rankings.
};

struct ScoreOptions {
  bool logits = false;  ///< in place of probabilities
};

struct TopKOptions {
  std::span<const std::int32_t> exclude{};  ///< outputs to leave out, in any order
  bool exclude_seen = false;  ///< Leaves out the row's own items too, as a recommender does.
  bool logits = false;        ///< in place of probabilities
  bool include_seen = false;  ///< A recommender ranks them too.
  std::optional<std::span<const std::int32_t>> only{};  ///< If set, it ranks these alone.

  /// Asks the index for a shortlist, and scores that exactly. Any softmax is over the shortlist.
  /// Unlike other calls, it allocates.
  bool approximate = false;
};

class Predictor;

/// The scratch memory of one call at a time. It serves any predictor: the first call with a larger
/// model than it has met makes it grow, and no other call allocates.
class Workspace {
 public:
  Workspace() noexcept;
  explicit Workspace(const Predictor& predictor);
  ~Workspace();
  Workspace(Workspace&&) noexcept;
  Workspace& operator=(Workspace&&) noexcept;

  /// How many of the last call's ids, or cells, the model did not know.
  Index ignored() const noexcept;

 private:
  friend class Predictor;
  struct State;
  State& state();

  std::unique_ptr<State> state_;
};

/// A saved model that never changes. Any number of threads may call it at once, and its copies
/// share the weights. It starts no threads.
///
/// The scoring calls fill the start of the caller's buffer, and return that part. They throw an
/// InputError for an index out of range, a value that is not finite, or a buffer that is too short.
class Predictor {
 public:
  /// Throws an InputError.
  static Predictor open(const std::filesystem::path& path, const OpenOptions& options = {});

  // Moving copies, so that no predictor is ever empty.
  Predictor(const Predictor&) = default;
  Predictor& operator=(const Predictor&) = default;
  ~Predictor() = default;

  const Schema& schema() const noexcept;
  Index features() const noexcept;
  Index outputs() const noexcept;
  Index embedding_size() const noexcept;  ///< the last hidden layer's width; 0 for a linear model

  /// Of user_vector() and item_vector(). It is one more than embedding_size(), for the bias, unless
  /// the model is tied.
  Index vector_size() const noexcept;

  bool has_index() const noexcept;

  /// Whether output i is the same item as feature i, as `exclude_seen` needs.
  bool ranks_its_features() const noexcept;

  /// The user's class or item id, which lasts as long as any copy of this predictor. Empty where
  /// the outputs have only numbers.
  std::string_view output_name(Index output) const;

  /// The output with this name or, where they have none, this number.
  std::optional<std::int32_t> find_output(std::string_view name) const noexcept;

  /// How many columns a model of a table takes. 0 for any other.
  Index fields() const noexcept;

  /// A column's heading or, if the training file had none, its number from 1.
  std::string_view field_name(Index field) const;

  /// The features of a table's row, for the calls below. Each of the model's columns must be among
  /// `fields`, in any order, and others are passed over. The result lies in the workspace until its
  /// next encode().
  SparseRow encode(std::span<const Field> fields, Workspace& workspace) const;

  /// [outputs] probabilities, a regression's values, or a tied model's cosines.
  std::span<float> scores(const SparseRow& row, std::span<float> scores, Workspace& workspace,
                          const ScoreOptions& options = {}) const;

  /// [candidates] the scores of these outputs, at a cost that follows their number. A softmax is
  /// taken over them alone, so its probabilities sum to 1.
  std::span<float> scores_of(const SparseRow& row, std::span<const std::int32_t> candidates,
                             std::span<float> scores, Workspace& workspace,
                             const ScoreOptions& options = {}) const;

  /// [count, outputs] for a model of a table: the scores of `count` rows that share the cells of
  /// `context`, whose part is summed once. `candidates` has each row's other cells, row after row,
  /// all with the same names in the same order.
  std::span<float> score_candidates(std::span<const Field> context,
                                    std::span<const Field> candidates, Index count,
                                    std::span<float> scores, Workspace& workspace,
                                    const ScoreOptions& options = {}) const;

  /// As many outputs as `best` holds or are left, best first; of equal logits, the lower output.
  /// Exclusions do not change the scores of the others.
  std::span<Scored> top_k(const SparseRow& row, std::span<Scored> best, Workspace& workspace,
                          const TopKOptions& options = {}) const;

  /// The same for the other items, by their cosines with this one.
  std::span<Scored> similar(Index item, std::span<Scored> best, Workspace& workspace,
                            const TopKOptions& options = {}) const;

  // [vector_size] Their inner product is a tied model's score, and any other model's logit.
  std::span<float> user_vector(const SparseRow& row, std::span<float> vector,
                               Workspace& workspace) const;
  std::span<float> item_vector(Index item, std::span<float> vector) const;

  /// [embedding_size] what the last hidden layer gives.
  std::span<float> embed(const SparseRow& row, std::span<float> embedding,
                         Workspace& workspace) const;

  struct State;  ///< Internal.
  const State& state() const { return *state_; }

 private:
  friend class Trainer;
  explicit Predictor(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

/// The model that a service answers with, which any thread may replace while others use it. A
/// request takes get() once, and so sees one model throughout.
class LivePredictor {
 public:
  explicit LivePredictor(const Predictor& first) : current_(first) {}

  Predictor get() const {
    const std::lock_guard lock(mutex_);
    return current_;
  }

  /// Returns the one before, whose memory is freed when its last copy goes.
  Predictor replace(const Predictor& next) {
    const std::lock_guard lock(mutex_);
    return std::exchange(current_, next);
  }

 private:
  mutable std::mutex mutex_;
  Predictor current_;
};

}  // namespace sparsetrain
