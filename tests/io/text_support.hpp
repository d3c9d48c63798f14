#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <string>
#include <string_view>

#include "io/formats.hpp"

// What a reader returns, spelt out so that a test can state it.

namespace sparsetrain::testing_text {

/// Such as "1 0 / 0 2.5".
inline std::string spelt(const SparseMatrix& matrix) {
  std::string text;
  for (Index row = 0; row < matrix.rows; ++row) {
    Range left = matrix.row(row);
    for (Index column = 0; column < matrix.columns; ++column) {
      const bool is_stored = left.size() > 0 && matrix.indices[left.begin] == column;
      text += fmt::format("{} ", is_stored ? matrix.values[left.begin++] : 0);
    }
    text += "/ ";
  }
  return text.substr(0, text.size() - 3);
}

/// Such as "[ann|bob] ".
inline std::string spelt(const std::shared_ptr<const IdList>& ids) {
  std::string text;
  for (Index i = 0; ids && i < ids->size(); ++i) text += fmt::format("|{}", (*ids)[i]);
  return ids ? "[" + text.substr(1) + "] " : "";
}

inline std::string spelt(const Labels& labels) {
  std::string text = spelt(labels.row_ids) + spelt(labels.column_ids) + spelt(labels.names);
  if (labels.matrix) return text + spelt(*labels.matrix);
  for (const long double number : labels.numbers) text += class_name(number) + " ";
  return text.substr(0, text.size() - 1);
}

/// Labels follow a semicolon.
inline std::string spelt(const FileContents& file) {
  return spelt(file.row_ids) + spelt(file.column_ids) + spelt(file.matrix) +
         (file.labels ? "; " + spelt(*file.labels) : "");
}

/// The result or the message, which must be the same however the work is split.
template <class Read>
std::string outcome(std::string_view text, const Read& read) {
  const auto with = [&](const TextSplit& split) -> std::string {
    try {
      ByteSource source = bytes_in_memory("f", text);
      return spelt(read(source, split));
    } catch (const InputError& error) {
      return error.what();
    }
  };
  std::string whole = with({1, std::ssize(text) + 1});
  EXPECT_EQ(with({1, 1}), whole);
  EXPECT_EQ(with({3, 5 + std::ssize(text) / 50}), whole);
  return whole;
}

inline std::string features(std::string_view text, const ReadOptions& options = {}) {
  return outcome(text, [&](ByteSource& source, const TextSplit& split) {
    return read_text(source, options, split);
  });
}

inline std::string labels(std::string_view text, const LabelledRows& rows = {}) {
  return outcome(text, [&](ByteSource& source, const TextSplit& split) {
    return read_text_labels(source, rows, split);
  });
}

}  // namespace sparsetrain::testing_text
