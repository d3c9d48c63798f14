#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "dataset/joined_ids.hpp"
#include "dataset/stated_width.hpp"
#include "dataset/stored_matrix.hpp"
#include "io/labels.hpp"

namespace sparsetrain {

/// The labels or weights of several parts, which it gives back as one file would have held them:
/// all as names if any is a name, all as lists if any is a list, and with the names of all.
class StoredLabels {
 public:
  explicit StoredLabels(const std::string& name);

  const std::string& name() const { return name_; }
  Index rows() const { return pieces_.empty() ? 0 : pieces_.back().rows.end; }
  Index bytes() const { return bytes_of<long double>(numbers_.size()) + matrix_.bytes(); }
  bool has_row_ids() const { return row_ids_.rows() > 0; }

  /// The names of single labels, even if they have become lists. Null for any others.
  const IdList* single_names() const {
    return is_named_ && matrix_part_.empty() && !ids_repeat() ? names_.sorted().get() : nullptr;
  }

  /// Throws an InputError if they cannot go with the others.
  void add(const std::string& part, Labels piece);
  void spill();

  /// After the last piece. With `as_lists`, single labels in text become lists if they can.
  void finish(bool as_lists);

  Labels read(Range rows) const;
  Index bytes(Range rows) const;

  /// With one row for each id, if they have ids.
  Labels read_all() const;

 private:
  struct Piece {
    Range rows;
    Index start;  ///< among the numbers, or the matrix's rows
    bool is_matrix;
    bool is_named;  ///< Its numbers or columns are those of `names_`.
  };

  struct Part {
    std::string name;
    Range rows;
  };

  bool ids_repeat() const { return has_row_ids() && row_ids_.sorted()->size() < rows(); }
  std::function<std::string(Index)> places_from(Index first_row) const;
  void note_form(const std::string& part, const Labels& piece);
  void note_numbers(const std::string& part, const Labels& piece);
  void note_spellings(const std::string& part, const Labels& piece);
  void name_the_rest();
  std::string name_of_number(long double number) const;

  /// Calls `visit(piece, stored)` with these rows as each piece's store counts them.
  template <class Visit>
  void for_each_slice(Range rows, const Visit& visit) const;
  Array<long double> numbers_of(const Piece& piece, Range stored) const;
  SparseMatrix matrix_of(const Piece& piece, Range stored) const;
  std::int32_t place_of(const Piece& piece, long double number) const;

  std::string name_;
  PackedNumbers<long double> numbers_;
  StoredMatrix matrix_;
  std::vector<Piece> pieces_;
  std::shared_ptr<std::vector<Part>> parts_ = std::make_shared<std::vector<Part>>();
  StatedWidth stated_width_;
  Labels::Source source_;  ///< of the first piece
  std::map<long double, std::string> spellings_;
  std::string two_spellings_;  ///< in words, where a number has them
  JoinedIds names_;
  JoinedRowIds row_ids_;

  bool is_matrix_ = false;
  bool is_named_ = false;
  Index columns_ = 1;
  bool saved_sparse_ = false;
  bool states_width_ = true;
  bool could_be_lists_ = true;
  std::string first_unlabelled_;
  std::string matrix_part_;   ///< one that has a matrix
  std::string no_list_part_;  ///< one whose numbers cannot be columns
};

}  // namespace sparsetrain
