#include "io/formats.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "io/bytes/zip_archive.hpp"
#include "io/formats/dense_npy.hpp"
#include "io/formats/sparse_npz.hpp"
#include "io/formats/text_formats.hpp"
#include "io/label_files.hpp"
#include "io/tables/arrow_tables.hpp"
#include "io/tables/log_columns.hpp"
#include "io/tables/log_reader.hpp"
#include "io/tables/text_tables.hpp"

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
      {.recognises =
           [](std::string_view head) {
             return head.starts_with(kParquetMagic) && head.size() > 4 && head[4] < ' ';
           },
       .open_bytes = open_parquet},
      {.endings = {".mtx"},
       .recognises = is_matrix_market,
       .read_text = read_matrix_market,
       .write = write_matrix_market},
      {.recognises = is_vw, .open_text = open_vw, .named = DataFormat::kVw},
      {.recognises = [](std::string_view) { return false; },
       .open_text = open_lists,
       .named = DataFormat::kLists},
      {.endings = {".svm", ".libsvm", ".txt"},
       .recognises = is_libsvm,
       .read_text = read_libsvm,
       .named = DataFormat::kLibsvm,
       .write = write_libsvm,
       .write_labels = with_delimiter<write_text_labels, ','>,
       .holds_labels = true},
      {.endings = {".csv"},
       .recognises = [](std::string_view) { return true; },
       .open_text = open_delimited,
       .named = DataFormat::kTable,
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
        return (format.read_bytes != nullptr || format.open_bytes != nullptr) &&
               format.recognises(head);
      });
  return found == all_formats().end() ? nullptr : &*found;
}

/// `has_columns` if the user has named some, which no other format's look then outweighs.
const Format& text_format(parsing::TextReader& reader, std::optional<DataFormat> named,
                          bool has_columns = false) {
  const std::string_view head = reader.head();
  if (named == DataFormat::kXgboost) named = DataFormat::kLibsvm;
  if (named == DataFormat::kTriplets) named = DataFormat::kTable;
  parsing::refuse_foreign(reader.name(), head, named || has_columns);
  std::string_view rest = head;
  if (!named && has_columns &&
      parsing::take_line(rest).find_first_of(",;\t") != std::string_view::npos)
    named = DataFormat::kTable;
  return *std::ranges::find_if(all_formats(), [&](const Format& format) {
    return named ? format.named == named
                 : (format.read_text != nullptr || format.open_text != nullptr) &&
                       format.recognises(head);
  });
}

/// A model's lists have spaces between their items, unless the user says again that they are lists.
std::optional<DataFormat> lists_if_known(const LogEncoding& known, parsing::TextReader& reader) {
  return known.is_lists && reader.head().find(',') == std::string_view::npos
             ? std::optional(DataFormat::kLists)
             : std::nullopt;
}

[[noreturn]] void refuse_columns(std::string_view file) {
  refuse_file(
      file,
      "it is a matrix, with no columns to name or to encode. Give CSV or Parquet or, for a matrix, "
      "leave out flags such as --target and --user. If it is delimited text, give --format table.");
}

}  // namespace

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
  const ColumnOptions& columns = options.columns;
  std::optional<DataFormat> named =
      options.is_libsvm ? DataFormat::kLibsvm : lists_if_known(options.known, reader);
  const bool names_columns =
      !columns.user.empty() || !columns.value.empty() || columns.delimiter || columns.header;
  const Format& format =
      text_format(reader, columns.format ? columns.format : named, names_columns);
  if (format.named == DataFormat::kVw) {
    refuse_file(source.name(),
                "it is Vowpal Wabbit's text. Give --format vw, and no files of another kind.");
  }
  if (format.open_text == nullptr) {
    if (!columns.user.empty()) refuse_columns(source.name());
    return format.read_text(reader, options);
  }
  parsing::TableHints hints = parsing::hints_from(columns);
  hints.names.insert(hints.names.end(), {options.known.user, options.known.item});
  return parsing::read_log(*format.open_text(reader, hints), options);
}

