#include "dataset/stored_labels.hpp"

#include <cmath>

#include "base/errors.hpp"
#include "sparse/remap.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain {

StoredLabels::StoredLabels(const std::string& name) : name_(name), numbers_(name), matrix_(name) {}

void StoredLabels::note_form(const std::string& part, const Labels& piece) {
  if (!pieces_.empty() && has_row_ids() != (piece.row_ids != nullptr)) {
    refuse_file(part, "its rows have {}ids, unlike those of the parts before it. {}",
                piece.row_ids ? "" : "no ", "Save all parts alike.");
  }
  if (pieces_.empty()) source_ = piece.source;
  if (source_.headings && piece.source.headings && *source_.headings != *piece.source.headings) {
    refuse_file(part, "its columns are not those of the parts before it. Save all parts alike.");
  }
  is_named_ = is_named_ || piece.names || piece.column_ids;
  if (!piece.matrix) return note_numbers(part, piece);
  if (piece.states_width && !piece.column_ids) stated_width_.add(part, piece.matrix->columns);
  is_matrix_ = true;
  matrix_part_ = part;
  columns_ = std::max(columns_, piece.matrix->columns);
  saved_sparse_ = saved_sparse_ || piece.saved_sparse;
  states_width_ = states_width_ && piece.states_width;
}

void StoredLabels::note_numbers(const std::string& part, const Labels& piece) {
  could_be_lists_ = could_be_lists_ && piece.could_be_lists;
  bool are_columns = piece.could_be_lists;
  for (Index row = 0; row < piece.rows(); ++row) {
    const long double number = piece.numbers[row];
    if (!std::isnan(number)) {
      are_columns = are_columns && is_column_number(number);
      if (are_columns) columns_ = std::max(columns_, static_cast<Index>(number) + 1);
    } else if (first_unlabelled_.empty()) {
      const std::string& line = piece.first_unlabelled;
      first_unlabelled_ = line.empty() ? "row " + piece.row_name(row) : line;
      if (piece.file != name_) first_unlabelled_ += " of " + piece.file;
    }
  }
  if (!are_columns) no_list_part_ = part;
}

void StoredLabels::note_spellings(const std::string& part, const Labels& piece) {
  constexpr std::size_t kMostKept = 1 << 16;  // A regression's labels may all differ.
  if (spellings_.size() > kMostKept) return;
  for (const auto& [number, text] : piece.spellings) {
    const std::string& known = spellings_.try_emplace(number, text).first->second;
    if (known == text || !two_spellings_.empty()) continue;
    two_spellings_ =
        fmt::format("{}: its label {} could be {}", part, shown_name(text), shown_name(known));
  }
}

std::string StoredLabels::name_of_number(long double number) const {
  const auto spelt = spellings_.find(number);
  return spelt == spellings_.end() ? class_name(number) : spelt->second;
}

void StoredLabels::add(const std::string& part, Labels piece) {
  note_form(part, piece);
  note_spellings(part, piece);
  if (parts_->empty() || parts_->back().name != part) parts_->push_back({part, {rows(), rows()}});
  parts_->back().rows.end += piece.rows();
  if (piece.row_ids) row_ids_.add(*piece.row_ids);
  const IdList* names = (piece.matrix ? piece.column_ids : piece.names).get();
  const std::vector<std::int32_t> numbers =
      names ? names_.add(*names, !piece.matrix) : std::vector<std::int32_t>{};
  pieces_.push_back({{rows(), rows() + piece.rows()},
                     piece.matrix ? matrix_.rows() : numbers_.size(),
                     piece.matrix != nullptr,
                     names != nullptr});
  if (!piece.matrix) {
    for (long double& number : piece.numbers) {
      if (names && !std::isnan(number)) number = numbers[static_cast<Index>(number)];
    }
    return numbers_.append(piece.numbers);
  }
  const SparseMatrix& given = *piece.matrix;
  if (!names) return matrix_.append(given);
  SparseMatrix renumbered{given.rows, 0, Array<Index>::borrowed(given.offsets),
                          given.indices.copy(), Array<float>::borrowed(given.values)};
  for (std::int32_t& index : renumbered.indices) index = numbers[index];
  matrix_.append(renumbered);
}

void StoredLabels::spill() {
  numbers_.spill();
  matrix_.spill();
}

void StoredLabels::finish(bool as_lists) {
  if (has_row_ids()) row_ids_.sort();
  // An id that occurs again has several labels.
  const bool has_numbers = numbers_.size() > 0;
  if (has_numbers && ids_repeat()) is_matrix_ = is_named_ = true;
  const bool can_be_lists = could_be_lists_ && (is_named_ || no_list_part_.empty());
  if (has_numbers && is_matrix_ && !can_be_lists) {
    refuse_file(no_list_part_,
                "it has one number for each row, but {} has a matrix or lists of labels. Save all "
                "parts alike.",
                matrix_part_.empty() ? name_ : matrix_part_);
  }
  is_matrix_ = is_matrix_ || (as_lists && can_be_lists);
  if (is_matrix_ && matrix_part_.empty()) {
    saved_sparse_ = true;
    states_width_ = ids_repeat();
  }
  if (!is_named_) return;
  name_the_rest();
  names_.sort();
  columns_ = names_.sorted()->size();
}

