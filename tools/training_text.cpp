#include "tools/training_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>

#include "tools/console.hpp"

namespace sparsetrain::command {
namespace {

std::string task_line(const Dataset& data, const Schema& schema, const FitPlan& plan) {
  const std::string reason =
      data.schema().task == schema.task ? data.task_reason() : "That is the task of --init.";
  return fmt::format("Task: {}{}{}", task_text(schema, plan.loss), reason.empty() ? "" : ". ",
                     reason);
}

std::string network_line(const NetworkOptions& network, const FitPlan& plan) {
  return fmt::format("Network: {}; {}", layers_text(network),
                     counted(plan.parameters, "parameter"));
}

bool rate_varies(const OptimizerOptions& optimizer) {
  return optimizer.schedule != Schedule::kConstant || optimizer.warmup_steps > 0;
}

std::string optimizer_line(const OptimizerOptions& optimizer, const FitPlan& plan) {
  return fmt::format("Optimizer: {}, learning rate {}{}{}{}",
                     name_of(optimizer.kind, kOptimizerNames),
                     rate_varies(optimizer) ? "up to " : "", optimizer.learning_rate(),
                     plan.optimizer_start.empty() ? "" : "; it ", plan.optimizer_start);
}

std::string hardware_line(Precision precision, const FitPlan& plan) {
  if (precision == Precision::kFp32) return "Running on " + plan.hardware;
  return fmt::format("Running in {} on {}{}", name_of(precision, kPrecisionNames), plan.hardware,
                     plan.hardware.starts_with("CPU")
                         ? ". A CPU rounds as a GPU does, but gains no speed from it"
                         : "");
}

std::string rows_line(const FitPlan& plan) {
  return fmt::format(
      "Training on {}, validating on {}{}{}", counted(plan.training_rows, "row"),
      plan.holds_out_history ? "held-out labels of " : "",
      plan.validation_rows == 0 ? "none" : counted(plan.validation_rows, "row"),
      plan.monitor.empty() ? "" : "; keeping the weights with the best " + plan.monitor);
}

}  // namespace

std::string task_text(const Schema& schema, Loss loss) {
  const std::vector<std::string>& classes = schema.classes;
  const std::string outputs =
      classes.empty()
          ? counted(schema.label_columns, schema.task == Task::kMultilabel ? "label" : "output")
          : fmt::format("{} classes ({} {} {})", fmt::group_digits(classes.size()),
                        one_line(classes.front()), classes.size() == 2 ? "and" : "to",
                        one_line(classes.back()));
  return fmt::format("{}, {}; {} loss", name_of(schema.task, kTaskNames), outputs,
                     name_of(loss, kLossNames));
}

std::string layers_text(const NetworkOptions& network) {
  std::string layers = "linear";
  if (network.tied.value_or(false)) {
    layers = fmt::format("tied, {} numbers an item, temperature {}", network.hidden.front(),
                         network.temperature.value_or(0));
  } else if (!network.hidden.empty()) {
    const std::vector<float> dropout = network.layer_dropout.empty()
                                           ? std::vector{network.dropout.value_or(kDefaultDropout)}
                                           : network.layer_dropout;
    layers = fmt::format("hidden {}, {}, dropout {}", fmt::join(network.hidden, ","),
                         name_of(network.activation, kActivationNames), fmt::join(dropout, ","));
    if (network.norm != Norm::kNone) {
      layers += fmt::format(", {} norm", name_of(network.norm, kNormNames));
    }
  }
  if (network.input_dropout > 0) layers += fmt::format(", input dropout {}", network.input_dropout);
  if (network.normalize_rows) layers += ", rows of length 1";
  if (network.log_counts.value_or(false)) layers += ", logarithms of counts";
  return layers;
}

std::vector<std::string> plan_lines(const TrainFlags& flags, const Dataset& data,
                                    const Schema& schema, const FitPlan& plan) {
  const TrainerOptions& options = flags.trainer;
  std::vector lines{task_line(data, schema, plan), network_line(plan.network, plan)};
  if (plan.added_features > 0 || plan.added_outputs > 0) {
    lines.push_back(
        fmt::format("Added {} and {} to those of {}", counted(plan.added_features, "feature"),
                    counted(plan.added_outputs, "output"), options.network.init.string()));
  }
  if (plan.shrink > 0 && !options.network.shrink) {
    lines.push_back(
        fmt::format("The data repeats most of what {} was trained on, so its weights shrink by {} "
                    "to learn it afresh. --shrink 0 keeps them.",
                    options.network.init.string(), plan.shrink));
  }
  lines.push_back(optimizer_line(plan.optimizer, plan));
  if (!plan.chosen.empty())
    lines.push_back((plan.resumed_steps > 0 ? "As in the checkpoint: " : "Chosen from the data: ") +
                    plan.chosen);
  lines.push_back(fmt::format(
      "First layer: {}{} ({})",
      plan.first_layer == FirstLayer::kDense ? "dense gradient" : "touched rows",
      plan.first_layer_sharded ? ", sharded over the replicas" : "", plan.first_layer_reason));
  lines.push_back(hardware_line(options.hardware.precision, plan));
  lines.push_back(rows_line(plan));
  std::ranges::copy(plan.treatment, std::back_inserter(lines));
  const std::string checkpoint = plan.checkpoint.string();
  if (plan.resumed_steps > 0) {
    lines.push_back(fmt::format("Resuming {} after step {}", checkpoint, plan.resumed_steps));
  } else if (!checkpoint.empty()) {
    lines.push_back("Starting at the first step, with checkpoints in " + checkpoint);
  }
  return lines;
}

std::string epoch_line(const Epoch& epoch, const FitPlan& plan) {
  std::string line = fmt::format("epoch {}/{}  {}", epoch.number, plan.epochs, scores_text(epoch));
  if (epoch.validation && plan.validate_every == 0) {
    line += "  " + scores_text(*epoch.validation, "val_");
  }
  if (rate_varies(plan.optimizer)) line += fmt::format("  lr {:.3g}", epoch.lr);
  line += fmt::format("  {:.2f} s", epoch.seconds);
  const bool has_ranked = plan.holds_out_history && epoch.validation && plan.validate_every == 0;
  return has_ranked ? line + fmt::format(", and {:.2f} s to validate", epoch.validation_seconds)
                    : line;
}

std::string validation_line(const Validation& validation) {
  return fmt::format("  step {}  {}  {:.2f} s", validation.step, scores_text(validation, "val_"),
                     validation.seconds);
}

std::string ending_line(const History& history) {
  if (history.best_step == history.steps) return "";
  return fmt::format("{}Keeping the weights of epoch {}{}, which had the best {}",
                     history.stopped_early ? "No longer improving. " : "", history.best_epoch,
                     history.validations.empty() ? "" : fmt::format(", step {}", history.best_step),
                     history.plan.monitor);
}

std::string trial_line(Index number, const Trial& trial) {
  return fmt::format("trial {}  {} {}{}  {:.1f} s  {}", number, trial.monitor,
                     significant(trial.score), trial.is_best ? " *" : "  ", trial.seconds,
                     trial.flags);
}

std::vector<std::string> result_lines(const History& history) {
  std::vector<std::string> lines;
  const FitPlan& plan = history.plan;
  if (const std::optional<Scores> best = history.best_scores()) {
    const char* prefix = plan.validation_rows > 0 ? "val_" : "";
    lines = {"Model:      " + scores_text(*best, prefix),
             (plan.holds_out_history && plan.task != Task::kRegression ? "Popularity: "
                                                                       : "Constant:   ") +
                 scores_text(plan.baseline, prefix)};
  }
  if (!history.trials.empty())
    lines.push_back(fmt::format("To repeat the best of {}, give in place of --tune: {}",
                                counted(std::ssize(history.trials), "trial"), plan.chosen));
  if (history.refit_epochs > 0)
    lines.push_back(
        fmt::format("Trained afresh on all rows for {}. The scores above are from before that.",
                    counted(history.refit_epochs, "epoch")));
  return lines;
}

std::string profile_table(const Profile& profile) {
  double total = 0;
  for (const Profile::Part& part : profile.parts) total += part.seconds;
  const auto line = [&](std::string_view name, double seconds) {
    return fmt::format("{:9.3f} ms {:4.0f}%  {}\n",
                       1000 * seconds / static_cast<double>(profile.steps), 100 * seconds / total,
                       name);
  };
  std::string text;
  for (const Profile::Part& part : profile.parts) text += line(part.name, part.seconds);
  return text +
         line(fmt::format("a step, on average over {}", counted(profile.steps, "step")), total);
}

std::string train_command_line(const Arguments& arguments) {
  std::string line = shell_word(program_invocation_name) + " train";
  for (const std::string& argument : arguments) line.append(" ").append(shell_word(argument));
  return line;
}

}  // namespace sparsetrain::command
