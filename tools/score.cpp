// The commands that apply a saved model.

#include <fmt/core.h>
#include <unistd.h>

#include <iostream>
#include <sstream>

#include "tools/commands.hpp"
#include "tools/console.hpp"
#include "tools/flags.hpp"
#include "tools/job.hpp"
#include "tools/json_output.hpp"
#include "tools/output_path.hpp"

namespace sparsetrain::command {
namespace {

Model open_model(Console& console, const CommonFlags& flags) {
  Model model = Model::open(flags.model, flags.hardware);
  console.say(fmt::format("Running {} on {}", flags.model, model.hardware()));
  console.warn(model.warnings());
  return model;
}

Dataset load_for(const Model& model, Console& console, const CommonFlags& flags) {
  DataOptions reading = flags.reading;
  reading.model = model.schema();
  return console.load(flags.data, flags.labels, reading);
}

/// Returns what write_csv() does. A terminal would obey the control characters in an id.
Index print_csv(const Predictions& predictions, const CsvOptions& options) {
  if (isatty(STDOUT_FILENO) == 0) return write_csv(std::cout, predictions, options);
  std::ostringstream text;
  const Index formulas = write_csv(text, predictions, options);
  std::cout << printable(text.view());
  return formulas;
}

void check_destination(const PredictFlags& flags) {
  if (!flags.output.empty()) {
    if (!flags.output.ends_with(".npy") && !flags.output.ends_with(".csv")) {
      throw InputError(flags.output +
                       ": predictions are saved as .npy or .csv. Use one of those endings.");
    }
    check_output(flags.output, {flags.data, flags.model});
  } else if (flags.json) {
    throw InputError("--json takes standard output, so give --output a file for the predictions.");
  }
}

}  // namespace

int predict(const Arguments& arguments, const std::optional<Ranks>& ranks) {
  std::optional<PredictFlags> flags = parse_predict(arguments);
  if (!flags) return 0;
  join_job(ranks, *flags);
  check_on_first_rank(*flags, [&] { check_destination(*flags); });

  Console console(flags->quiet);
  Model model = open_model(console, *flags);
  const Predictions predictions = model.predict(load_for(model, console, *flags), flags->options);
  if (!is_first_rank(*flags)) return 0;
  console.report(predictions.ignored);
  const Index formulas = flags->output.empty()
                             ? print_csv(predictions, flags->csv)
                             : save_predictions(flags->output, predictions, flags->csv);
  if (formulas > 0) {
    console.say(
        fmt::format("A spreadsheet would run {} of the predictions as formulas. --spreadsheet "
                    "marks them as text.",
                    counted(formulas, "field")));
  }
  if (flags->output.empty()) return 0;
  if (flags->output.ends_with(".npy") && !predictions.row_ids.empty()) {
    console.say(
        "A .npy file has no ids: its rows are in their sorted order. A .csv file has them.");
  }
  console.say(fmt::format("Saved {}: {}", flags->output, counted(predictions.rows, "row")));
  if (flags->json) print_json(predictions, flags->output);
  return 0;
}

int evaluate(const Arguments& arguments, const std::optional<Ranks>& ranks) {
  std::optional<EvaluateFlags> flags = parse_evaluate(arguments);
  if (!flags) return 0;
  join_job(ranks, *flags);
  Console console(flags->quiet);
  Model model = open_model(console, *flags);
  const Evaluation scores = model.evaluate(load_for(model, console, *flags), flags->options);
  console.report(scores.ignored);
  if (flags->json) {
    print_json(scores);
  } else {
    std::cout << fmt::format("rows {}  {}\n", scores.rows, scores_text(scores));
  }
  return 0;
}

}  // namespace sparsetrain::command
