#include "io/formats/sparse_npz.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <future>

#include "base/bytes.hpp"
#include "base/errors.hpp"
#include "base/machine.hpp"
#include "io/bytes/byte_sink.hpp"
#include "io/bytes/zip_archive.hpp"
#include "io/bytes/zip_writer.hpp"
#include "io/formats/dense_npy.hpp"
#include "io/formats/growing_coordinates.hpp"
#include "io/formats/npy.hpp"
#include "io/label_files.hpp"
#include "io/no_rows.hpp"
#include "sparse/reorder.hpp"

namespace sparsetrain {
namespace {

constexpr std::string_view kRebuild = "Build the matrix again and save it with save_npz.";

/// The members of one archive, each checked against the matrix's shape as it is read.
class MatrixReader {
 public:
  MatrixReader(const ZipArchive& archive, const Pieces<SparseMatrix>& pieces)
      : archive_(archive), pieces_(pieces), data_(member("data")) {
    NpyReader shape = member("shape");
    dimensions_ = shape.count();
    if (dimensions_ != 1 && dimensions_ != 2) refuse_dimensions();
    shape.read(std::span<Index>(extents_).first(dimensions_));
    require_rows(archive_.name(), rows(), fmt::format("(0, {})", columns()));
  }

  SparseMatrix read(std::string_view format) {
    const bool in_pieces = format == "csr" && dimensions_ == 2 && pieces_.bytes > 0;
    // Pieces need no room for all the rows.
    const bool may_fit = in_pieces && rows() > 0 && rows() <= kLargestDimension;
    require_possible_shape(archive_.name(), may_fit ? 1 : rows(), columns());
    return with_bools_true(in_pieces ? read_csr_pieces() : read_layout(format));
  }

 private:
  static constexpr int kRow = 0;
  static constexpr int kColumn = 1;

  Index rows() const { return extents_[kRow]; }
  Index columns() const { return extents_[kColumn]; }
  Index count() const { return data_.count(); }

  // In SciPy, True + True is True.
  SparseMatrix with_bools_true(SparseMatrix matrix) const {
    if (data_.holds_bools()) std::fill(matrix.values.begin(), matrix.values.end(), 1.0F);
    return matrix;
  }

  SparseMatrix read_layout(std::string_view format) {
    if (format == "coo") return read_coo();
    // A 1-D CSR array is stored as one row, which read as CSC is one column.
    if (format == "csr") return dimensions_ == 1 ? read_csc() : read_csr();
    if (dimensions_ == 1) refuse_dimensions();
    if (format == "csc") return read_csc();
    if (format == "bsr") return read_bsr();
    if (format == "dia") return read_dia();
    refuse_file(archive_.name(), "its sparse format {:?} is unknown. Save x.tocsr() instead.",
                format);
  }

  SparseMatrix read_csr() {
    require_memory_for(8, rows());
    auto values = start([&] { return read_values(); });
    SparseMatrix matrix{rows(), columns(), read_offsets(rows(), count()),
                        read_indices("indices", kColumn, count(), columns()), values.get()};
    finish_matrix(archive_.name(), matrix);
    return matrix;
  }

  SparseMatrix read_csr_pieces() {
    NpyReader indices = member("indices", {count()});
    GrowingArray<Index> offsets(archive_.name());
    Range entries;
    Index first_row = 0;
    const auto read_piece = [&] {
      const std::string name = piece_name(archive_.name(), first_row);
      require_memory_to_read(name, 8 * static_cast<double>(entries.size()), "a row");
      auto values = start([&] { return read_values(entries.size()); });
      SparseMatrix matrix{offsets.size() - 1, columns(), offsets.take(),
                          read_indices(indices, kColumn, entries, columns()), values.get()};
      finish_matrix(name, matrix);
      return matrix;
    };
    for_each_offset(rows(), count(), [&](Index row, Index offset) {
      entries.end = offset;
      offsets.push_back(entries.size());
      if (row == first_row || row == rows()) return;
      if (8 * (entries.size() + offsets.size()) < pieces_.bytes) return;
      pieces_.take(with_bools_true(read_piece()));
      offsets.push_back(0);
      entries.begin = offset;
      first_row = row;
    });
    return read_piece();
  }

