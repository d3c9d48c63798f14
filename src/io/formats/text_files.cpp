#include "io/formats/text_files.hpp"

#include "io/formats/table.hpp"
#include "io/formats/text_formats.hpp"

namespace sparsetrain {
namespace {

/// The file's contents, unless it is a table.
std::optional<FileContents> read_unless_table(parsing::TextReader& reader,
                                              const ReadOptions& options) {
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
  if (parsing::is_matrix_market(head)) return parsing::read_matrix_market(reader);
  if (options.is_libsvm || parsing::is_libsvm(head)) return parsing::read_libsvm(reader, options);
  return std::nullopt;
}

}  // namespace

TextSplit TextSplit::into_pieces(Index bytes) {
  TextSplit split;
  if (bytes == 0) return split;
  const Index text_bytes = bytes / 2;  // "1:1 " takes twice as much in memory.
  split.block_bytes = std::clamp<Index>(text_bytes / 4, 1, split.block_bytes);
  split.blocks_a_piece = std::max<Index>(text_bytes / split.block_bytes, 1);
  split.threads = static_cast<int>(std::min<Index>(split.threads, split.blocks_a_piece));
  return split;
}

FileContents read_text(ByteSource& source, const ReadOptions& options, const TextSplit& split) {
  parsing::TextReader reader(source, split);
  if (auto contents = read_unless_table(reader, options)) return std::move(*contents);
  return parsing::read_triplets(reader, sniff_dialect(reader, parsing::Spaces::kPartAnything));
}

Labels read_text_labels(ByteSource& source, const LabelledRows& rows, const TextSplit& split,
                        const std::function<void(Labels)>& take_piece) {
  parsing::TextReader reader(source, split);
  // Features beside labels are dropped, and hashing lets them have 64-bit indices.
  const Index hash_features = parsing::has_libsvm_labels(reader.head()) ? kLargestDimension : 0;
  const auto labels_of = [&](FileContents contents) {
    if (contents.labels) return std::move(*contents.labels);
    return parsing::matrix_as_labels(source.name(), std::move(contents));
  };
  const auto take = [&](FileContents contents) { take_piece(labels_of(std::move(contents))); };
  std::optional<FileContents> contents =
      read_unless_table(reader, {.hash_features = hash_features, .pieces = {.take = take}});
  return contents ? labels_of(std::move(*contents)) : parsing::read_label_table(reader, rows);
}

}  // namespace sparsetrain