FileContents read_features(const std::filesystem::path& path, const ReadOptions& options) {
  ByteSource source = open_bytes(path);
  const Format* format = binary_format(source);
  if (format == nullptr)
    return read_text(source, options, TextSplit::into_pieces(options.pieces.bytes));
  if (format->open_bytes != nullptr)
    return parsing::read_log(*format->open_bytes(std::move(source)), options);
  if (!options.columns.user.empty()) refuse_columns(source.name());
  return format->read_bytes(std::move(source), options);
}

void open_table(ByteSource source, const parsing::TableHints& hints,
                const std::function<void(parsing::TableSource&)>& use, TextSplit split) {
  if (const Format* format = binary_format(source)) {
    if (format->open_bytes == nullptr) refuse_columns(source.name());
    return use(*format->open_bytes(std::move(source)));
  }
  if (hints.piece_bytes > 0) split = TextSplit::into_pieces(hints.piece_bytes / 2);
  parsing::TextReader reader(source, split);
  const Format& format = text_format(reader, hints.format, true);
  if (format.open_text == nullptr || (format.named == DataFormat::kVw && !hints.format))
    refuse_columns(source.name());
  use(*format.open_text(reader, hints));
}

Labels read_text_labels(ByteSource& source, const LabelledRows& rows, const TextSplit& split,
                        const std::function<void(Labels)>& take_piece) {
  parsing::TextReader reader(source, split);
  const Format& format =
      text_format(reader, rows.wants_lists ? lists_if_known(rows.log, reader) : std::nullopt);
  if (format.named == DataFormat::kVw)
    refuse_file(source.name(),
                "it is Vowpal Wabbit's text, which holds its own labels. Give it as --data alone.");
  if (format.open_text != nullptr) {
    return parsing::read_label_table(
        *format.open_text(reader, {.names = {rows.log.user, rows.log.item},
                                   .rows = rows.count,
                                   .names_have_spaces = !rows.have_ids}),
        rows);
  }
  // Features beside labels are dropped, and hashing lets them have 64-bit indices.
  const Index hash_features = parsing::has_libsvm_labels(reader.head()) ? kLargestDimension : 0;
  const auto labels_of = [&](FileContents contents) {
    if (contents.labels) return std::move(*contents.labels);
    return matrix_as_labels(source.name(), std::move(contents));
  };
  const auto take = [&](FileContents contents) { take_piece(labels_of(std::move(contents))); };
  return labels_of(
      format.read_text(reader, {.hash_features = hash_features, .pieces = {.take = take}}));
}

Labels read_labels(const std::filesystem::path& path, const LabelledRows& rows,
                   const Pieces<Labels>& pieces) {
  ByteSource source = open_bytes(path);
  if (const Format* format = binary_format(source)) {
    if (format->open_bytes != nullptr) {
      Labels labels = without_lone_column(
          parsing::read_label_table(*format->open_bytes(std::move(source)), rows));
      labels.could_be_lists = !labels.matrix;
      return labels;
    }
    if (format->labels_from_bytes != nullptr)
      return format->labels_from_bytes(std::move(source), pieces);
    const auto as_labels = [&](FileContents file) {
      if (file.labels) return std::move(*file.labels);
      return without_lone_column({.file = path.string(),
                                  .matrix = std::make_shared<SparseMatrix>(std::move(file.matrix)),
                                  .saved_sparse = !file.is_dense});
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

std::optional<DataFormat> sniff_format(const std::filesystem::path& path) {
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return {};
  try {
    ByteSource source = open_bytes(path);
    if (const Format* format = binary_format(source)) {
      const bool is_table =
          format->open_bytes != nullptr &&
          !parsing::why_not_log(format->open_bytes(std::move(source))->layout()).empty();
      return is_table ? std::optional(DataFormat::kTable) : std::nullopt;
    }
    parsing::TextReader reader(source, {});
    const Format& format = text_format(reader, std::nullopt);
    return format.named == DataFormat::kTable ? std::nullopt : format.named;
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace sparsetrain
