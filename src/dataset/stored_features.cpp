#include "dataset/stored_features.hpp"

#include <array>

#include "base/errors.hpp"
#include "encoding/column_maps.hpp"

namespace sparsetrain {
namespace {

std::string_view kind_of_part(const FileContents& file) {
  if (file.index_base) return "LIBSVM text";
  if (file.row_ids) return "triplets";
  return file.is_dense ? "a dense array" : "a sparse matrix";
}

FileContents form_with(const FileContents& form, SparseMatrix matrix) {
  return {.format = form.format,
          .matrix = std::move(matrix),
          .row_ids = form.row_ids,
          .column_ids = form.column_ids,
          .index_base = form.index_base,
          .is_hashed = form.is_hashed,
          .states_width = form.states_width,
          .is_dense = form.is_dense,
          .states_base = form.states_base,
          .has_hashed_columns = form.has_hashed_columns,
          .reading = form.reading,
          .log = form.log};
}

void add_counts(const LogFacts& part, LogFacts& all) {
  for (const auto count :
       {&LogFacts::entries, &LogFacts::zeros, &LogFacts::negatives, &LogFacts::without_id})
    all.*count += part.*count;
  all.rows_ascend = all.rows_ascend && part.rows_ascend;
}

}  // namespace

void hash_columns(std::string_view name, FileContents& file, Index features) {
  if (features == 0 || file.is_hashed || std::exchange(file.has_hashed_columns, true)) return;
  move_columns(name, file.matrix, features, by_hash(file.column_ids.get(), features));
}

std::optional<int> guessed_base_of(const FileContents& piece, bool base_is_given) {
  const bool shows = piece.nonzeros() > 0 || piece.matrix.columns > 1 || piece.index_base == 1;
  return shows && !base_is_given && !piece.states_base ? piece.index_base : std::nullopt;
}

StoredFeatures::StoredFeatures(const std::string& name, const ReadOptions& options,
                               Index hash_features, bool keeps_checksum)
    : name_(name),
      base_is_given_(options.index_base || options.hash_features > 0),
      hash_features_(hash_features),
      keeps_checksum_(keeps_checksum),
      matrix_(name),
      whole_offsets_(name),
      unit_scales_(name),
      passed_(name) {
  whole_offsets_.append(std::array<Index, 1>{0});
}

void StoredFeatures::add(const std::string& part, FileContents& piece) {
  SparseMatrix& matrix = piece.matrix;
  if (!pieces_.empty()) require_same_kind(part, piece);
  if (piece.states_width && !piece.column_ids) stated_width_.add(part, matrix.columns);
  if (!piece.column_ids) hash_columns(part, piece, hash_features_);
  if (pieces_.empty()) {
    form_ = form_with(piece, {});
  } else {
    add_counts(piece.log, form_.log);
  }
  form_.states_width = form_.states_width && piece.states_width;
  form_.states_base = form_.states_base || piece.states_base;

  const std::optional<int> guessed_base = guessed_base_of(piece, base_is_given_);
  if (piece.index_base && (base_is_given_ || piece.states_base))
    take_stated_base(part, *piece.index_base);
  if (piece.row_ids) {
    const auto rows_before = static_cast<std::int32_t>(row_ids_.rows());
    row_ids_.add(*piece.row_ids);
    const std::vector<std::int32_t> numbers = column_ids_.add(*piece.column_ids);
    for (std::int32_t& index : matrix.indices) index = numbers[index];
    for (std::int32_t& index : piece.passed.indices) index = numbers[index];
    passed_.append(piece.passed);
    for (const auto& [user, item, value, time] : piece.events)
      events_.push_back({rows_before + user, numbers[item], value, time});
  }
  const Index first = matrix_.rows();
  pieces_.push_back({part, {first, first + matrix.rows}, matrix.columns, guessed_base});
  if (keeps_checksum_) {
    add_matrix(checksum_, matrix);
    checksum_.add(std::array{guessed_base.value_or(-1)});
  }
  matrix_.append(matrix);
  const Index before = std::exchange(nonzeros_, nonzeros_ + piece.nonzeros());
  if (piece.whole_offsets.empty()) return;
  for (Index& offset : piece.whole_offsets) offset += before;
  whole_offsets_.append(std::span(piece.whole_offsets).subspan(1, matrix.rows));
  unit_scales_.append(piece.unit_scales);
}

Array<Index> StoredFeatures::offsets(Range rows) const {
  return unit_scales_.size() == 0 ? matrix_.offsets(rows)
                                  : whole_offsets_.read({rows.begin, rows.end + 1});
}

std::shared_ptr<const RowValues> StoredFeatures::unit_scales(Range rows) const {
  return unit_scales_.size() == 0 ? nullptr : row_values(unit_scales_.read(rows));
}

void StoredFeatures::spill() {
  matrix_.spill();
  if (unit_scales_.size() > 0) {
    whole_offsets_.spill();
    unit_scales_.spill();
  }
  is_spilled_ = true;
}

void StoredFeatures::require_same_kind(const std::string& part, const FileContents& piece) const {
  if (kind_of_part(piece) == kind_of_part(form_)) return;
  refuse_file(part,
              "it is {}, but {} is {}. Keep labels and other files apart from the parts, or name "
              "the parts with a pattern.",
              kind_of_part(piece), pieces_.front().part, kind_of_part(form_));
}

void StoredFeatures::take_stated_base(const std::string& part, int base) {
  if (!stating_part_.empty() && form_.index_base != base) {
    refuse_file(part, "its indices count from {}, but those of {} from {}. Save all parts alike.",
                base, stating_part_, 1 - base);
  }
  form_.index_base = base;
  stating_part_ = part;
}

int StoredFeatures::shift_of(const Piece& piece) const {
  return piece.guessed_base ? *piece.guessed_base - form_.index_base.value_or(0) : 0;
}

void StoredFeatures::finish() {
  const auto some_guess = [&](int base) {
    return std::ranges::any_of(pieces_, [&](auto& one) { return one.guessed_base == base; });
  };
  if (form_.index_base && stating_part_.empty())
    form_.index_base = common_base(some_guess(0), some_guess(1));
  Index& columns = form_.matrix.columns;
  for (const Piece& piece : pieces_) {
    if (shift_of(piece) < 0) {
      refuse_file(piece.part,
                  "it has index 0, but {} says that indices start from 1. Save all parts alike.",
                  stating_part_);
    }
    columns = std::max(columns, piece.columns + shift_of(piece));
  }
  if (columns > kLargestDimension) {
    refuse_file(name_, "it has over {} features. Fold them with --hash-features.", columns - 1);
  }
  if (has_ids()) {
    row_ids_.sort();
    column_ids_.sort();
    form_.row_ids = row_ids_.sorted();
    form_.log.rows_ascend = form_.log.rows_ascend && row_ids_.came_sorted();
    form_.column_ids = column_ids_.sorted();
    columns = form_.column_ids->size();
  }
}

SparseMatrix StoredFeatures::read(Range rows) const {
  SparseMatrix matrix = matrix_.read(rows, form_.matrix.columns);
  if (shift_of(piece_holding(pieces_, rows.begin)) != 0) {
    for (std::int32_t& index : matrix.indices) ++index;
  }
  return matrix;
}

FileContents StoredFeatures::take() {
  if (is_spilled_) return form_with(form_, {0, form_.matrix.columns, Array<Index>(1)});
  SparseMatrix matrix = matrix_.take(form_.matrix.columns);
  if (has_ids()) {
    const auto gathered = [&](SparseMatrix stored) {
      for (std::int32_t& index : stored.indices) index = column_ids_.place_of(index);
      return row_ids_.gather(name_, std::move(stored));
    };
    FileContents contents = form_with(form_, gathered(std::move(matrix)));
    contents.passed = gathered(passed_.take(form_.matrix.columns));
    contents.events = std::move(events_);
    for (Event& event : contents.events) {
      event.user = row_ids_.place_of_row(event.user);
      event.item = column_ids_.place_of(event.item);
    }
    return contents;
  }
  for (const Piece& piece : pieces_) {
    if (shift_of(piece) == 0) continue;
    for (Index k = matrix.offsets[piece.rows.begin]; k < matrix.offsets[piece.rows.end]; ++k) {
      ++matrix.indices[k];
    }
  }
  return form_with(form_, std::move(matrix));
}

}  // namespace sparsetrain
