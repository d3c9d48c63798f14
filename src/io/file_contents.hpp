#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "encoding/id_list.hpp"
#include "io/labels.hpp"
#include "sparse/sparse_matrix.hpp"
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
};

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
};

std::string cut_line_warning(const std::string& file, Index line);

}  // namespace sparsetrain
