#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sparsetrain/columns.hpp"
#include "sparsetrain/ranks.hpp"
#include "sparsetrain/schema.hpp"

namespace sparsetrain {

struct DataOptions {
  std::optional<Task> task{};  ///< Inferred from the labels if empty.

  /// A file with a weight for each row's loss, unless the path is empty.
  std::filesystem::path sample_weights{};

  /// Of LIBSVM indices. If empty: a model's, or else 1 unless index 0 occurs.
  std::optional<int> index_base{};
  Index hash_features = 0;  ///< If not 0, indices or ids are hashed into this many features.

  /// That of the model which the rows are for, if there is one yet. A table needs it, as do LIBSVM
  /// indices that are too large to be columns. Other rows suit a model without it.
  std::optional<Schema> model{};

  /// If not 0, the most bytes that this data set may take in this process. If it needs more, it is
  /// streamed from a copy on disk.
  Index memory_limit = 0;

  /// Lets a model score or validate on it although most of its features or labels are unknown to
  /// the model, or its indices seem to be numbered differently.
  bool allow_unknown = false;

  /// It is a matrix whose columns are the features of a model that hashes ids: see
  /// hashed_columns().
  bool already_hashed = false;

  ColumnOptions columns{};

  // For a table and a `model`.
  bool learns_values = false;  ///< New values get features of their own, for retraining.
  bool skips_target = false;   ///< The rows are only to be predicted.

  /// If set, all these ranks make the same call, and share the parsing of part files.
  std::optional<Ranks> ranks{};

  /// Whether each of them keeps only the non-zeros of its shard of the first layer, for a fit on
  /// the same ranks. If empty: where it pays. Any use that needs whole rows reads the files again.
  std::optional<bool> divides_features{};
};

/// What a model left out of a data set, because it has no place for it.
struct Ignored {
  Index features = 0;     ///< different unknown ids, or indices beyond the model's
  Index nonzeros = 0;     ///< in those features
  Index labels = 0;       ///< entries for outputs that the model lacks
  Index label_rows = 0;   ///< whose id is that of no row of the data
  std::string message{};  ///< The same in words. Empty if nothing was left out.
};

/// Sparse rows, with labels or without. Immutable, and cheap to copy.
class Dataset {
 public:
  struct Contents;  ///< Internal.
  explicit Dataset(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}
  const Contents& contents() const { return *contents_; }

  Index rows() const;
  Index columns() const;
  Index nonzeros() const;

  /// Those of the features' file. columns() also counts the items that only its labels have.
  Index columns_read() const;

  /// In words, such as "LIBSVM text, gzip".
  const std::string& format() const;

  /// One for each column of a table or a log. Otherwise empty.
  const std::vector<ColumnSummary>& fields() const;

  /// The schema of a model for these rows. Throws an InputError unless they can train one.
  Schema schema() const;

  /// Where the labels could mean another task: why schema() has this one, and how to change it, in
  /// sentences. Otherwise empty.
  std::string task_reason() const;

  /// Sentences on how the files were taken, where that was a choice.
  const std::vector<std::string>& notes() const;

  /// Sentences on what may be wrong with the files, such as a missing part.
  const std::vector<std::string>& warnings() const;

 private:
  std::shared_ptr<const Contents> contents_;
};

/// Reads features and labels in any format, which a file's contents tell. Each name may stand for
/// part files, as a folder or a pattern. If `labels` is empty, they are those of the data's files,
/// if they have any, or a table's target. Throws an InputError.
Dataset load_dataset(const std::filesystem::path& data, const std::filesystem::path& labels = {},
                     const DataOptions& options = {});

/// Throws an InputError if writing `output` would destroy one of the files that `input` stands for,
/// or add to its folder of parts.
void require_outside(const std::filesystem::path& output, const std::filesystem::path& input);

}  // namespace sparsetrain
