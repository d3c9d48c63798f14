#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <vector>

#include "io/formats/text_formats.hpp"

namespace sparsetrain::parsing {
namespace {

/// Gathers text for a sink. Numbers get the fewest digits that read back the same.
class TextOutput {
 public:
  explicit TextOutput(ByteSink& sink) : sink_(sink) {}

  template <class... Parts>
  void write(const Parts&... parts) {
    (append(parts), ...);
    if (text_.size() >= std::size_t{1} << 20) flush();
  }

  /// Quoted if it could be mistaken for anything else, whatever the delimiter.
  void write_field(std::string_view field, FormulaMarker& formulas) {
    const bool marked = formulas.marks(field);
    const bool is_plain = field.find_first_of("\",;:|#% \t\r\n\xEF") == std::string_view::npos;
    is_plain && !marked ? write(field) : write(quoted_field(field, marked));
  }

  void write_id(const IdList* ids, Index position, FormulaMarker& formulas) {
    ids ? write_field((*ids)[position], formulas) : write(position);
  }

  void flush() {
    sink_.append(text_);
    text_.clear();
  }

 private:
  template <class Part>
  void append(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part> && !std::is_same_v<Part, char>) {
      std::array<char, 32> digits{};
      text_.append(digits.data(), std::to_chars(digits.begin(), digits.end(), part).ptr);
    } else {
      text_ += part;
    }
  }

  ByteSink& sink_;
  std::string text_;
};

/// Empty if the row has none.
std::string single_label_text(const Labels& labels, Index row) {
  const long double number = labels.numbers[row];
  return std::isnan(number) ? "" : class_name(labels.names.get(), number);
}

void require_labels_fit_libsvm(const Labels& labels) {
  if (labels.matrix &&
      !std::ranges::all_of(labels.matrix->values, [](float x) { return x == 1; })) {
    refuse_file(labels.file,
                "LIBSVM text holds one number or a list of labels for each row, not a matrix of "
                "amounts. Keep these labels in a file of their own.");
  }
  const IdList* names = labels.matrix ? labels.column_ids.get() : labels.names.get();
  for (Index i = 0; names && i < names->size(); ++i) {
    if ((*names)[i].find_first_of(" \t\r\n,:#") == std::string_view::npos) continue;
    refuse_file(labels.file,
                "LIBSVM text cannot hold the label {}, which has a space, a comma, : or #. Rename "
                "it, or keep the labels in a file of their own.",
                shown((*names)[i]));
  }
}

void write_libsvm_label(TextOutput& out, const Labels& labels, Index row) {
  if (!labels.matrix) return out.write(single_label_text(labels, row));
  std::string_view comma;
  for (const std::int32_t column : labels.matrix->columns_of(row)) {
    out.write(std::exchange(comma, ","));
    labels.column_ids ? out.write((*labels.column_ids)[column]) : out.write(column);
  }
}

}  // namespace

void write_libsvm(ByteSink& sink, const RowsToWrite& rows) {
  bool reaches_width = false;
  rows.for_each([&](const RowsToWrite::Chunk& chunk, Index) {
    if (chunk.labels) require_labels_fit_libsvm(*chunk.labels);
    reaches_width =
        reaches_width || std::ranges::count(chunk.matrix->indices, rows.columns - 1) > 0;
  });
  TextOutput out(sink);
  out.write("# Column indices are one-based\n");  // scikit-learn's words
  rows.for_each([&](const RowsToWrite::Chunk& chunk, Index first_row) {
    const auto& [matrix, labels] = chunk;
    for (Index row = 0; row < matrix->rows; ++row) {
      labels ? write_libsvm_label(out, *labels, row) : out.write('0');
      const Range entries = matrix->row(row);
      for (Index k = entries.begin; k < entries.end; ++k)
        out.write(' ', Index{matrix->indices[k]} + 1, ':', matrix->values[k]);
      // An explicit zero keeps the width, shows the format at once, and keeps a line from being
      // blank.
      const bool unlabelled = labels && (labels->matrix ? labels->matrix->row(row).size() == 0
                                                        : std::isnan(labels->numbers[row]));
      const bool is_first = first_row + row == 0;
      if ((is_first && !reaches_width) || (entries.size() == 0 && (is_first || unlabelled)))
        out.write(' ', rows.columns, ":0");
      out.write('\n');
    }
  });
  out.flush();
}

