#include <array>

#include "base/errors.hpp"
#include "dataset/dataset_contents.hpp"
#include "io/formats/dense_npy.hpp"
#include "io/formats/sparse_npz.hpp"
#include "io/label_files.hpp"
#include "sparsetrain/files.hpp"
#include "sparsetrain/trainer.hpp"

namespace sparsetrain {
namespace {

enum class OutputFormat { kNpz, kNpy, kMatrixMarket, kLibsvm, kCsv, kTsv };

OutputFormat output_format(const std::filesystem::path& path) {
  using enum OutputFormat;
  constexpr std::array<std::pair<std::string_view, OutputFormat>, 8> kEndings{
      {{".npz", kNpz},
       {".npy", kNpy},
       {".mtx", kMatrixMarket},
       {".svm", kLibsvm},
       {".libsvm", kLibsvm},
       {".txt", kLibsvm},
       {".csv", kCsv},
       {".tsv", kTsv}}};
  const std::string ending = format_ending(path);
  // With another ending after it, only the last one counts.
  const bool is_compressed = format_ending(path.string() + ".gz") != ending;
  for (const auto& [name, format] : kEndings) {
    if (name == ending && !(is_compressed && (format == kNpz || format == kNpy))) return format;
  }
  refuse_file(
      path.string(),
      "its ending names no format. Use .npz, .npy, .mtx, .svm, .libsvm, .txt, .csv or .tsv; "
      "the last six may have .gz or .bz2 after them.");
}

bool keeps_ids(OutputFormat format) {
  return format == OutputFormat::kCsv || format == OutputFormat::kTsv;
}

void check_conversion_output(const std::filesystem::path& output,
                             std::initializer_list<std::filesystem::path> inputs) {
  output_format(output);
  for (const std::filesystem::path& input : inputs) require_outside(output, input);
  require_writable(output);
}

void write_matrix(const std::filesystem::path& path, const SparseMatrix& matrix,
                  const IdList* row_ids, const IdList* column_ids, const Labels* labels,
                  FormulaMarker& formulas) {
  const OutputFormat format = output_format(path);
  if (format == OutputFormat::kNpz) return write_npz(path, matrix);
  if (format == OutputFormat::kNpy) return write_dense_npy(path, matrix);
  ByteSink sink(path);
  if (format == OutputFormat::kMatrixMarket) {
    write_matrix_market(sink, matrix);
  } else if (format == OutputFormat::kLibsvm) {
    write_libsvm(sink, matrix, labels);
  } else {
    write_triplets(sink, matrix, row_ids, column_ids, format == OutputFormat::kTsv ? '\t' : ',',
                   formulas);
  }
  sink.commit();
}

void require_format_for(const Labels& labels, const std::filesystem::path& path) {
  const OutputFormat format = output_format(path);
  if (labels.matrix || (format != OutputFormat::kNpz && format != OutputFormat::kMatrixMarket))
    return;
  refuse_file(
      path.string(),
      "that format is for matrices, and {} has one label a row. Use .npy, .csv, .tsv or .txt.",
      labels.file);
}

void write_labels(const std::filesystem::path& path, const Labels& labels, Conversion& done,
                  FormulaMarker& formulas) {
  const OutputFormat format = output_format(path);
  if (format == OutputFormat::kNpy) {
    write_npy_labels(path, labels);
  } else if (format == OutputFormat::kNpz || format == OutputFormat::kMatrixMarket) {
    write_matrix(path, *labels.matrix, nullptr, nullptr, nullptr, formulas);
  } else {
    ByteSink sink(path);
    write_text_labels(sink, labels, format == OutputFormat::kTsv ? '\t' : ',', formulas);
    return sink.commit();
  }
  if (labels.row_ids || labels.column_ids) {
    done.notes.push_back(fmt::format(
        "{} drops the labels' ids, and has them in sorted order; .csv keeps them.", path.string()));
  }
}

std::vector<std::string> conversion_losses(const Dataset::Contents& data, const std::string& output,
                                           const ConvertOptions& options) {
  const OutputFormat format = output_format(output);
  const bool to_libsvm = format == OutputFormat::kLibsvm;
  std::vector<std::string> notes = data.notes;
  const auto note = [&](bool applies, std::string_view text) {
    if (applies) notes.push_back(fmt::format("{} {}", output, text));
  };
  note(data.row_ids && !keeps_ids(format),
       "drops the ids, and has rows and columns in their sorted order; .csv and .tsv keep them.");
  note(!data.row_ids && keeps_ids(format),
       "numbers rows and columns from 0, and those numbers are read back as ids.");
  note(data.labels && !to_libsvm && options.labels_output.empty(),
       "drops the labels; --labels-output saves them in a file of their own.");
  note(!data.labels && to_libsvm, "gives every row the label 0; --labels names the real ones.");
  note(to_libsvm && data.encoding.source.is_libsvm && data.encoding.index_base == 0,
       "counts its indices from 1, where the input's count from 0.");
  if (data.unmatched_label_rows > 0) {
    notes.push_back(fmt::format("Left out {} of the rows of {}, whose ids {} lacks.",
                                data.unmatched_label_rows, data.required_labels().file, data.file));
  }
  return notes;
}

Conversion convert_data(const Dataset& dataset, const std::filesystem::path& output,
                        const ConvertOptions& options) {
  const Dataset::Contents& data = dataset.contents();
  data.require_in_memory("convert");
  Conversion done{dataset.rows(), dataset.columns(), dataset.nonzeros(),
                  conversion_losses(data, output.string(), options), data.warnings};
  FormulaMarker formulas{options.raw_names};
  const bool labels_apart = !options.labels_output.empty();
  if (labels_apart) require_format_for(data.required_labels(), options.labels_output);
  write_matrix(output, *data.features, data.row_ids.get(), data.encoding.feature_ids.get(),
               data.labels ? &*data.labels : nullptr, formulas);
  if (labels_apart) write_labels(options.labels_output, data.required_labels(), done, formulas);
  done.marked_formulas = formulas.marked;
  return done;
}

Conversion convert_labels(const Labels& labels, const std::filesystem::path& output,
                          bool raw_names) {
  Conversion done{labels.rows(), 1, labels.rows()};
  if (labels.matrix) done = {labels.rows(), labels.matrix->columns, labels.matrix->nonzeros()};
  require_format_for(labels, output);
  FormulaMarker formulas{raw_names};
  write_labels(output, labels, done, formulas);
  done.marked_formulas = formulas.marked;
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
  } else if (!options.labels.empty() && output_format(output) != OutputFormat::kLibsvm) {
    refuse_file(output.string(),
                "only LIBSVM text holds labels. Use the ending .svm, give --labels-output, or "
                "leave --labels out.");
  }
  try {
    return convert_data(load_dataset(input, options.labels, options.reading), output, options);
  } catch (const NotFeatures&) {
    std::error_code absent;
    if (!options.labels.empty() || !apart.empty() || !fs::is_regular_file(input, absent)) throw;
    return convert_labels(read_labels(input), output, options.raw_names);
  }
}

}  // namespace sparsetrain
