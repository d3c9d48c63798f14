#include "tools/predictions.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "tools/job.hpp"
#include "tools/json_output.hpp"
#include "tools/output_path.hpp"

namespace sparsetrain::command {
namespace {

/// Where the ids of an array of vectors go.
std::string ids_file(const std::string& array) {
  return std::filesystem::path(array).replace_extension(".ids.csv");
}

}  // namespace

Dataset load_for(const Schema& model, Console& console, const CommonFlags& flags) {
  DataOptions reading = flags.reading;
  reading.model = model;
  return console.load(flags.data, flags.labels, reading);
}

void read_filters(PredictFlags& flags, const Schema& model) {
  if (!flags.only.empty()) flags.options.only = read_item_list(model, flags.only);
  if (!flags.except.empty()) flags.options.except = read_item_list(model, flags.except);
  if (flags.options.only && flags.options.only->empty())
    throw InputError(flags.only +
                     ": it lists no items, so none could be ranked. Put one id on each line.");
}

// A terminal would obey the control characters in an id.
void print_text(std::string_view text) {
  isatty(STDOUT_FILENO) == 0 ? std::cout << text : std::cout << printable(text);
  if (!std::cout) throw Error("cannot write to standard output.");
}

void check_destination(const PredictFlags& flags, bool of_vectors) {
  if (flags.output.empty()) {
    if (flags.json)
      throw InputError(
          "--json takes standard output, so give --output a file for the predictions.");
    return;
  }
  if (!flags.output.ends_with(".npy") && !flags.output.ends_with(".csv")) {
    throw InputError(flags.output +
                     ": predictions are saved as .npy or .csv. Use one of those endings.");
  }
  const std::vector inputs{flags.data, flags.model,  flags.config,
                           flags.only, flags.except, flags.context};
  check_output(flags.output, inputs, FileKind::kPredictions);
  if (of_vectors && flags.output.ends_with(".npy"))
    check_output(ids_file(flags.output), inputs, FileKind::kIds);
}

void write_predictions(PredictFlags& flags, Console& console, const Dataset* data,
                       const std::function<Predictions()>& predict) {
  const bool is_array = flags.output.ends_with(".npy");
  bool has_ids = false;
  std::string ids;
  Index formulas = 0;
  Predictions predictions;
  const auto predict_into = [&](const ByteWriter& to) {
    flags.options.on_block = [&](const Predictions& block) {
      if (!to) return;
      console.report(block.ignored);
      console.warn(block.warnings);
      has_ids = !block.row_ids.empty();
      if (!is_array) {
        formulas += write_csv(to, block, flags.csv);
        return;
      }
      write_npy(to, block);
      if (has_ids && block.are_vectors)
        formulas += write_ids([&](std::string_view text) { ids += text; }, block, flags.csv);
    };
    predictions = predict();
  };
  if (!is_first_rank(flags)) return predict_into(nullptr);
  flags.output.empty() ? predict_into(print_text) : save_file(flags.output, predict_into);
  console.warn_of_formulas(formulas);
  if (flags.output.empty()) return;
  console.say(fmt::format("Saved {}: {}", flags.output, counted(predictions.rows, "row")));
  if (!ids.empty()) {
    save_file(ids_file(flags.output), [&](const ByteWriter& to) { to(ids); });
    console.say(fmt::format("Saved {}: their ids", ids_file(flags.output)));
  } else if (is_array && predictions.are_vectors) {
    std::filesystem::remove(ids_file(flags.output));  // Those of an earlier array would mislead.
  } else if (is_array && has_ids) {
    const bool is_log =
        data != nullptr && std::ranges::count(data->fields(), "user", &ColumnSummary::role) > 0;
    console.say(
        fmt::format("A .npy file has no ids: its rows are in {} order. A .csv file has them.",
                    is_log               ? "their sorted"
                    : flags.data.empty() ? "the items'"
                                         : "the table's"));
  }
  if (flags.json) print_json(predictions, flags.output, console.remarks());
}

}  // namespace sparsetrain::command