void write_matrix_market(ByteSink& sink, const RowsToWrite& rows) {
  TextOutput out(sink);
  out.write("%%MatrixMarket matrix coordinate real general\n", rows.rows, ' ', rows.columns, ' ',
            rows.nonzeros, '\n');
  rows.for_each([&](const RowsToWrite::Chunk& chunk, Index first_row) {
    const SparseMatrix& matrix = *chunk.matrix;
    for (Index row = 0; row < matrix.rows; ++row) {
      for (Index k = matrix.offsets[row]; k < matrix.offsets[row + 1]; ++k) {
        out.write(first_row + row + 1, ' ', Index{matrix.indices[k]} + 1, ' ', matrix.values[k],
                  '\n');
      }
    }
  });
  out.flush();
}

void write_triplets(ByteSink& sink, const RowsToWrite& rows, char delimiter) {
  TextOutput out(sink);
  out.write("row", delimiter, "column", delimiter, "value\n");
  std::vector<bool> is_written(rows.columns);
  const auto write_entry = [&](Index row, Index column, float value) {
    out.write_id(rows.row_ids, row, *rows.formulas);
    out.write(delimiter);
    out.write_id(rows.column_ids, column, *rows.formulas);
    out.write(delimiter, value, '\n');
    is_written[column] = true;
  };
  rows.for_each([&](const RowsToWrite::Chunk& chunk, Index first_row) {
    const SparseMatrix& matrix = *chunk.matrix;
    for (Index row = 0; row < matrix.rows; ++row) {
      const Range entries = matrix.row(row);
      if (entries.size() == 0) write_entry(first_row + row, 0, 0);
      for (Index k = entries.begin; k < entries.end; ++k)
        write_entry(first_row + row, matrix.indices[k], matrix.values[k]);
    }
  });
  for (Index column = 0; column < rows.columns; ++column) {
    if (!is_written[column]) write_entry(rows.rows - 1, column, 0);
  }
  out.flush();
}

void write_text_labels(ByteSink& sink, const RowsToWrite& rows, char delimiter) {
  const std::shared_ptr<const Labels> form = rows.read(0).labels;
  if (form->matrix && (rows.column_ids || (rows.row_ids && form->saved_sparse)))
    return write_triplets(sink, rows, delimiter);
  // A row without a label would otherwise be a blank line.
  const bool has_ids = rows.row_ids || rows.any_label([](long double x) { return std::isnan(x); });
  const auto after = [&](Index column) { return column + 1 < rows.columns ? delimiter : '\n'; };
  TextOutput out(sink);
  if (has_ids) out.write("id", delimiter);
  for (Index column = 0; column < rows.columns; ++column) {
    if (const IdList* headings = form->source.headings.get()) {
      out.write_field((*headings)[column], *rows.formulas);
      out.write(after(column));
      continue;
    }
    rows.columns == 1 ? out.write("label\n") : out.write("label_", column, after(column));
  }
  rows.for_each([&](const RowsToWrite::Chunk& chunk, Index first_row) {
    const Labels& labels = *chunk.labels;
    for (Index row = 0; row < labels.rows(); ++row) {
      if (has_ids) {
        out.write_id(rows.row_ids, first_row + row, *rows.formulas);
        out.write(delimiter);
      }
      if (!labels.matrix) {
        out.write_field(single_label_text(labels, row), *rows.formulas);
        out.write('\n');
        continue;
      }
      Range left = labels.matrix->row(row);
      for (Index column = 0; column < rows.columns; ++column) {
        const bool is_stored = left.size() > 0 && labels.matrix->indices[left.begin] == column;
        out.write(is_stored ? labels.matrix->values[left.begin++] : 0.0F, after(column));
      }
    }
  });
  out.flush();
}

}  // namespace sparsetrain::parsing
