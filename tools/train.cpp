#include <fmt/format.h>

#include <iostream>

#include "tools/commands.hpp"
#include "tools/console.hpp"
#include "tools/flags.hpp"
#include "tools/job.hpp"
#include "tools/output_path.hpp"
#include "tools/signals.hpp"
#include "tools/training_text.hpp"

namespace sparsetrain::command {
namespace {

constexpr const char* kUnnamedModel = "model.safetensors";

std::string default_checkpoint(const TrainFlags& flags) {
  return (flags.model.empty() ? kUnnamedModel : flags.model) + ".checkpoint";
}

void check_outputs(const TrainFlags& flags) {
  std::vector<std::string> inputs{flags.data, flags.labels, flags.reading.sample_weights,
                                  flags.validation_data, flags.validation_labels};
  const std::string model = flags.model.empty() ? check_unnamed_output(kUnnamedModel) : flags.model;
  check_output(model, inputs);  // It may replace the model that it starts from.
  inputs.push_back(flags.trainer.network.init);
  if (flags.fit.checkpoint.empty()) {
    check_unnamed_output(default_checkpoint(flags));  // for a signal
  } else {
    check_output(flags.fit.checkpoint, inputs);
  }
  if (!flags.history.empty()) {
    if (!flags.history.ends_with(".json") && !flags.history.ends_with(".csv")) {
      throw InputError(flags.history +
                       ": the history is saved as .json or .csv. Use one of those endings.");
    }
    check_output(flags.history, inputs);
  }
  require_distinct({model, flags.fit.checkpoint, flags.history});
}

void check_task(const TrainFlags& flags, const Schema& schema) {
  if (!flags.reading.task || flags.reading.task == schema.task) return;
  throw InputError(fmt::format(
      "{}: its task is {}, not {}. Leave --task out.", flags.trainer.network.init.string(),
      name_of(schema.task, kTaskNames), name_of(*flags.reading.task, kTaskNames)));
}

History fit_aloud(Trainer& trainer, const Dataset& data, const TrainFlags& flags, FitOptions fit,
                  Console& console) {
  fit.on_start = [&](const FitPlan& plan) {
    note_stop_signals();
    for (const std::string& line : plan_lines(flags, data, trainer.schema(), plan)) {
      console.say(line);
    }
    console.report(plan.ignored);
    console.report(plan.validation_ignored);
    console.warn(plan.warnings);
  };
  fit.on_progress = [&](const Progress& progress) { console.show(progress); };
  fit.on_validation = [&](const Validation& done) { console.say(validation_line(done)); };
  fit.on_epoch = [&](const Epoch& epoch) { console.say(epoch_line(epoch, flags)); };
  fit.should_interrupt = [] { return stop_signal() != 0; };
  return trainer.fit(data, fit);
}

/// The other ranks take part in a save, and touch no file.
std::string save_as(const TrainFlags& flags, const std::string& name, bool may_replace,
                    const std::function<void(const std::string&)>& save) {
  if (is_first_rank(flags) && !may_replace) return save_under_free_name(name, save);
  save(name);
  return name;
}

std::string save_model(const Trainer& trainer, const TrainFlags& flags) {
  const bool named = !flags.model.empty();
  return save_as(flags, named ? flags.model : kUnnamedModel, named,
                 [&](const std::string& name) { trainer.save(name); });
}

/// Returns what to tell the user.
std::string save_for_resuming(const Trainer& trainer, const TrainFlags& flags, Arguments arguments,
                              const History& history) {
  std::string checkpoint = flags.fit.checkpoint;
  if (checkpoint.empty()) {
    checkpoint = save_as(flags, default_checkpoint(flags), false,
                         [&](const std::string& name) { trainer.save_checkpoint(name); });
    arguments.insert(arguments.end(), {"--checkpoint", checkpoint});
  }
  if (!flags.fit.resume) arguments.emplace_back("--resume");
  return fmt::format("Stopped after step {}, and saved {}. To go on{}:\n  {}", history.steps,
                     checkpoint, flags.hardware.ranks ? ", with any number of ranks" : "",
                     train_command_line(arguments));
}

}  // namespace

int train(const Arguments& arguments, const std::optional<Ranks>& ranks) {
  std::optional<TrainFlags> parsed = parse_train(arguments);
  if (!parsed) return 0;
  TrainFlags& flags = *parsed;
  if (flags.fit.checkpoint.empty() && (flags.fit.resume || flags.fit.checkpoint_every)) {
    flags.fit.checkpoint = default_checkpoint(flags);
  }
  join_job(ranks, flags);
  flags.trainer.hardware.ranks = ranks;
  check_on_first_rank(flags, [&] { check_outputs(flags); });

  Console console(flags.quiet);
  if (!flags.validation_data.empty()) {
    flags.reading.memory_limit -= flags.reading.memory_limit / 2;  // Each data set has half.
  }
  const Dataset data = console.load(flags.data, flags.labels, flags.reading);
  Trainer trainer(data.schema(), flags.trainer);
  check_task(flags, trainer.schema());
  FitOptions fit = flags.fit;
  if (!flags.validation_data.empty()) {
    fit.validation_data = console.load(flags.validation_data, flags.validation_labels,
                                       {.task = flags.reading.task,
                                        .index_base = flags.reading.index_base,
                                        .model = trainer.schema(),
                                        .memory_limit = flags.reading.memory_limit});
  }
  const History history = fit_aloud(trainer, data, flags, fit, console);

  std::string model;
  if (history.interrupted) {
    console.insist(save_for_resuming(trainer, flags, arguments, history));
  } else {
    if (const std::string line = ending_line(history); !line.empty()) console.say(line);
    model = save_model(trainer, flags);
    console.say("Saved " + model);
  }
  if (is_first_rank(flags) && !flags.history.empty()) save_history(flags.history, history, model);
  if (flags.json) {
    write_json(std::cout, history, model);
  } else if (history.profile && history.profile->steps > 0) {
    std::cout << profile_table(*history.profile);
  }
  // A launcher reports the status of the rank that the signal came to.
  return history.interrupted && stop_signal() != 0 ? exit_status_for(stop_signal()) : 0;
}

}  // namespace sparsetrain::command
