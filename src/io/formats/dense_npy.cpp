#include "io/formats/dense_npy.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/growing_array.hpp"
#include "io/bytes/byte_sink.hpp"
#include "io/formats/growing_coordinates.hpp"
#include "io/no_rows.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain {
namespace {

constexpr Index kDenseChunk = 1 << 16;

SparseMatrix read_by_rows(NpyReader& array, Index rows, Index columns) {
  SparseMatrix matrix{rows, columns, Array<Index>(rows + 1)};
  GrowingArray<std::int32_t> indices(array.name());
  GrowingArray<float> values(array.name());
  Index row = 0;
  std::int32_t column = 0;
  for (Index first = 0; first < array.count(); first += kDenseChunk) {
    // The chunk is read into the room that its non-zeros then close up in.
    Index kept = values.size();
    const std::span<float> chunk = values.extend(std::min(kDenseChunk, array.count() - first));
    indices.extend(std::ssize(chunk));
    array.read(chunk);
    for (const float value : chunk) {
      indices[kept] = column;
      values[kept] = value;
      kept += value != 0 ? 1 : 0;
      if (++column < columns) continue;
      column = 0;
      matrix.offsets[++row] = kept;
    }
    indices.truncate(kept);
    values.truncate(kept);
  }
  matrix.indices = indices.take();
  matrix.values = values.take();
  finish_matrix(array.name(), matrix);
  return matrix;
}

}  // namespace

SparseMatrix read_dense_rows(NpyReader& array) {
  const std::vector<Index>& shape = array.shape();
  if (shape.empty() || shape.size() > 2) {
    refuse_file(array.name(), "its shape is {}. Reshape it to (rows, columns){}.",
                array.shape_text(), shape.empty() ? "" : ": x.reshape(len(x), -1)");
  }
  const Index rows = shape.front();
  const Index columns = shape.size() == 2 ? shape.back() : 1;
  require_rows(array.name(), rows, array.shape_text());
  require_possible_shape(array.name(), rows, columns);
  if (!array.fortran_order() || columns == 1) return read_by_rows(array, rows, columns);

  GrowingCoordinates entries(array.name());
  array.for_each<float>([&](Index i, float value) {
    if (value != 0) entries.add(i % rows, i / rows, value);
  });
  return entries.finish(rows, columns);
}

FileContents read_dense_npy(ByteSource source, const ReadOptions& options) {
  NpyReader array(std::move(source));
  if (array.holds_text()) {
    throw NotFeatures(fmt::format(
        "{}: it holds text, which can name classes but cannot be features. Save numbers.{}",
        array.name(), options.swap_hint()));
  }
  return {.format = array.source().describe("NumPy array"),
          .matrix = read_dense_rows(array),
          .is_dense = true};
}

void write_dense_npy(ByteSink& sink, const RowsToWrite& rows) {
  sink.append(npy_header("<f4", {rows.rows, rows.columns}));
  std::vector<float> block(kDenseChunk);
  Index first = 0;
  const auto flush = [&](Index count) {
    sink.append(std::as_bytes(std::span(block).first(count)));
    std::ranges::fill(block, 0.0F);
    first += count;
  };
  rows.for_each([&](const RowsToWrite::Chunk& chunk, Index first_row) {
    const SparseMatrix& matrix = *chunk.matrix;
    for (Index row = 0; row < matrix.rows; ++row) {
      for (Index i = matrix.offsets[row]; i < matrix.offsets[row + 1]; ++i) {
        const Index place = (first_row + row) * rows.columns + matrix.indices[i];
        while (place >= first + kDenseChunk) flush(kDenseChunk);
        block[place - first] = matrix.values[i];
      }
    }
  });
  const Index count = rows.rows * rows.columns;
  while (first < count) flush(std::min(kDenseChunk, count - first));
}

}  // namespace sparsetrain
