#include "io/formats.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "io/bytes/zip_archive.hpp"
#include "io/formats/dense_npy.hpp"
#include "io/formats/sparse_npz.hpp"
#include "io/formats/table.hpp"
#include "io/formats/text_formats.hpp"
#include "io/label_files.hpp"

namespace sparsetrain {
namespace {

template <auto kWrite, char kDelimiter>
void with_delimiter(ByteSink& sink, const RowsToWrite& rows) {
  kWrite(sink, rows, kDelimiter);
}

const std::vector<Format>& all_formats() {
  using namespace parsing;
  static const std::vector<Format> formats{
      {.endings = {".npz"},
       .recognises = [](std::string_view head) { return head.starts_with(kZipMagic); },
       .read_bytes = read_npz,
       .write = write_npz},
      {.endings = {".npy"},
       .recognises = [](std::string_view head) { return head.starts_with(kNpyMagic); },
       .read_bytes = read_dense_npy,
       .labels_from_bytes = read_npy_labels,
       .write = write_dense_npy,
       .write_labels = write_npy_labels},
      {.endings = {".mtx"},
       .recognises = is_matrix_market,
       .read_text = read_matrix_market,
       .write = write_matrix_market},
      {.endings = {".svm", ".libsvm", ".txt"},
       .recognises = is_libsvm,
       .read_text = read_libsvm,
       .write = write_libsvm,
       .write_labels = with_delimiter<write_text_labels, ','>,
       .holds_labels = true},
      {.endings = {".csv"},
       .recognises = [](std::string_view) { return true; },
       .read_text = read_triplets,
       .labels_from_text = read_label_table,
       .write = with_delimiter<write_triplets, ','>,
       .write_labels = with_delimiter<write_text_labels, ','>,
       .keeps_ids = true},
      {.endings = {".tsv"},
       .write = with_delimiter<write_triplets, '\t'>,
       .write_labels = with_delimiter<write_text_labels, '\t'>,
       .keeps_ids = true},
  };
  return formats;
}

/// Null for text.
const Format* binary_format(ByteSource& source) {
  const auto found =
      std::ranges::find_if(all_formats(), [head = source.peek(8)](const Format& format) {
        return format.read_bytes != nullptr && format.recognises(head);
      });
  return found == all_formats().end() ? nullptr : &*found;
}

const Format& text_format(parsing::TextReader& reader, bool is_libsvm) {
  const std::string_view head = reader.head();
  if (const std::size_t nul = head.find('\0'); nul != std::string_view::npos) {
    if (head.starts_with("PAR1") || head.starts_with("ORC") || head.starts_with("Obj\x01")) {
      refuse_file(reader.name(),
                  "Parquet, ORC and Avro are not read. Save LIBSVM text or CSV: in Spark, with "
                  "write.format(\"libsvm\") or write.csv.");
    }
    refuse_file(reader.name(),
                "it is in no format that is read: it starts with {}, and the NUL byte on line {} "
                "is not text. Save it with "
                "scipy.sparse.save_npz or numpy.save, or as LIBSVM, Matrix Market or CSV text in "
                "UTF-8. It may be compressed by gzip or bzip2.",
                parsing::shown(head.substr(0, 8)),
                1 + parsing::count_line_ends(head.substr(0, nul)));
  }
  return *std::ranges::find_if(all_formats(), [&](const Format& format) {
    return format.read_text != nullptr &&
           ((is_libsvm && format.read_text == parsing::read_libsvm) || format.recognises(head));
  });
}

}  // namespace

std::string piece_name(const std::string& file, Index first_row) {
  return first_row == 0 ? file : fmt::format("{}, counting from row {}", file, first_row);
}

std::string cut_line_warning(const std::string& file, Index line) {
  return fmt::format(
      "{} has no line end after its last line, {}, so it may be cut short. Check that it was "
      "copied whole.",
      file, line);
}

const Format& format_to_write(const std::filesystem::path& path) {
  const std::string ending = format_ending(path);
  // With another ending after it, only the last one counts.
  const bool is_compressed = format_ending(path.string() + ".gz") != ending;
  std::vector<std::string_view> binary;
  std::vector<std::string_view> text;
  for (const Format& format : all_formats()) {
    const bool is_binary = format.read_bytes != nullptr;
    if (std::ranges::count(format.endings, ending) > 0 && !(is_compressed && is_binary))
      return format;
    std::ranges::copy(format.endings, std::back_inserter(is_binary ? binary : text));
  }
  refuse_file(path.string(),
              "its ending names no format. Use {} or, with any .gz or .bz2 after it, {}.",
              fmt::join(binary, ", "), fmt::join(text, ", "));
}

FileContents read_text(ByteSource& source, const ReadOptions& options, const TextSplit& split) {
  parsing::TextReader reader(source, split);
  return text_format(reader, options.is_libsvm).read_text(reader, options);
}

FileContents read_features(const std::filesystem::path& path, const ReadOptions& options) {
  ByteSource source = open_bytes(path);
  if (const Format* format = binary_format(source))
    return format->read_bytes(std::move(source), options);
  return read_text(source, options, TextSplit::into_pieces(options.pieces.bytes));
}

Labels read_text_labels(ByteSource& source, const LabelledRows& rows, const TextSplit& split,
                        const std::function<void(Labels)>& take_piece) {
  parsing::TextReader reader(source, split);
  const Format& format = text_format(reader, false);
  if (format.labels_from_text != nullptr) return format.labels_from_text(reader, rows);
  // Features beside labels are dropped, and hashing lets them have 64-bit indices.
  const Index hash_features = parsing::has_libsvm_labels(reader.head()) ? kLargestDimension : 0;
  const auto labels_of = [&](FileContents contents) {
    if (contents.labels) return std::move(*contents.labels);
    return parsing::matrix_as_labels(source.name(), std::move(contents));
  };
  const auto take = [&](FileContents contents) { take_piece(labels_of(std::move(contents))); };
  return labels_of(
      format.read_text(reader, {.hash_features = hash_features, .pieces = {.take = take}}));
}

Labels read_labels(const std::filesystem::path& path, const LabelledRows& rows,
                   const Pieces<Labels>& pieces) {
  ByteSource source = open_bytes(path);
  if (const Format* format = binary_format(source)) {
    if (format->labels_from_bytes != nullptr)
      return format->labels_from_bytes(std::move(source), pieces);
    const auto as_labels = [&](FileContents file) {
      return without_lone_column({.file = path.string(),
                                  .matrix = std::make_shared<SparseMatrix>(std::move(file.matrix)),
                                  .saved_sparse = true});
    };
    const auto take = [&](FileContents file) { pieces.take(as_labels(std::move(file))); };
    return as_labels(format->read_bytes(std::move(source), {.pieces = {pieces.bytes, take}}));
  }
  const auto as_labels = [](Labels labels) {
    labels.could_be_lists = !labels.matrix;
    return without_lone_column(std::move(labels));
  };
  const auto take = [&](Labels labels) { pieces.take(as_labels(std::move(labels))); };
  return as_labels(read_text_labels(source, rows, TextSplit::into_pieces(pieces.bytes), take));
}

bool holds_libsvm(const std::filesystem::path& path) {
  try {
    ByteSource source = open_bytes(path);
    parsing::TextReader reader(source, {});
    const std::string_view head = reader.head();
    return head.find('\0') == std::string_view::npos && parsing::is_libsvm(head);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace sparsetrain
