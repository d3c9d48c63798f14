#pragma once

#include <string>
#include <vector>

#include "base/checksum.hpp"
#include "dataset/joined_ids.hpp"
#include "dataset/row_source.hpp"
#include "dataset/stated_width.hpp"
#include "dataset/stored_matrix.hpp"
#include "io/file_contents.hpp"

namespace sparsetrain {

/// For --hash-features, unless `features` is 0 or that has been done.
void hash_columns(std::string_view name, FileContents& file, Index features);

/// The index base that LIBSVM text suggests, unless it is given or stated, or no index shows it.
std::optional<int> guessed_base_of(const FileContents& piece, bool base_is_given);

/// That of all parts, from whether any suggests 0, and 1.
inline int common_base(bool any_0, bool any_1) { return any_1 && !any_0 ? 1 : 0; }

/// The features of several parts, which it gives back as one file would have held them: with one
/// index base, the columns of the widest, and the ids of all.
class StoredFeatures {
 public:
  /// Rows that were read together.
  struct Piece {
    std::string part;
    Range rows;
    Index columns;
    std::optional<int> guessed_base;  ///< Empty too where it has no index to guess from.
  };

  /// `hash_features`, if not 0, hashes columns that are known by their numbers.
  StoredFeatures(const std::string& name, const ReadOptions& options, Index hash_features,
                 bool keeps_checksum);

  const FileContents& form() const { return form_; }
  const StoredMatrix& matrix() const { return matrix_; }

  // These count whole rows, even where the matrix has a rank's share. So all ranks cut the chunks
  // that one process would.
  Index nonzeros() const { return nonzeros_; }
  Index bytes() const { return matrix_bytes(matrix_.rows(), nonzeros_); }
  Array<Index> offsets(Range rows) const;

  /// Of the whole rows, where the matrix has a share. Otherwise null.
  std::shared_ptr<const RowValues> unit_scales(Range rows) const;

  const std::vector<Piece>& pieces() const { return pieces_; }
  bool has_ids() const { return row_ids_.rows() > 0; }

  /// It changes the piece's matrix. Throws an InputError if that is not of the others' kind.
  void add(const std::string& part, FileContents& piece);
  void spill();

  /// After the last piece.
  void finish();

  /// Of rows within one piece.
  SparseMatrix read(Range rows) const;

  /// All rows or, if they were spilled, none. It has no labels.
  FileContents take();

  /// Of all that was added, if `keeps_checksum`.
  std::string checksum() const { return checksum_.text(); }

 private:
  void require_same_kind(const std::string& part, const FileContents& piece) const;
  void take_stated_base(const std::string& part, int base);
  int shift_of(const Piece& piece) const;

  std::string name_;
  bool base_is_given_;
  Index hash_features_;
  bool keeps_checksum_;
  Checksum checksum_;
  bool is_spilled_ = false;
  StatedWidth stated_width_;
  StoredMatrix matrix_;
  Index nonzeros_ = 0;
  PackedOffsets whole_offsets_;
  SpillBuffer<float> unit_scales_;
  StoredMatrix passed_;  ///< as in FileContents
  std::vector<Piece> pieces_;
  FileContents form_;         ///< All but the matrix, of which it has the number of columns.
  std::string stating_part_;  ///< one that states the index base
  JoinedIds column_ids_;
  std::vector<Event> events_;
  JoinedRowIds row_ids_;
};

}  // namespace sparsetrain
