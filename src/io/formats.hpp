#pragma once

#include <filesystem>
#include <span>

#include "io/rows_to_write.hpp"
#include "io/tables/table_source.hpp"

namespace sparsetrain {

/// A way to save features and labels. A file's contents tell which it has, and an output's ending.
struct Format {
  std::vector<std::string_view> endings;

  /// Looks at the first bytes or, for text, the first lines. The first format that agrees reads the
  /// file.
  bool (*recognises)(std::string_view head) = nullptr;
  FileContents (*read_bytes)(ByteSource source, const ReadOptions& options) = nullptr;
  FileContents (*read_text)(parsing::TextReader& reader, const ReadOptions& options) = nullptr;

  /// Where it is null, a file's labels are its own or else its matrix.
  Labels (*labels_from_bytes)(ByteSource source, const Pieces<Labels>& pieces) = nullptr;

  // A format of columns has one of these in place of a reader, and may hold a table, a log or
  // labels.
  std::unique_ptr<parsing::TableSource> (*open_bytes)(ByteSource source) = nullptr;
  std::unique_ptr<parsing::TableSource> (*open_text)(parsing::TextReader& reader,
                                                     const parsing::TableHints& hints) = nullptr;
  std::optional<DataFormat> named{};  ///< by which the user may ask for it

  // The caller commits the sink. With no `write_labels`, only a matrix of labels can be written.
  void (*write)(ByteSink& sink, const RowsToWrite& rows) = nullptr;
  void (*write_labels)(ByteSink& sink, const RowsToWrite& rows) = nullptr;
  bool keeps_ids = false;
  bool holds_labels = false;  ///< beside the features
};

/// Throws an InputError if the ending names none.
const Format& format_to_write(const std::filesystem::path& path);

/// Throws NotFeatures for a file that can only be labels.
FileContents read_features(const std::filesystem::path& path, const ReadOptions& options = {});
Labels read_labels(const std::filesystem::path& path, const LabelledRows& rows = {},
                   const Pieces<Labels>& pieces = {});

// Readers of text alone. A matrix of labels may have a single column, and a first field that only
// numbers the lines gives no `row_ids`.
FileContents read_text(ByteSource& source, const ReadOptions& options, const TextSplit& split = {});
Labels read_text_labels(ByteSource& source, const LabelledRows& rows, const TextSplit& split = {},
                        const std::function<void(Labels)>& take_piece = nullptr);

/// Calls `use` with the file's columns. Throws an InputError if its format has none.
void open_table(ByteSource source, const parsing::TableHints& hints,
                const std::function<void(parsing::TableSource&)>& use, TextSplit split = {});

/// What the start of a regular file shows: LIBSVM text, Vowpal Wabbit's, or Parquet that is a table
/// and no log. Nothing for any other, or if it cannot be read.
std::optional<DataFormat> sniff_format(const std::filesystem::path& path);

}  // namespace sparsetrain