  SparseMatrix read_csc() {
    require_memory_for(20, rows() + columns());
    auto values = start([&] { return read_values(); });
    const Array<Index> offsets = read_offsets(columns(), count());
    Array<std::int32_t> row_of = read_indices("indices", kRow, count(), rows());
    Array<std::int32_t> column_of(count());
    for (std::int32_t column = 0; column < columns(); ++column) {
      std::fill(column_of.data() + offsets[column], column_of.data() + offsets[column + 1], column);
    }
    return finish_coordinates(archive_.name(), rows(), columns(), std::move(row_of),
                              std::move(column_of), values.get());
  }

  SparseMatrix read_coo() {
    require_memory_for(12, rows());
    auto values = start([&] { return read_values(); });
    std::array<Array<std::int32_t>, 2> indices;
    if (archive_.has("coords.npy")) {
      indices = read_coords();
    } else {
      auto row_of = start([&] { return read_indices("row", kRow, count(), rows()); });
      indices[kColumn] = read_indices("col", kColumn, count(), columns());
      indices[kRow] = row_of.get();
    }
    return finish_coordinates(archive_.name(), rows(), columns(), std::move(indices[kRow]),
                              std::move(indices[kColumn]), values.get());
  }

  std::array<Array<std::int32_t>, 2> read_coords() const {
    NpyReader coords = member("coords", {dimensions_, count()});
    std::array indices{Array<std::int32_t>(count()), Array<std::int32_t>(count())};
    const bool in_pairs = coords.fortran_order() && dimensions_ == 2;
    coords.for_each<Index>([&](Index i, Index index) {
      const int axis = (in_pairs ? i % 2 == 0 : i < count()) ? kRow : kColumn;
      const Index entry = in_pairs ? i / 2 : i - axis * count();
      if (index < 0 || index >= extents_[axis]) refuse_index(coords, axis, entry, index);
      indices[axis][entry] = static_cast<std::int32_t>(index);
    });
    return indices;
  }

  SparseMatrix read_bsr() {
    const std::vector<Index>& shape = data_.shape();
    if (shape.size() != 3 || shape[1] == 0 || shape[2] == 0 || rows() % shape[1] != 0 ||
        columns() % shape[2] != 0) {
      refuse_file(data_.name(), "its shape is {}, not that of blocks which tile ({}, {}). {}",
                  data_.shape_text(), rows(), columns(), kRebuild);
    }
    const Index blocks = shape[0];
    const Index height = shape[1];
    const Index width = shape[2];
    require_memory_to_read(archive_.name(), 8 * static_cast<double>(blocks + rows()),
                           fmt::format("{} blocks", blocks));
    const Array<Index> offsets = read_offsets(rows() / height, blocks);
    const Array<std::int32_t> left = read_indices("indices", kColumn, blocks, columns() / width);
    Array<std::int32_t> top(blocks);
    for (std::int32_t i = 0; i < rows() / height; ++i) {
      std::fill(top.data() + offsets[i], top.data() + offsets[i + 1], i);
    }
    GrowingCoordinates entries(archive_.name());
    const bool reversed = data_.fortran_order();
    data_.for_each<float>([&](Index i, float value) {
      if (value == 0) return;
      const Index block = reversed ? i % blocks : i / (height * width);
      const Index down = i / (reversed ? blocks : width) % height;
      const Index across = reversed ? i / (blocks * height) : i % width;
      entries.add(top[block] * height + down, left[block] * width + across, value);
    });
    return entries.finish(rows(), columns());
  }

  SparseMatrix read_dia() {
    if (data_.shape().size() != 2) {
      refuse_file(data_.name(), "its shape is {}, not (diagonals, length). {}", data_.shape_text(),
                  kRebuild);
    }
    const Index diagonals = data_.shape()[0];
    const Index length = data_.shape()[1];
    NpyReader stored_offsets = member("offsets", {diagonals});
    require_memory_to_read(archive_.name(), 8 * static_cast<double>(diagonals),
                           fmt::format("{} diagonals", diagonals));
    Array<Index> offsets(diagonals);
    stored_offsets.read(std::span<Index>(offsets));
    GrowingCoordinates entries(archive_.name());
    const bool reversed = data_.fortran_order();
    data_.for_each<float>([&](Index i, float value) {
      if (value == 0) return;
      const Index offset = offsets[reversed ? i % diagonals : i / length];
      const Index column = reversed ? i / diagonals : i % length;
      if (column < columns() && offset <= column && offset > column - rows()) {
        entries.add(column - offset, column, value);
      }
    });
    return entries.finish(rows(), columns());
  }

