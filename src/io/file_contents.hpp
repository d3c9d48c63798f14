#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "encoding/encoding.hpp"
#include "encoding/id_list.hpp"
#include "io/labels.hpp"
#include "sparse/sparse_matrix.hpp"
#include "sparsetrain/dataset.hpp"
#include "sparsetrain/errors.hpp"

namespace sparsetrain {

/// Asks a reader to hand over a file's rows some at a time, where its format allows. The reader
/// returns the last piece. Where they are cut depends on the file and `bytes` alone.
template <class Contents>
struct Pieces {
  Index bytes = 0;  ///< about what each takes in memory; 0 for a single one
  std::function<void(Contents)> take{};
};

/// For messages that count rows from the start of a piece.
std::string piece_name(const std::string& file, Index first_row);

struct FileContents;

struct ReadOptions {
  /// Of LIBSVM feature indices. If empty: 1, unless index 0 occurs or a header says otherwise.
  std::optional<int> index_base{};

  /// If not 0, LIBSVM indices, less any index_base that is given, go through hashed_column() as
  /// they are read. Other formats leave that to the caller, since their columns fit 32 bits.
  Index hash_features = 0;

  bool is_libsvm = false;  ///< if it is text, even with no feature to show that
  Pieces<FileContents> pieces{};

  ColumnOptions columns{};
  LogEncoding known{};  ///< how the model's own log was read
  bool is_for_model = false;

  // As the user gave them, for the commands that messages offer.
  std::string data_name{};
  std::string labels_name{};
  bool is_own_labels = false;

  /// A sentence to add to a NotFeatures, after a space, or nothing.
  std::string_view swap_hint() const {
    return labels_name.empty() || is_own_labels
               ? ""
               : " Check that --data and --labels are not swapped.";
  }
};

/// How a table or a log was read.
struct Reading {
  std::vector<ColumnSummary> fields{};
  std::vector<std::string> notes{};
  std::vector<std::string> warnings{};
};

/// One line of a log, by the places of its ids.
struct Event {
  std::int32_t user;
  std::int32_t item;
  float value;
  double time;  ///< in seconds if it is a date, and NaN if it is missing
};

/// What the lines of a log were like.
struct LogFacts {
  LogEncoding encoding{};
  bool has_values = false;
  bool rows_ascend = true;  ///< The rows' ids first occur in their sorted order.
  Index entries = 0;        ///< before repeats were summed
  Index zeros = 0;
  Index negatives = 0;
  Index without_id = 0;  ///< lines that were skipped
};

inline constexpr std::uint64_t kNoGroup = 0;

/// What a file of features holds.
struct FileContents {
  std::string format;   ///< in words, such as "LIBSVM text, gzip"
  SparseMatrix matrix;  ///< canonical and finite

  std::optional<Labels> labels{};  ///< where the file has its own

  // Null where rows and columns are known by their positions. They are sorted.
  std::shared_ptr<const IdList> row_ids{};
  std::shared_ptr<const IdList> column_ids{};

  std::optional<int> index_base{};  ///< For LIBSVM text: what was taken from each index.
  bool is_hashed = false;
  bool states_width = true;         ///< False where the largest index alone sets it.
  bool is_dense = false;            ///< The file spells out its zeros.
  bool states_base = false;         ///< A header or a comment gives the index base.
  bool skipped_spaces = false;      ///< Lines of one space were taken as blank, and not as rows.
  bool has_hashed_columns = false;  ///< --hash-features was applied after reading.
  Index cut_line = 0;  ///< The last of LIBSVM text, if it has no line end. Otherwise 0.

  std::optional<Labels> weights{};  ///< where the file has its own
  Reading reading{};
  LogFacts log{};
  SparseMatrix passed{};        ///< Of a log: the pairs that have a line whose value is 0 or less.
  std::vector<Event> events{};  ///< Of a log whose times are wanted.

  // For each row, or empty.
  std::vector<std::uint64_t> groups{};  ///< a hash of its --group or qid, or kNoGroup
  std::vector<double> times{};          ///< NaN where it is missing

  // Where the matrix has only a rank's share of the columns: what it had of the whole rows.
  Array<Index> whole_offsets{};
  Array<float> unit_scales{};

  const Array<Index>& offsets() const {
    return whole_offsets.empty() ? matrix.offsets : whole_offsets;
  }
  Index nonzeros() const { return offsets()[matrix.rows]; }
};

/// Text that cannot be features, such as a single column, but which read_text_labels() may take.
class NotFeatures : public InputError {
 public:
  using InputError::InputError;
};

/// What is known of the data whose labels are read.
struct LabelledRows {
  std::optional<Index> count{};  ///< It tells whether the first of a column of names is a header.
  bool have_ids = false;         ///< Then the first of several fields is a row's id.
  bool wants_lists = false;      ///< The task is multi-label.
  LogEncoding log{};             ///< how the data was read, if it is a log
  bool wants_amounts = false;    ///< The task is a regression.
};

/// Whether the user asks for a multi-label task, or else the model has one.
bool wants_multilabel(const DataOptions& options);

bool wants_amounts(const DataOptions& options);  ///< the same for a regression

/// The labels that a file's matrix stands for.
Labels matrix_as_labels(const std::string& file, FileContents contents);

std::string cut_line_warning(const std::string& file, Index line);

}  // namespace sparsetrain
