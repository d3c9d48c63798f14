#include "dataset/stored_parts.hpp"

#include <bit>
#include <cmath>

#include "base/errors.hpp"
#include "dataset/task.hpp"
#include "encoding/column_maps.hpp"
#include "io/formats.hpp"
#include "io/label_files.hpp"
#include "io/no_rows.hpp"

namespace sparsetrain {
namespace {

/// Calls `read()`, and passes over a part that has no rows.
void read_unless_empty(const std::filesystem::path& part, const std::function<void()>& read) {
  try {
    if (size_of_part(part) != 0) read();
  } catch (const NoRows&) {
    return;
  }
}

Labels no_labels(const std::string& part, Index rows) {
  Labels labels{.file = part, .numbers = Array<long double>(rows), .could_be_lists = true};
  std::ranges::fill(labels.numbers, NAN);
  return labels;
}

/// Whether a piece's ids only go on numbering the lines.
bool number_on_from(const IdList& ids, Index rows_before) {
  const std::vector<Index> numbers = as_whole_numbers(ids);
  return !numbers.empty() && numbers.back() - numbers.front() + 1 == ids.size() &&
         (numbers.front() == rows_before || numbers.front() == rows_before + 1);
}

Index bytes_held_by(const SparseMatrix& matrix) {
  return matrix_bytes(matrix.rows, matrix.nonzeros());
}

using NamedCount = std::pair<std::string, Index>;

void require_one_for_each(const NamedCount& found, const NamedCount& data, std::string_view noun) {
  if (found.second == data.second) return;
  refuse_file(found.first,
              "it has {} {}s, but {} has {} rows. Save one {} for each row, in their order.",
              found.second, noun, data.first, data.second, noun);
}

/// What training adds to a row: a target, a weight, a scale and places in two orders.
constexpr Index kTrainingBytesARow = 32;

}  // namespace

StoredParts::StoredParts(const DataFiles& files, const PartReader& read_part,
                         const ReadOptions& read, Index hash_features, const DataOptions& options)
    : name_(files.data.name),
      limit_(options.memory_limit),
      features_(name_, read, hash_features, limit_ > 0) {
  const bool labels_are_data = files.labels_are_data();
  for (const PartFiles* parts : {&files.data, &files.labels, &files.weights}) {
    std::string gaps = parts == &files.labels && labels_are_data ? "" : parts->gaps_warning();
    if (!gaps.empty()) warnings_.push_back(std::move(gaps));
  }
  read_data(files, read_part, read);
  features_.finish();
  if (!has_own_labels_) labels_.reset();
}

void StoredParts::read_beside(const DataFiles& files, const LabelledRows& labelled) {
  if (!labels_ && !files.labels.files.empty() && (!files.labels_are_data() || is_dense_)) {
    read_beside(files.labels, labelled, labels_.emplace(files.labels.name), "label");
  }
  if (!files.weights.files.empty()) {
    read_beside(files.weights, {.have_ids = labelled.have_ids},
                weights_.emplace(files.weights.name), "weight");
  }
  if (weights_) weights_->finish(false);
  if (rows() > kLargestDimension && !is_streamed_) {
    refuse_file(name_,
                "it has {} rows, and memory can hold {}. Stream it with a --memory-limit {}.",
                rows(), kLargestDimension, "below " + readable_bytes(static_cast<double>(bytes())));
  }
  if (labels_) labels_->finish(is_streamed_ && labelled.wants_lists);
}

void StoredParts::describe(std::vector<std::string>& notes,
                           std::vector<std::string>& warnings) const {
  std::ranges::copy(warnings_, std::back_inserter(warnings));
  if (rows_of_parts_.size() == 1) return;
  const auto first_empty = std::ranges::find(rows_of_parts_, 0, &NamedCount::second);
  const Index empty = std::ranges::count(rows_of_parts_, 0, &NamedCount::second);
  notes.push_back(fmt::format("{} has {} parts{}.", name_, rows_of_parts_.size(),
                              empty == 0
                                  ? ""
                                  : fmt::format(", of which {} {} empty, such as {}", empty,
                                                empty == 1 ? "is" : "are", first_empty->first)));
}

Index StoredParts::bytes() const {
  return kTrainingBytesARow * rows() + features_.bytes() + (labels_ ? labels_->bytes() : 0) +
         (weights_ ? weights_->bytes() : 0);
}

Index StoredParts::piece_bytes() const {
  constexpr Index kMost = Index{256} << 20;
  return limit_ == 0 ? kMost : std::clamp<Index>(limit_ / 16, 1, kMost);
}

void StoredParts::read_data(const DataFiles& files, const PartReader& read_part, ReadOptions read) {
  const PartFiles& data = files.data;
  const bool keeps_labels = files.labels.files.empty() || files.labels_are_data();
  std::string part_with_spaces;
  bool has_lists = false;
  Index cut_parts = 0;
  for (const std::filesystem::path& path : data.files) {
    const std::string part = path.string();
    const Index rows_before = rows();
    const auto take = [&](FileContents piece) {
      if ((piece.index_base || piece.labels) && keeps_labels && !labels_) labels_.emplace(name_);
      if (piece.weights && files.weights.files.empty())
        (weights_ ? *weights_ : weights_.emplace(name_)).add(part, std::move(*piece.weights));
      spill_if_full(part, matrix_bytes(piece.matrix.rows, piece.nonzeros()));
      features_.add(part, piece);
      is_dense_ = piece.is_dense;
      if (piece.cut_line > 0 && cut_parts++ == 0) {
        warnings_.push_back(cut_line_warning(part, piece.cut_line));
      }
      if (piece.skipped_spaces) part_with_spaces = part;
      has_lists = has_lists || (piece.labels && piece.labels->matrix);
      if (labels_) {
        has_own_labels_ = has_own_labels_ || piece.labels;
        if (piece.labels) piece.labels->could_be_lists = !piece.labels->matrix;
        labels_->add(part,
                     piece.labels ? std::move(*piece.labels) : no_labels(part, piece.matrix.rows));
      }
      spill_if_full(part, 0);
    };
    read.pieces = {piece_bytes(), take};
    read_unless_empty(path, [&] { take(read_part(std::ssize(rows_of_parts_), read)); });
    rows_of_parts_.emplace_back(part, rows() - rows_before);
    if (limit_ == 0) require_room_for_all(data, std::ssize(rows_of_parts_));
  }
  if (cut_parts > 1) warnings_.back() += fmt::format(" {} more parts end so.", cut_parts - 1);
  if (has_lists && !part_with_spaces.empty()) {
    refuse_file(part_with_spaces,
                "it has a line of one space, which among lists of labels is a row, but no list "
                "near it. Write such a row as \" 1:0\", or remove the line.");
  }
  if (rows() == 0) refuse_file(name_, "it has no rows. Check the path, or save it again.");
}

void StoredParts::read_beside(const PartFiles& parts, LabelledRows labelled, StoredLabels& store,
                              std::string_view noun) {
  const bool in_pairs = parts.files.size() == rows_of_parts_.size() && !features_.has_ids();
  for (Index i = 0; i < std::ssize(parts.files); ++i) {
    const std::string part = parts.files[i].string();
    const Index rows_before = store.rows();
    const auto take = [&](Labels piece) {
      if (piece.row_ids && !labelled.have_ids && store.rows() > 0 && !store.has_row_ids() &&
          number_on_from(*piece.row_ids, store.rows())) {
        piece.row_ids.reset();
      }
      spill_if_full(part, piece.matrix ? bytes_held_by(*piece.matrix) : 16 * piece.rows());
      store.add(part, std::move(piece));
      spill_if_full(part, 0);
    };
    if (in_pairs) labelled.count = rows_of_parts_[i].second;
    if (parts.files.size() == 1) labelled.count = rows();
    read_unless_empty(part, [&] { take(read_labels(part, labelled, {piece_bytes(), take})); });
    if (in_pairs && parts.files.size() > 1 && !store.has_row_ids()) {
      require_one_for_each({part, store.rows() - rows_before}, rows_of_parts_[i], noun);
    }
  }
  if (store.rows() == 0)
    refuse_file(parts.name, "it has no rows. Check the path, or save it again.");
}

// Judges by the parts so far, so that the user need not wait for memory to run out.
void StoredParts::require_room_for_all(const PartFiles& data, Index parts_read) const {
  if (std::popcount(static_cast<std::uint64_t>(parts_read)) != 1) return;
  double read = 0;
  double unread = 0;
  for (Index i = 0; i < std::ssize(data.files); ++i) {
    (i < parts_read ? read : unread) += static_cast<double>(size_of_part(data.files[i]));
  }
  if (read < 1e6) return;
  const Index held = bytes() - features_.bytes() + features_.matrix().bytes();
  require_memory(static_cast<double>(held) * unread / read,
                 name_ + ": the rest of its parts, to judge by the first,",
                 "Stream them with --memory-limit.");
}

// A reader may take three times what it returns, and joining takes a copy of the labels.
void StoredParts::spill_if_full(const std::string& part, Index piece_bytes) {
  if (limit_ == 0) return;
  if (3 * piece_bytes > limit_) {
    refuse_file(
        part,
        "it takes {} at once. Raise --memory-limit at least {:.1f}-fold, split it into parts, or "
        "save it as CSR .npz or LIBSVM text, or labels as .npy, which are read in pieces.",
        readable_bytes(3 * static_cast<double>(piece_bytes)),
        3 * static_cast<double>(piece_bytes) / static_cast<double>(limit_) + 0.05);
  }
  largest_piece_ = std::max(largest_piece_, piece_bytes);
  const Index copies = (labels_ ? labels_->bytes() : 0) + (weights_ ? weights_->bytes() : 0) +
                       (features_.has_ids() ? 2 * features_.matrix().bytes() : 0);
  is_streamed_ = is_streamed_ || bytes() + std::max(copies, 3 * largest_piece_) > limit_;
  if (is_streamed_) spill();
}

void StoredParts::spill() {
  const StoredLabels* beside = labels_ && labels_->has_row_ids() ? labels() : weights();
  if (features_.has_ids() || (beside != nullptr && beside->has_row_ids())) {
    refuse_file(features_.has_ids() ? name_ : beside->name(),
                "it does not fit --memory-limit, and cannot be streamed: rows that have ids are "
                "gathered from all parts. Raise the limit, or save LIBSVM text or matrices with "
                "labels in the rows' order.");
  }
  features_.spill();
  if (labels_) labels_->spill();
  if (weights_) weights_->spill();
}

// A window holds some fifty chunks or more, and large ones would be read no faster.
std::vector<RowSource::ChunkInfo> StoredParts::cut_chunks(bool features_are_labels) const {
  std::vector<RowSource::ChunkInfo> chunks;
  const Index most_bytes = std::clamp<Index>(limit_ / 128, 1, Index{4} << 20);
  const Index copies = features_are_labels ? 2 : 1;
  const Index bytes_a_row = (bytes() - 8 * nonzeros()) / rows();
  for (const StoredFeatures::Piece& whole : features_.pieces()) {
    const Array<Index> offsets = features_.offsets(whole.rows);
    for (Index first = 0, end = 1; end <= whole.rows.size(); ++end) {
      const Index entries = copies * (offsets[end] - offsets[first]);
      if (8 * entries + bytes_a_row * (end - first) < most_bytes && end < whole.rows.size())
        continue;
      const Range place{whole.rows.begin + std::exchange(first, end), whole.rows.begin + end};
      chunks.push_back({place, place.size(),
                        kTrainingBytesARow * place.size() + matrix_bytes(place.size(), entries) +
                            (labels_ ? labels_->bytes(place) : 0)});
    }
  }
  return chunks;
}

std::string StoredParts::streaming_note() const {
  return fmt::format(
      "It takes {} in memory, too much for --memory-limit, so it is streamed from a copy in {}{}.",
      readable_bytes(static_cast<double>(bytes())), ScratchFile::folder(),
      ScratchFile::is_held_in_memory()
          ? ". That folder is itself held in memory: set TMPDIR to one on a disk"
          : "");
}

}  // namespace sparsetrain
