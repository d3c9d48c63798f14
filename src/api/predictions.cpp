#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ostream>

#include "base/bytes.hpp"
#include "io/formats/npy.hpp"
#include "io/formats/spreadsheet.hpp"
#include "sparsetrain/model.hpp"

namespace sparsetrain {
namespace {

/// Makes fields of the users' names.
struct NameWriter {
  FormulaMarker formulas;
  bool marks_numbers;

  std::string operator()(const std::string& name) {
    const bool would_change = spreadsheet_would_change(name);
    const bool marked = formulas.marks(name) || (marks_numbers && would_change);
    const bool is_plain = !would_change && !is_formula(name) && !name.empty() &&
                          name.find_first_of(",;\t\"\r\n") == std::string::npos &&
                          name.front() != ' ' && name.back() != ' ';
    return is_plain ? name : quoted_field(name, marked);
  }
};

std::string csv_header(const Predictions& predictions, NameWriter& field) {
  const Schema& schema = predictions.schema;
  const char* score = schema.task == Task::kRegression ? "value"
                      : predictions.logits             ? "logit"
                      : predictions.are_cosines        ? "cosine"
                                                       : "p";
  std::vector<std::string> fields;
  if (!predictions.row_ids.empty()) fields.emplace_back("id");
  if (predictions.items.empty() && !schema.classes.empty() && !predictions.are_vectors)
    fields.emplace_back("class");
  for (Index i = 0; i < predictions.outputs; ++i) {
    if (predictions.are_vectors) {
      fields.push_back(fmt::format("v{}", i));
    } else if (!predictions.items.empty()) {
      fields.push_back(
          fmt::format("{0}_{1},score_{1}", schema.classes.empty() ? "item" : "class", i + 1));
    } else if (schema.task == Task::kRegression && predictions.outputs == 1) {
      fields.emplace_back(score);
    } else {
      fields.push_back(field(fmt::format("{}({})", score, schema.output_name(i))));
    }
  }
  return fmt::format("{}\n", fmt::join(fields, ","));
}

void append_csv_line(std::string& text, const Predictions& predictions, Index row,
                     NameWriter& field) {
  const Schema& schema = predictions.schema;
  const Index first = row * predictions.outputs;
  const auto scores = std::span(predictions.values).subspan(first, predictions.outputs);
  const auto out = std::back_inserter(text);
  if (!predictions.row_ids.empty()) text += field(predictions.row_ids[row]) + ',';
  if (!predictions.items.empty()) {
    for (Index place = 0; place < predictions.outputs; ++place) {
      if (const Index item = predictions.items[first + place]; item < 0) {
        text += ",,";
      } else {
        fmt::format_to(out, "{},{},", field(schema.output_name(item)), scores[place]);
      }
    }
    text.back() = '\n';
    return;
  }
  if (!schema.classes.empty() && !predictions.are_vectors) {
    const Index best = schema.task == Task::kBinary
                           ? Index{scores[0] > (predictions.logits ? 0 : 0.5F)}
                           : std::ranges::max_element(scores) - scores.begin();
    text += field(schema.classes[best]) + ',';
  }
  fmt::format_to(out, "{}\n", fmt::join(scores, ","));
}

}  // namespace

Index write_csv(const ByteWriter& to, const Predictions& predictions, const CsvOptions& options) {
  NameWriter field{{options.raw_names}, options.spreadsheet};
  std::string text = predictions.rows_before == 0 ? csv_header(predictions, field) : "";
  for (Index row = 0; row < predictions.rows; ++row) {
    append_csv_line(text, predictions, row, field);
    if (text.size() > 1 << 16) to(std::exchange(text, {}));
  }
  to(text);
  return field.formulas.marked;
}

Index write_csv(std::ostream& out, const Predictions& predictions, const CsvOptions& options) {
  return write_csv([&](std::string_view text) { out << text; }, predictions, options);
}

Index write_ids(const ByteWriter& to, const Predictions& predictions, const CsvOptions& options) {
  NameWriter field{{options.raw_names}, options.spreadsheet};
  std::string text = predictions.rows_before == 0 ? "id\n" : "";
  for (const std::string& id : predictions.row_ids) text += field(id) + '\n';
  to(text);
  return field.formulas.marked;
}

void write_npy(const ByteWriter& to, const Predictions& predictions) {
  const bool ranked = !predictions.items.empty();
  if (predictions.rows_before == 0) {
    const Index rows = predictions.rows + predictions.rows_after;
    to(npy_header(ranked ? "<i8" : "<f4", {rows, predictions.outputs}));
  }
  to(ranked ? bytes_in(std::span(predictions.items)) : bytes_in(std::span(predictions.values)));
}

Index save_predictions(const std::filesystem::path& path, const Predictions& predictions,
                       const CsvOptions& options) {
  Index formulas = 0;
  save_file(path, [&](const ByteWriter& to) {
    if (path.extension() == ".npy") return write_npy(to, predictions);
    formulas = write_csv(to, predictions, options);
  });
  return formulas;
}

}  // namespace sparsetrain
