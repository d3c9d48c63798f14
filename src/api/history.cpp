#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "sparsetrain/fit.hpp"
#include "sparsetrain/names.hpp"
#include "sparsetrain/saving.hpp"

namespace sparsetrain {
namespace {

using Fields = nlohmann::ordered_json;

void add_score_fields(Fields& fields, const Scores& scores, const std::string& prefix) {
  fields[prefix + "loss"] = scores.loss;
  for (const auto& [name, value] : scores.metrics) fields[prefix + name] = value;
}

Fields fields_of(const Epoch& epoch) {
  Fields fields{{"epoch", epoch.number}};
  add_score_fields(fields, epoch, "");
  if (epoch.validation) add_score_fields(fields, *epoch.validation, "val_");
  fields["seconds"] = epoch.seconds;
  if (epoch.validation) fields["validation_seconds"] = epoch.validation_seconds;
  fields["lr"] = epoch.lr;
  fields["step"] = epoch.step;
  return fields;
}

Fields fields_of(const Validation& validation) {
  Fields fields{{"epoch", validation.epoch}, {"step", validation.step}};
  add_score_fields(fields, validation, "val_");
  fields["validation_seconds"] = validation.seconds;
  return fields;
}

Fields fields_of(const Profile::Part& part) {
  return {{"name", part.name}, {"seconds", part.seconds}};
}

Fields fields_of(const Ignored& ignored) {
  return {{"features", ignored.features},
          {"nonzeros", ignored.nonzeros},
          {"labels", ignored.labels},
          {"label_rows", ignored.label_rows}};
}

Fields fields_of(const Trial& trial) {
  return {{"flags", trial.flags}, {trial.monitor, trial.score}, {"seconds", trial.seconds}};
}

template <class Entry>
Fields list_of(const std::vector<Entry>& entries) {
  Fields list = Fields::array();
  for (const Entry& entry : entries) list.push_back(fields_of(entry));
  return list;
}

/// A line for each step at which an epoch ended or a validation ran. What was not measured there,
/// or is undefined, is left empty.
void write_history_csv(std::ostream& out, const History& history) {
  std::map<Index, Fields> lines;
  std::vector<std::string> columns{"epoch", "step", "loss"};
  for (const Fields& list : {list_of(history.epochs), list_of(history.validations)}) {
    for (const Fields& fields : list) {
      for (const auto& [name, value] : fields.items()) {
        lines[fields.at("step")][name] = value;
        if (std::ranges::find(columns, name) == columns.end()) columns.push_back(name);
      }
    }
  }
  out << fmt::format("{}\n", fmt::join(columns, ","));
  for (const auto& [step, fields] : lines) {
    std::vector<std::string> cells;
    for (const std::string& name : columns) {
      const bool known = fields.contains(name) && std::isfinite(fields.at(name).get<double>());
      cells.push_back(known ? fields.at(name).dump() : "");
    }
    out << fmt::format("{}\n", fmt::join(cells, ","));
  }
}

}  // namespace

std::optional<Scores> History::best_scores() const {
  for (const Validation& validation : validations) {
    if (validation.step == best_step) return validation;
  }
  for (const Epoch& epoch : epochs) {
    if (epoch.step == best_step) return plan.validation_rows > 0 ? epoch.validation : epoch;
  }
  return std::nullopt;
}

void write_json(std::ostream& out, const History& history, const std::string& model) {
  const FitPlan& plan = history.plan;
  const auto or_null = [](const std::string& text) {
    return text.empty() ? Fields() : Fields(text);
  };
  Fields fields{{"epochs", list_of(history.epochs)},
                {"best_epoch", history.best_epoch},
                {"stopped_early", history.stopped_early},
                {"task", name_of(plan.task, kTaskNames)},
                {"training_rows", plan.training_rows},
                {"validation_rows", plan.validation_rows},
                {"model", or_null(model)}};
  if (history.profile) {
    fields["profile"] = {{"steps", history.profile->steps},
                         {"parts", list_of(history.profile->parts)}};
  }
  fields["monitor"] = or_null(plan.monitor);
  fields["steps"] = history.steps;
  fields["best_step"] = history.best_step;
  fields["resumed_steps"] = plan.resumed_steps;
  fields["interrupted"] = history.interrupted;
  fields["diverged"] = history.diverged;
  fields["checkpoint"] = or_null(history.checkpoint.string());
  fields["notes"] = plan.notes;
  fields["chosen"] = plan.chosen;
  if (plan.validation_rows > 0) fields["split"] = name_of(plan.split, kSplitNames);
  add_score_fields(fields["baseline"], plan.baseline, plan.validation_rows > 0 ? "val_" : "");
  if (!history.trials.empty()) fields["trials"] = list_of(history.trials);
  if (history.refit_epochs > 0) fields["refit_epochs"] = history.refit_epochs;
  for (const auto& [bytes_parsed, nonzeros] : plan.ranks)
    fields["ranks"].push_back({{"bytes_parsed", bytes_parsed}, {"nonzeros", nonzeros}});
  if (plan.shrink > 0) fields["shrink"] = plan.shrink;
  if (!plan.ignored.message.empty()) fields["ignored"] = fields_of(plan.ignored);
  if (!plan.validation_ignored.message.empty()) {
    fields["validation_ignored"] = fields_of(plan.validation_ignored);
  }
  if (!plan.warnings.empty()) fields["warnings"] = plan.warnings;
  if (!history.validations.empty()) fields["validations"] = list_of(history.validations);
  // A file's name need not be UTF-8.
  out << fields.dump(-1, ' ', false, Fields::error_handler_t::replace) << '\n';
}

void save_history(const std::filesystem::path& path, const History& history,
                  const std::string& model) {
  std::ostringstream text;
  if (path.extension() == ".csv") {
    write_history_csv(text, history);
  } else {
    write_json(text, history, model);
  }
  save_file(path, [&](const ByteWriter& to) { to(text.view()); });
}

}  // namespace sparsetrain
