#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iostream>

#include "tools/commands.hpp"
#include "tools/console.hpp"
#include "tools/flags.hpp"
#include "tools/job.hpp"
#include "tools/run_outputs.hpp"
#include "tools/signals.hpp"
#include "tools/training_text.hpp"

namespace sparsetrain::command {
namespace {

void check_task(const TrainFlags& flags, const Schema& schema) {
  if (!flags.reading.task || flags.reading.task == schema.task) return;
  throw InputError(fmt::format(
      "{}: its task is {}, not {}. Leave --task out.", flags.trainer.network.init.string(),
      name_of(schema.task, kTaskNames), name_of(*flags.reading.task, kTaskNames)));
}

History fit_aloud(Trainer& trainer, const Dataset& data, const TrainFlags& flags, FitOptions fit,
                  const RunOutputs& outputs, Console& console) {
  FitPlan plan;
  Index trials = 0;
  fit.on_start = [&](const FitPlan& made) {
    plan = made;
    outputs.require_room(trainer);
    if (!flags.no_checkpoint) note_stop_signals(is_first_rank(flags));
    for (const std::string& line : plan_lines(flags, data, trainer.schema(), plan)) {
      console.say(line);
    }
    console.warn(plan.warnings);
  };
  fit.on_progress = [&](const Progress& progress) { console.show(progress); };
  fit.on_validation = [&](const Validation& done) { console.say(validation_line(done)); };
  fit.on_epoch = [&](const Epoch& epoch) { console.say(epoch_line(epoch, plan)); };
  fit.on_trial = [&](const Trial& trial) { console.say(trial_line(++trials, trial)); };
  fit.on_warning = [&](const std::string& warning) { console.warn(warning); };
  fit.should_interrupt = [] { return stop_signal() != 0; };
  return trainer.fit(data, fit);
}

/// `is_elsewhere` if the run's own flags would not find the checkpoint.
std::string how_to_resume(const TrainFlags& flags, Arguments arguments, const History& history,
                          bool is_elsewhere) {
  if (is_elsewhere) arguments.insert(arguments.end(), {"--checkpoint", history.checkpoint});
  if (!flags.fit.resume) arguments.emplace_back("--resume");
  return fmt::format("Stopped after step {}, and saved {}. To go on{}:\n  {}", history.steps,
                     history.checkpoint.string(),
                     flags.trainer.hardware.ranks ? ", with any number of ranks" : "",
                     train_command_line(arguments));
}

FitOptions with_validation_data(const TrainFlags& flags, const Schema& schema, Console& console) {
  FitOptions fit = flags.fit;
  if (flags.validation_data.empty()) return fit;
  DataOptions reading = flags.reading;
  reading.model = schema;
  reading.ranks = flags.trainer.hardware.ranks;
  reading.divides_features = false;
  reading.learns_values = false;
  reading.hash_features = 0;
  reading.sample_weights.clear();
  reading.columns.weight.clear();
  reading.columns.group.clear();
  reading.columns.time.clear();
  reading.columns.keeps_times = false;
  fit.validation_data = console.load(flags.validation_data, flags.validation_labels, reading);
  return fit;
}

/// Returns where the model is, or nothing.
std::string save_result(const Trainer& trainer, RunOutputs& outputs, History& history,
                        Console& console) {
  if (history.diverged && history.best_epoch == 0) return "";
  const std::string line = ending_line(history);
  if (!line.empty()) history.diverged ? console.insist(line) : console.say(line);
  for (const std::string& result : result_lines(history)) console.say(result);
  std::string model = outputs.save_model(trainer, history.diverged);
  if (!model.empty())
    history.diverged ? console.insist("Saved " + model) : console.say("Saved " + model);
  // Saving has removed an automatic one.
  if (std::error_code gone; !std::filesystem::exists(history.checkpoint, gone))
    history.checkpoint.clear();
  return model;
}

}  // namespace

int train(const Arguments& arguments, const std::optional<Ranks>& ranks) {
  std::optional<TrainFlags> parsed = parse_train(arguments);
  if (!parsed) return 0;
  TrainFlags& flags = *parsed;
  if (!flags.no_checkpoint)
    flags.fit.checkpoint_beside = flags.model.empty() ? kUnnamedModel : flags.model;
  if (!flags.validation_data.empty()) {
    flags.reading.memory_limit -= flags.reading.memory_limit / 2;  // Each data set has half.
  }
  join_job(ranks, flags);
  Console console(flags.quiet);
  require_single_copy(console);
  RunOutputs outputs(flags);

  DataOptions reading = flags.reading;
  reading.ranks = ranks;
  reading.divides_features =
      flags.fit.split == Split::kHistory ? false : flags.trainer.hardware.shard_first_layer;
  const Dataset data = console.load(flags.data, flags.labels, reading);
  Trainer trainer(data.schema(), flags.trainer);
  check_task(flags, trainer.schema());
  History history;
  std::vector<std::string> failures;
  try {
    history = fit_aloud(trainer, data, flags,
                        with_validation_data(flags, trainer.schema(), console), outputs, console);
  } catch (const FitError& error) {
    history = error.history();
    failures.emplace_back(error.what());
  }

  std::string model;
  if (!history.interrupted) {
    model = save_result(trainer, outputs, history, console);
  } else if (failures.empty()) {
    console.insist(how_to_resume(flags, arguments, history, false));
  } else if (const std::string rescued = outputs.rescue_checkpoint(trainer); !rescued.empty()) {
    history.checkpoint = rescued;
    console.insist(how_to_resume(flags, arguments, history, true));
  }
  console.warn(history.plan.warnings);
  history.plan.warnings = console.remarks().warnings;
  outputs.save_history(history, model);
  if (const std::string page = outputs.save_report(history, data, model); !page.empty())
    console.say("Saved " + page);
  if (flags.json) {
    write_json(std::cout, history, model);
  } else if (history.profile && history.profile->steps > 0) {
    std::cout << profile_table(*history.profile);
  }
  std::ranges::copy(outputs.failures(), std::back_inserter(failures));
  if (!failures.empty()) throw Error(fmt::format("{}", fmt::join(failures, "\n")));
  // A launcher reports the status of the rank that the signal came to.
  return history.interrupted && stop_signal() != 0 ? exit_status_for(stop_signal()) : 0;
}

}  // namespace sparsetrain::command
