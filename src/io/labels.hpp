#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/utf8.hpp"
#include "encoding/id_list.hpp"
#include "sparse/sparse_matrix.hpp"

namespace sparsetrain {

/// What a file holds as labels: a number or a name for each row, or a matrix. Only a task gives it
/// a meaning.
struct Labels {
  std::string file;

  /// NaN where a row has no label, and otherwise finite. With `names`, positions among them. That
  /// type holds every 64-bit integer and double exactly.
  Array<long double> numbers{};

  /// Canonical and finite. Lists of labels, as in LIBSVM's "3,7", are ones in those columns.
  std::shared_ptr<const SparseMatrix> matrix{};
  bool saved_sparse = false;  ///< Lists and triplets are too.
  bool states_width = true;   ///< False for lists whose largest label alone sets the matrix's.

  // Each is sorted, or null where it does not apply.
  std::shared_ptr<const IdList> names{};       ///< of classes, where some label is not a number
  std::shared_ptr<const IdList> row_ids{};     ///< one for each row, which is at its position
  std::shared_ptr<const IdList> column_ids{};  ///< one for each column of the matrix

  /// For messages: where the first NaN came from, such as "line 7". If empty, its row is named.
  std::string first_unlabelled{};

  /// In text, one label for each row may be lists that happen to be short.
  bool could_be_lists = false;

  /// For messages, where the rows came from several parts or are only some: such as "7 of part-3".
  std::function<std::string(Index)> place_of_row{};

  /// How text spelt its numbers, such as 007, where they are few enough to be classes. Among part
  /// files that have names, those are names too.
  std::vector<std::pair<long double, std::string>> spellings{};

  /// What a table of labels says beside them.
  struct Source {
    std::shared_ptr<const IdList> headings{};  ///< of the matrix's columns, in their order
    std::string id_heading{};
    bool is_log = false;
    bool counts_lines = false;  ///< It has no values, so one above 1 is a pair that repeats.
    std::vector<std::string> notes{};
    std::vector<std::string> warnings{};
  } source{};

  Index rows() const { return matrix ? matrix->rows : numbers.size(); }

  /// For messages: the id, or else the number.
  std::string row_name(Index row) const;
};

/// The text of an InputError on the first row that has no label. Empty if all have one.
std::string missing_label_message(const Labels& labels);

/// Labels that could_be_lists as a matrix, in which a row with no label is empty. Nothing for
/// others, and for numbers that cannot be columns.
std::optional<Labels> as_lists(const Labels& labels);

/// Each row has a 1 in the column that its number names, or nothing if that is NaN.
SparseMatrix lists_of_one(std::span<const long double> numbers, Index columns);

/// A column's id or, where the labels have no `ids`, its number.
std::string column_id(const IdList* ids, Index column);

/// The class that one of the labels' numbers stands for. `names` is null if they have none.
std::string class_name(const IdList* names, long double number);

/// The same text for 3, 3.0 and -0.0 + 3 whatever their type was, so that files can be matched.
std::string class_name(long double number);

/// Ascending, and without NaN. With a small `limit`, only so many of the first.
std::vector<long double> distinct_numbers(const Labels& labels, Index limit = kLargestDimension);

/// Finds classes by name and, where that fails, as numbers: class 1 under "1.0" too.
class ClassPositions {
 public:
  explicit ClassPositions(const std::vector<std::string>& classes);

  /// Or IdList::kUnknown.
  std::int32_t find(std::string_view name) const;

 private:
  IdList names_;
  std::vector<std::int32_t> positions_;
};

bool is_share(long double number);  ///< from 0 to 1

bool is_column_number(long double number);

}  // namespace sparsetrain
