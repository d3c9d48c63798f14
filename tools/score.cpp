// The commands that apply a saved model.

#include <fmt/format.h>

#include <iostream>

#include "tools/commands.hpp"
#include "tools/console.hpp"
#include "tools/flags.hpp"
#include "tools/job.hpp"
#include "tools/json_output.hpp"
#include "tools/predictions.hpp"

namespace sparsetrain::command {
namespace {

Model open_model(Console& console, const CommonFlags& flags) {
  Model model = Model::open(flags.model, flags.trainer.hardware);
  console.say(fmt::format("Running {} on {}", flags.model, model.hardware()));
  console.warn(model.warnings());
  return model;
}

std::string attribution_lines(const std::vector<Attribution>& parts) {
  std::string text;
  for (const Attribution& part : parts) {
    text += fmt::format("{:>12}  {}{}{}\n", significant(part.value), one_line(part.name),
                        part.input.empty() ? "" : ": ", one_line(part.input));
  }
  return text;
}

/// With a Predictor, in place of a Model.
int predict_by_row(PredictFlags& flags, Console& console) {
  const HardwareOptions& hardware = flags.trainer.hardware;
  if (hardware.ranks || hardware.gpus > 0 || hardware.device == DeviceKind::kCuda) {
    throw InputError(
        fmt::format("{} runs on the CPU, in one process. Leave out --gpus and any launcher.",
                    flags.context.empty() ? "--approximate" : "--context"));
  }
  const Predictor model =
      Predictor::open(flags.model, {.index = flags.options.approximate && flags.context.empty()});
  read_filters(flags, model.schema());
  if (!flags.context.empty()) {
    write_predictions(flags, console, nullptr, [&] {
      return score_candidates(model, flags.context, flags.data, flags.reading.columns,
                              flags.options);
    });
    return 0;
  }
  const Dataset data = load_for(model.schema(), console, flags);
  write_predictions(flags, console, &data, [&] { return recommend(model, data, flags.options); });
  return 0;
}

}  // namespace

int predict(const Arguments& arguments, const std::optional<Ranks>& ranks) {
  std::optional<PredictFlags> flags = parse_predict(arguments);
  if (!flags) return 0;
  join_job(ranks, *flags);
  check_on_first_rank(*flags, [&] { check_destination(*flags, false); });
  Console console(flags->quiet);
  if (flags->options.approximate || !flags->context.empty()) return predict_by_row(*flags, console);

  Model model = open_model(console, *flags);
  read_filters(*flags, model.schema());
  const Dataset data = load_for(model.schema(), console, *flags);
  write_predictions(*flags, console, &data, [&] { return model.predict(data, flags->options); });
  return 0;
}

int evaluate(const Arguments& arguments, const std::optional<Ranks>& ranks) {
  std::optional<EvaluateFlags> flags = parse_evaluate(arguments);
  if (!flags) return 0;
  join_job(ranks, *flags);
  Console console(flags->quiet);
  Model model = open_model(console, *flags);
  const Evaluation scores =
      model.evaluate(load_for(model.schema(), console, *flags), flags->options);
  console.report(scores.ignored);
  console.warn(scores.warnings);
  if (flags->json) {
    print_json(scores, console.remarks());
  } else {
    std::cout << fmt::format("rows {}  {}\n", scores.rows, scores_text(scores));
    if (scores.ranked_rows) {
      console.say(fmt::format("The rankings are averaged over the {} that {} labels.",
                              counted(*scores.ranked_rows, "row"),
                              *scores.ranked_rows == 1 ? "has" : "have"));
    }
  }
  return 0;
}

int explain(const Arguments& arguments) {
  const std::optional<ExplainFlags> flags = parse_explain(arguments);
  if (!flags) return 0;
  Console console(flags->quiet);
  const Model model = open_model(console, *flags);
  const Explanation found =
      model.explain(load_for(model.schema(), console, *flags), flags->options);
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