  /// Members are read side by side, if they are large and a thread can be had.
  template <class Read>
  std::future<std::invoke_result_t<Read>> start(const Read& read) const {
    constexpr Index kWorthAThread = 1 << 16;
    using enum std::launch;
    return std::async(count() < kWorthAThread ? deferred : async | deferred, read);
  }

  NpyReader member(const std::string& name) const {
    return NpyReader(archive_.open(name + ".npy"));
  }

  NpyReader member(const std::string& name, const std::vector<Index>& shape) const {
    NpyReader array = member(name);
    if (array.shape() != shape) {
      refuse_file(array.name(), "its shape is {}, where the other members call for ({}). {}",
                  array.shape_text(), fmt::join(shape, ", "), kRebuild);
    }
    return array;
  }

  void require_memory_for(double bytes_an_entry, Index offsets) const {
    require_memory_to_read(
        archive_.name(),
        bytes_an_entry * static_cast<double>(count()) + 8 * static_cast<double>(offsets),
        fmt::format("{} rows with {} non-zeros", rows(), count()));
  }

  [[noreturn]] void refuse_dimensions() const {
    refuse_file(archive_.name(), "it holds a {}-dimensional array. Reshape it to (rows, columns).",
                dimensions_);
  }

  [[noreturn]] void refuse_index(const NpyReader& array, int axis, Index entry, Index index) const {
    refuse_file(array.name(), "entry {} has {} {}, outside the shape ({}, {}). {}", entry,
                axis == kRow ? "row" : "column", index, rows(), columns(), kRebuild);
  }

  Array<std::int32_t> read_indices(const std::string& name, int axis, Index entries,
                                   Index bound) const {
    NpyReader array = member(name, {entries});
    return read_indices(array, axis, {0, entries}, bound);
  }

  Array<std::int32_t> read_indices(NpyReader& array, int axis, Range entries, Index bound) const {
    Array<std::int32_t> indices(entries.size());
    if (const auto outside = array.read_indices(indices, bound)) {
      refuse_index(array, axis, entries.begin + outside->first, outside->second);
    }
    return indices;
  }

  template <class Visit>
  void for_each_offset(Index extent, Index entries, const Visit& visit) const {
    NpyReader array = member("indptr", {extent + 1});
    Index last = 0;
    array.for_each<Index>([&](Index i, Index offset) {
      const bool ascends = i == 0 ? offset == 0 : offset >= last;
      if (!ascends || offset > entries || (i == extent && offset != entries)) {
        refuse_file(array.name(), "entry {} is {}, but offsets must ascend from 0 to {}. {}", i,
                    offset, entries, kRebuild);
      }
      visit(i, last = offset);
    });
  }

  Array<Index> read_offsets(Index extent, Index entries) const {
    Array<Index> offsets(extent + 1);
    for_each_offset(extent, entries, [&](Index i, Index offset) { offsets[i] = offset; });
    return offsets;
  }

  Array<float> read_values() { return read_values(count()); }

  Array<float> read_values(Index next) {
    if (data_.shape().size() != 1) {
      refuse_file(data_.name(), "its shape is {}, not a list's. {}", data_.shape_text(), kRebuild);
    }
    Array<float> values(next);
    data_.read(std::span<float>(values));
    return values;
  }