// Where other parts have names, a number is one too.
void StoredLabels::name_the_rest() {
  if (!two_spellings_.empty()) {
    refuse(
        "{} or another class, since other labels are names. Spell each class in one way, or put a "
        "letter before each.",
        two_spellings_);
  }
  for (const Piece& piece : pieces_) {
    if (piece.is_named) continue;
    const Range stored{piece.start, piece.start + piece.rows.size()};
    if (piece.is_matrix) {
      const SparseMatrix matrix = matrix_.read(stored, columns_);
      for (const std::int32_t column : matrix.indices) names_.add(name_of_number(column));
    } else {
      const Labels labels{.numbers = numbers_.read(stored)};
      for (const long double number : distinct_numbers(labels)) names_.add(name_of_number(number));
    }
  }
}

std::int32_t StoredLabels::place_of(const Piece& piece, long double number) const {
  return piece.is_named ? names_.place_of(static_cast<Index>(number))
                        : names_.sorted()->find(name_of_number(number));
}

template <class Visit>
void StoredLabels::for_each_slice(Range rows, const Visit& visit) const {
  while (rows.size() > 0) {
    const Piece& piece = piece_holding(pieces_, rows.begin);
    const Index first = piece.start + rows.begin - piece.rows.begin;
    const Index count = std::min(rows.end, piece.rows.end) - rows.begin;
    visit(piece, Range{first, first + count});
    rows.begin += count;
  }
}

Index StoredLabels::bytes(Range rows) const {
  Index total = 0;
  for_each_slice(rows, [&](const Piece& piece, Range stored) {
    if (!piece.is_matrix) {
      total += bytes_of<long double>(stored.size());
      return;
    }
    const Array<Index> offsets = matrix_.offsets(stored);
    total += matrix_bytes(stored.size(), offsets[stored.size()] - offsets[0]);
  });
  return total;
}

std::function<std::string(Index)> StoredLabels::places_from(Index first_row) const {
  return [parts = parts_, first_row, whole = name_](Index row) {
    const Part& part = piece_holding(*parts, first_row + row);
    const std::string number = std::to_string(first_row + row - part.rows.begin);
    return part.name == whole ? number : number + " of " + part.name;
  };
}

Array<long double> StoredLabels::numbers_of(const Piece& piece, Range stored) const {
  Array<long double> numbers = numbers_.read(stored);
  if (!is_named_) return numbers;
  for (long double& number : numbers) {
    if (!std::isnan(number)) number = place_of(piece, number);
  }
  return numbers;
}

SparseMatrix StoredLabels::matrix_of(const Piece& piece, Range stored) const {
  if (!piece.is_matrix) return lists_of_one(numbers_of(piece, stored), columns_);
  SparseMatrix matrix = matrix_.read(stored, columns_);
  if (!is_named_) return matrix;
  for (std::int32_t& index : matrix.indices) index = place_of(piece, index);
  make_canonical(matrix);
  return matrix;
}

Labels StoredLabels::read(Range rows) const {
  const std::shared_ptr<const IdList> names = is_named_ ? names_.sorted() : nullptr;
  if (is_matrix_) {
    StoredMatrix joined(name_);
    for_each_slice(rows,
                   [&](const Piece& piece, Range at) { joined.append(matrix_of(piece, at)); });
    return {.file = name_,
            .matrix = std::make_shared<SparseMatrix>(joined.take(columns_)),
            .saved_sparse = saved_sparse_,
            .states_width = states_width_,
            .column_ids = names,
            .place_of_row = places_from(rows.begin),
            .source = source_};
  }
  Labels labels{.file = name_,
                .numbers = Array<long double>(rows.size()),
                .names = names,
                .first_unlabelled = first_unlabelled_,
                .could_be_lists = could_be_lists_,
                .place_of_row = places_from(rows.begin),
                .source = source_};
  long double* next = labels.numbers.data();
  for_each_slice(rows, [&](const Piece& piece, Range stored) {
    next = std::ranges::copy(numbers_of(piece, stored), next).out;
  });
  return labels;
}

Labels StoredLabels::read_all() const {
  Labels labels = read({0, rows()});
  if (!has_row_ids()) return labels;
  labels.row_ids = row_ids_.sorted();
  if (labels.matrix) {
    labels.matrix = std::make_shared<SparseMatrix>(row_ids_.gather(name_, copy_of(*labels.matrix)));
    return labels;
  }
  const Array<long double> in_parts = labels.numbers.copy();
  for (Index row = 0; row < rows(); ++row) {
    labels.numbers[row_ids_.place_of_row(row)] = in_parts[row];
  }
  return labels;
}

}  // namespace sparsetrain
