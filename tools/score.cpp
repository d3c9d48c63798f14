// The commands that apply a saved model.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "tools/commands.hpp"
#include "tools/console.hpp"
#include "tools/flags.hpp"
#include "tools/job.hpp"
#include "tools/json_output.hpp"
#include "tools/output_path.hpp"

namespace sparsetrain::command {
namespace {

Model open_model(Console& console, const CommonFlags& flags) {
  Model model = Model::open(flags.model, flags.trainer.hardware);
  console.say(fmt::format("Running {} on {}", flags.model, model.hardware()));
  console.warn(model.warnings());
  return model;
}

Dataset load_for(const Model& model, Console& console, const CommonFlags& flags) {
  DataOptions reading = flags.reading;
  reading.model = model.schema();
  return console.load(flags.data, flags.labels, reading);
}

// A terminal would obey the control characters in an id.
void print_text(std::string_view text) {
  isatty(STDOUT_FILENO) == 0 ? std::cout << text : std::cout << printable(text);
  if (!std::cout) throw Error("cannot write to standard output.");
}

void check_destination(const PredictFlags& flags) {
  if (!flags.output.empty()) {
    if (!flags.output.ends_with(".npy") && !flags.output.ends_with(".csv")) {
      throw InputError(flags.output +
                       ": predictions are saved as .npy or .csv. Use one of those endings.");
    }
    check_output(flags.output, {flags.data, flags.model, flags.config}, FileKind::kPredictions);
  } else if (flags.json) {
    throw InputError("--json takes standard output, so give --output a file for the predictions.");
  }
}

std::string attribution_lines(const std::vector<Attribution>& parts) {
  std::string text;
  for (const Attribution& part : parts) {
    text += fmt::format("{:>12}  {}{}{}\n", significant(part.value), one_line(part.name),
                        part.input.empty() ? "" : ": ", one_line(part.input));
  }
  return text;
}

}  // namespace

int predict(const Arguments& arguments, const std::optional<Ranks>& ranks) {
  std::optional<PredictFlags> flags = parse_predict(arguments);
  if (!flags) return 0;
  join_job(ranks, *flags);
  check_on_first_rank(*flags, [&] { check_destination(*flags); });

  Console console(flags->quiet);
  Model model = open_model(console, *flags);
  const Dataset data = load_for(model, console, *flags);
  const bool is_array = flags->output.ends_with(".npy");
  bool has_ids = false;
  Index formulas = 0;
  Predictions predictions;
  const auto predict_into = [&](const ByteWriter& to) {
    flags->options.on_block = [&](const Predictions& block) {
      if (!to) return;
      console.report(block.ignored);
      has_ids = !block.row_ids.empty();
      if (is_array) return write_npy(to, block);
      formulas += write_csv(to, block, flags->csv);
    };
    predictions = model.predict(data, flags->options);
  };
  if (!is_first_rank(*flags)) {
    predict_into(nullptr);
    return 0;
  }
  flags->output.empty() ? predict_into(print_text) : save_file(flags->output, predict_into);
  console.warn_of_formulas(formulas);
  if (flags->output.empty()) return 0;
  if (is_array && has_ids) {
    const bool is_log = std::ranges::count(data.fields(), "user", &ColumnSummary::role) > 0;
    console.say(
        fmt::format("A .npy file has no ids: its rows are in {} order. A .csv file has them.",
                    is_log ? "their sorted" : "the table's"));
  }
  console.say(fmt::format("Saved {}: {}", flags->output, counted(predictions.rows, "row")));
  if (flags->json) print_json(predictions, flags->output, console.remarks());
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
    print_json(scores, console.remarks());
  } else {
    std::cout << fmt::format("rows {}  {}\n", scores.rows, scores_text(scores));
  }
  return 0;
}

int explain(const Arguments& arguments) {
  const std::optional<ExplainFlags> flags = parse_explain(arguments);
  if (!flags) return 0;
  Console console(flags->quiet);
  const Model model = open_model(console, *flags);
  const Explanation found = model.explain(load_for(model, console, *flags), flags->options);
  console.report(found.ignored);
  for (const std::string& note : found.notes) console.note(note);
  if (flags->json) {
    print_json(found, console.remarks());
    return 0;
  }
  const char* score = model.schema().task == Task::kRegression ? "prediction" : "logit";
  print_text(fmt::format("Importance, as the typical effect on the {} over {}:\n{}", score,
                         counted(found.rows, "row"), attribution_lines(found.importance)));
  if (const auto& row = found.row) {
    print_text(fmt::format(
        "\nRow {}: the {} for {} is {}, against {} for the average row, through:\n{}",
        one_line(flags->options.row), score, one_line(row->output), significant(row->score),
        significant(row->base), attribution_lines(row->contributions)));
  }
  return 0;
}

}  // namespace sparsetrain::command