  const ZipArchive& archive_;
  const Pieces<SparseMatrix>& pieces_;
  NpyReader data_;
  Index dimensions_ = 0;
  std::array<Index, 2> extents_{1, 1};
};

/// What numpy.savez(name, X=x, y=y) writes, or a zip of one array.
std::optional<FileContents> read_dense_members(const ZipArchive& archive,
                                               const ReadOptions& options) {
  const std::vector<std::string> members = archive.members();
  const auto named = [&](std::string_view name) {
    return std::ranges::find_if(
        members, [&](const std::string& member) { return parsing::is_word(member, name); });
  };
  if (members.size() == 1) return read_dense_npy(archive.open(members.front()), options);
  if (members.size() != 2 || named("x.npy") == members.end() || named("y.npy") == members.end())
    return {};
  FileContents contents = read_dense_npy(archive.open(*named("x.npy")), options);
  contents.labels = read_npy_labels(archive.open(*named("y.npy")), {});
  if (contents.labels->rows() != contents.matrix.rows) {
    refuse_file(archive.name(), "its y has {} rows, but its X has {}. Save one label for each row.",
                contents.labels->rows(), contents.matrix.rows);
  }
  return contents;
}

std::string read_sparse_format(const ZipArchive& archive) {
  if (!archive.has("format.npy")) {
    if (archive.has("indptr.npy")) return "csr";  // as numpy.savez of a matrix's four arrays
    std::vector<std::string> members = archive.members();
    members.resize(std::min<std::size_t>(members.size(), 5));
    refuse_file(archive.name(),
                "this archive, with members {}, is not a saved sparse matrix. Use "
                "scipy.sparse.save_npz, not numpy.savez; or numpy.save for one dense array.",
                members);
  }
  NpyReader format(archive.open("format.npy"));
  if (!format.holds_text() || format.count() != 1) {
    refuse_file(format.name(), "it should hold one word. {}", kRebuild);
  }
  return format.read_text().substr(0, 16);
}

}  // namespace

FileContents read_npz(ByteSource source, const ReadOptions& options) {
  const Pieces<FileContents>& pieces = options.pieces;
  const std::string compression = source.describe("");
  const ZipArchive archive(std::move(source));
  if (std::optional<FileContents> dense = read_dense_members(archive, options))
    return std::move(*dense);
  const std::string format = read_sparse_format(archive);
  const auto contents = [&](SparseMatrix matrix) -> FileContents {
    std::string upper = format;
    for (char& letter : upper) letter = static_cast<char>(letter - 'a' + 'A');
    return {fmt::format("{} .npz{}", upper, compression), std::move(matrix)};
  };
  const Pieces<SparseMatrix> matrices{
      pieces.bytes, [&](SparseMatrix matrix) { pieces.take(contents(std::move(matrix))); }};
  FileContents last = contents(MatrixReader(archive, matrices).read(format));
  if (!archive.has("format.npy") &&
      NpyReader(archive.open("indptr.npy")).count() == last.matrix.columns + 1) {
    refuse_file(archive.name(),
                "it is square, and does not say whether it is CSR or CSC. Use "
                "scipy.sparse.save_npz, not numpy.savez.");
  }
  return last;
}

void write_npz(ByteSink& sink, const RowsToWrite& rows) {
  std::shared_ptr<const SparseMatrix> matrix;  // of the piece that is being packed
  const auto of_entries = [&](const char* name, const char* type, auto array) {
    return ZipMember{name, npy_header(type, {rows.nonzeros}), 4 * rows.nonzeros,
                     [&, array](Index chunk) {
                       matrix = rows.read(chunk).matrix;
                       return bytes_in((*matrix).*array);
                     }};
  };
  // With 64-bit offsets SciPy would widen the indices too, which scikit-learn often refuses.
  const Index width = rows.nonzeros <= kLargestDimension ? 4 : 8;
  std::string ends;
  Index entries_before = 0;
  const auto row_ends = [&](Index chunk) {
    matrix = rows.read(chunk).matrix;
    ends.clear();
    for (Index row = 1; row <= matrix->rows; ++row)
      ends.append(bytes_in(std::array{entries_before + matrix->offsets[row]}), 0, width);
    entries_before += matrix->nonzeros();
    return std::string_view(ends);
  };
  const std::array<ZipMember, 6> members{
      of_entries("indices.npy", "<i4", &SparseMatrix::indices),
      {"indptr.npy", npy_header(fmt::format("<i{}", width), {rows.rows + 1}).append(width, '\0'),
       width * rows.rows, row_ends},
      {"format.npy", npy_header("|S3", {}) + "csr"},
      {"shape.npy", npy_header("<i8", {2}).append(bytes_in(std::array{rows.rows, rows.columns}))},
      of_entries("data.npy", "<f4", &SparseMatrix::values),
      {"_is_array.npy", npy_header("|b1", {}) + '\1'}};
  pack_zip(members, true, rows.chunks > 1, [&](std::string_view bytes) { sink.append(bytes); });
}

}  // namespace sparsetrain
