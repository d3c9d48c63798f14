#include "io/feature_files.hpp"

#include <fmt/core.h>

#include "io/bytes/zip_archive.hpp"
#include "io/formats/dense_npy.hpp"
#include "io/formats/sparse_npz.hpp"
#include "io/formats/text_files.hpp"
#include "io/formats/text_formats.hpp"

namespace sparsetrain {

std::string piece_name(const std::string& file, Index first_row) {
  return first_row == 0 ? file : fmt::format("{}, counting from row {}", file, first_row);
}

std::string cut_line_warning(const std::string& file, Index line) {
  return fmt::format(
      "{} has no line end after its last line, {}, so it may be cut short. Check that it was "
      "copied "
      "whole.",
      file, line);
}

FileContents read_features(const std::filesystem::path& path, const ReadOptions& options) {
  ByteSource source = open_bytes(path);
  if (source.starts_with(kZipMagic)) return read_npz(std::move(source), options.pieces);
  if (!source.starts_with(kNpyMagic))
    return read_text(source, options, TextSplit::into_pieces(options.pieces.bytes));

  NpyReader array(std::move(source));
  if (array.holds_text()) {
    throw NotFeatures(fmt::format(
        "{}: it holds text, which can name classes but cannot be features. Save numbers.",
        array.name()));
  }
  return {.format = array.source().describe("NumPy array"),
          .matrix = read_dense_rows(array),
          .is_dense = true};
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
