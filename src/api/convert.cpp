#include "base/errors.hpp"
#include "dataset/dataset_info.hpp"
#include "io/formats.hpp"
#include "sparsetrain/files.hpp"
#include "sparsetrain/saving.hpp"

namespace sparsetrain {
namespace {

void check_conversion_output(const std::filesystem::path& output,
                             std::initializer_list<std::filesystem::path> inputs) {
  format_to_write(output);
  for (const std::filesystem::path& input : inputs) require_outside(output, input);
  require_writable(output);
}

void write_file(const std::filesystem::path& path, decltype(Format::write) write,
                const RowsToWrite& rows) {
  ByteSink sink(path);
  write(sink, rows);
  sink.commit();
}

void require_format_for(const std::string& labels, bool are_matrix,
                        const std::filesystem::path& path) {
  if (are_matrix || format_to_write(path).write_labels != nullptr) return;
  refuse_file(
      path.string(),
      "that format is for matrices, and {} has one label a row. Use .npy, .csv, .tsv or .txt.",
      labels);
}

/// `rows` has the labels' chunks, and their matrices if they have any. Returns it with their shape.
RowsToWrite write_labels(const std::filesystem::path& path, RowsToWrite rows, Conversion& done) {
  const std::shared_ptr<const Labels> form = rows.read(0).labels;
  rows.columns = form->matrix ? form->matrix->columns : 1;
  rows.row_ids = form->row_ids.get();
  rows.column_ids = form->column_ids.get();
  rows.for_each([&](const RowsToWrite::Chunk& chunk, Index) {
    rows.nonzeros += chunk.matrix ? chunk.matrix->nonzeros() : chunk.labels->rows();
  });
  const Format& format = format_to_write(path);
  write_file(path, format.write_labels != nullptr ? format.write_labels : format.write, rows);
  if (!format.keeps_ids && !format.holds_labels && (form->row_ids || form->column_ids)) {
    done.notes.push_back(fmt::format(
        "{} drops the labels' ids, and has them in sorted order; .csv keeps them.", path.string()));
  }
  return rows;
}

std::vector<std::string> conversion_losses(const DatasetInfo& data, const std::string& output,
                                           const ConvertOptions& options) {
  const Format& format = format_to_write(output);
  const bool to_libsvm = format.holds_labels;
  std::vector<std::string> notes = data.notes;
  const auto note = [&](bool applies, std::string_view text) {
    if (applies) notes.push_back(fmt::format("{} {}", output, text));
  };
  note(data.row_ids && !format.keeps_ids,
       "drops the ids, and has rows and columns in their sorted order; .csv and .tsv keep them.");
  note(!data.row_ids && format.keeps_ids,
       "numbers rows and columns from 0, and those numbers are read back as ids.");
  note(data.labels && !to_libsvm && options.labels_output.empty(),
       "drops the labels; --labels-output saves them in a file of their own.");
  note(data.encoding.table != nullptr,
       "holds the table's features, which another table's would not match. To score one, train on "
       "the table itself.");
  note(!data.labels && to_libsvm, "gives every row the label 0; --labels names the real ones.");
  note(to_libsvm && data.encoding.source.is_libsvm && data.encoding.index_base == 0,
       "counts its indices from 1, where the input's count from 0.");
  if (data.unmatched_label_rows > 0) {
    notes.push_back(fmt::format("Left out {} of the rows of {}, whose ids {} lacks.",
                                data.unmatched_label_rows, data.required_labels().file, data.file));
  }
  return notes;
}

Conversion convert_data(const DatasetInfo& data, const std::filesystem::path& output,
                        const ConvertOptions& options, FormulaMarker& formulas) {
  Conversion done{data.rows, data.columns, data.nonzeros,
                  conversion_losses(data, output.string(), options), data.warnings};
  const std::filesystem::path& apart = options.labels_output;
  if (!apart.empty())
    require_format_for(data.required_labels().file, data.required_labels().columns > 0, apart);
  const Index chunks = std::ssize(data.source->chunks());
  const auto features = [&](Index i) {
    const Chunk chunk = data.source->read(i, Need::kAll);
    return RowsToWrite::Chunk{chunk.features, chunk.labels};
  };
  write_file(output, format_to_write(output).write,
             {data.rows, data.columns, data.nonzeros, features, chunks, data.row_ids.get(),
              data.encoding.feature_ids.get(), &formulas});
  if (apart.empty()) return done;
  const auto labels = [&](Index i) {
    const Chunk chunk = data.source->read(i, Need::kLabels);
    return RowsToWrite::Chunk{chunk.labels->matrix, chunk.labels};
  };
  write_labels(apart, {.rows = data.rows, .read = labels, .chunks = chunks, .formulas = &formulas},
               done);
  return done;
}

Conversion convert_labels(const std::filesystem::path& input, const std::filesystem::path& output,
                          FormulaMarker& formulas) {
  const auto labels = std::make_shared<const Labels>(read_labels(input));
  require_format_for(labels->file, labels->matrix != nullptr, output);
  Conversion done{labels->rows()};
  const auto read = [&](Index) { return RowsToWrite::Chunk{labels->matrix, labels}; };
  const RowsToWrite written =
      write_labels(output, {.rows = done.rows, .read = read, .formulas = &formulas}, done);
  done.columns = written.columns;
  done.nonzeros = written.nonzeros;
  return done;
}

}  // namespace

Conversion convert_file(const std::filesystem::path& input, const std::filesystem::path& output,
                        const ConvertOptions& options) {
  namespace fs = std::filesystem;
  check_conversion_output(output, {input, options.labels});
  const fs::path& apart = options.labels_output;
  if (!apart.empty()) {
    check_conversion_output(apart, {input, options.labels});
    if (fs::weakly_canonical(fs::absolute(apart)) == fs::weakly_canonical(fs::absolute(output))) {
      refuse_file(apart.string(),
                  "both features and labels would be written there. Name another file.");
    }
  } else if (!options.labels.empty() && !format_to_write(output).holds_labels) {
    refuse_file(output.string(),
                "only LIBSVM text holds labels. Use the ending .svm, give --labels-output, or "
                "leave --labels out.");
  }
  FormulaMarker formulas{options.raw_names};
  Conversion done;
  try {
    DataOptions reading = options.reading;
    reading.skips_target =
        !reading.columns.user.empty() || reading.columns.format == DataFormat::kLists;
    done = convert_data(load_dataset(input, options.labels, reading).contents(), output, options,
                        formulas);
  } catch (const NotFeatures&) {
    std::error_code absent;
    if (!options.labels.empty() || !apart.empty() || !fs::is_regular_file(input, absent)) throw;
    done = convert_labels(input, output, formulas);
  }
  done.marked_formulas = formulas.marked;
  return done;
}

}  // namespace sparsetrain
