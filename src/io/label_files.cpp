#include "io/label_files.hpp"

#include <algorithm>
#include <cmath>

#include "base/bytes.hpp"
#include "base/errors.hpp"
#include "base/utf8.hpp"
#include "io/formats/dense_npy.hpp"
#include "io/no_rows.hpp"

namespace sparsetrain {
namespace {

Array<long double> allocate_labels(const std::string& file, Index rows) {
  // With their targets.
  require_memory_to_read(file, 32 * static_cast<double>(rows), "reading the labels");
  return Array<long double>(rows);
}

Labels read_npy_numbers(NpyReader& array, const Pieces<Labels>& pieces) {
  const Index length = pieces.bytes == 0 ? array.count() : divide_up(pieces.bytes, 16);
  for (Index first = 0;; first += length) {
    const Index rows = std::min(length, array.count() - first);
    Labels labels{piece_name(array.name(), first), allocate_labels(array.name(), rows)};
    array.read(std::span<long double>(labels.numbers));
    require_no_infinity(labels);
    if (first + rows == array.count()) return labels;
    pieces.take(std::move(labels));
  }
}

/// Bytes that are not UTF-8 are taken as Latin-1.
std::u32string code_points(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    const Index length = utf8_length(text);
    char32_t point = static_cast<unsigned char>(text[0]) & (length > 1 ? 0x7F >> length : 0xFF);
    for (Index i = 1; i < length; ++i) point = point << 6 | (text[i] & 0x3F);
    points += point;
    text.remove_prefix(std::max<Index>(length, 1));
  }
  return points;
}

void write_npy_names(ByteSink& sink, const RowsToWrite& rows, const IdList& classes) {
  std::vector<std::u32string> names;
  std::size_t longest = 1;
  for (Index i = 0; i < classes.size(); ++i)
    longest = std::max(longest, names.emplace_back(code_points(classes[i])).size());
  sink.append(npy_header(fmt::format("<U{}", longest), {rows.rows}));
  std::u32string piece;
  rows.for_each([&](const RowsToWrite::Chunk& chunk, Index) {
    for (const long double number : chunk.labels->numbers) {
      const std::size_t end = piece.size() + longest;
      if (!std::isnan(number)) piece += names[static_cast<Index>(number)];
      piece.resize(end);
      if (end > 1 << 16) sink.append(bytes_in(std::exchange(piece, {})));
    }
  });
  sink.append(bytes_in(piece));
}

template <class T>
void write_npy_numbers(ByteSink& sink, const RowsToWrite& rows, std::string_view type) {
  sink.append(npy_header(type, {rows.rows}));
  rows.for_each([&](const RowsToWrite::Chunk& chunk, Index) {
    sink.append(
        bytes_in(std::vector<T>(chunk.labels->numbers.begin(), chunk.labels->numbers.end())));
  });
}

}  // namespace

void require_no_infinity(const Labels& labels) {
  for (Index row = 0; row < labels.numbers.size(); ++row) {
    const auto number = static_cast<double>(labels.numbers[row]);
    if (!std::isinf(number)) continue;
    refuse_file(labels.file, "row {} is {}. Give the row a finite number, or leave it out.", row,
                number);
  }
}

Labels named_labels(const std::string& file, Index rows,
                    const std::function<std::string(Index)>& name_of_row) {
  Labels labels{file, allocate_labels(file, rows)};
  IdList names;
  for (Index row = 0; row < rows; ++row) {
    const std::string name = name_of_row(row);
    if (name.empty() && labels.first_unlabelled.empty()) {
      labels.first_unlabelled = fmt::format("row {}", row);
    }
    labels.numbers[row] = name.empty() ? NAN : static_cast<long double>(names.add(name));
  }
  const std::vector<std::int32_t> positions = names.sort();
  for (long double& number : labels.numbers) {
    if (!std::isnan(number)) number = positions[static_cast<Index>(number)];
  }
  labels.names = std::make_shared<IdList>(std::move(names));
  return labels;
}

Labels without_lone_column(Labels labels) {
  if (!labels.matrix || labels.matrix->columns > 1 || labels.column_ids || !labels.states_width) {
    return labels;
  }
  const std::shared_ptr<const SparseMatrix> matrix = std::move(labels.matrix);
  labels.numbers = allocate_labels(labels.file, matrix->rows);
  for (Index row = 0; row < matrix->rows; ++row) {
    if (matrix->row(row).size() > 0) labels.numbers[row] = matrix->values[matrix->offsets[row]];
  }
  return labels;
}

Labels read_npy_labels(ByteSource source, const Pieces<Labels>& pieces) {
  NpyReader array(std::move(source));
  const std::vector<Index>& shape = array.shape();
  if (!shape.empty()) require_rows(array.name(), shape.front(), array.shape_text());
  if (shape.empty() || shape.size() > 2 || array.count() == 0 ||
      std::max(shape.front(), shape.back()) > kLargestDimension ||
      (array.holds_text() && array.count() != shape.front())) {
    refuse_file(array.name(), "its shape is {}. Save labels of shape (rows,){}.",
                array.shape_text(), array.holds_text() ? "" : " or (rows, outputs)");
  }
  if (array.holds_text()) {
    return named_labels(array.name(), array.count(), [&](Index) { return array.read_text(); });
  }
  if (array.count() == shape.front()) return read_npy_numbers(array, pieces);
  return {.file = array.name(), .matrix = std::make_shared<SparseMatrix>(read_dense_rows(array))};
}

void write_npy_labels(ByteSink& sink, const RowsToWrite& rows) {
  const std::shared_ptr<const Labels> first = rows.read(0).labels;
  if (first->matrix) return write_dense_npy(sink, rows);
  if (first->names) return write_npy_names(sink, rows, *first->names);
  const auto are_whole = [&](long double least, long double end) {
    return !rows.any_label(
        [&](long double x) { return x != std::floor(x) || x < least || x >= end; });
  };
  if (are_whole(-0x1p63L, 0x1p63L)) return write_npy_numbers<std::int64_t>(sink, rows, "<i8");
  if (are_whole(0, 0x1p64L)) return write_npy_numbers<std::uint64_t>(sink, rows, "<u8");
  write_npy_numbers<double>(sink, rows, "<f8");
}

}  // namespace sparsetrain
