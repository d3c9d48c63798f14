#include "tools/run_outputs.hpp"

#include <fmt/format.h>

#include "tools/job.hpp"

namespace sparsetrain::command {

RunOutputs::RunOutputs(const TrainFlags& flags) : flags_(flags) {
  check_on_first_rank(flags, [&] {
    check_paths();
    if (!flags.model.empty()) model_lock_ = FileLock::take(flags.model);
  });
}

void RunOutputs::check_paths() const {
  const std::filesystem::path& init = flags_.trainer.network.init;
  std::vector<std::string> inputs{flags_.data,
                                  flags_.labels,
                                  flags_.reading.sample_weights,
                                  flags_.validation_data,
                                  flags_.validation_labels,
                                  flags_.config};
  const std::string model =
      flags_.model.empty() ? FileLock::take_free_name(kUnnamedModel).path().string() : flags_.model;
  require_distinct({model, flags_.fit.checkpoint, flags_.history, flags_.report});
  std::error_code absent;
  const bool describes_bare_weights =
      std::filesystem::equivalent(model, init, absent) && !flags_.reading.model;
  check_output(model, inputs,
               describes_bare_weights ? std::nullopt : std::optional(FileKind::kModel));
  inputs.push_back(init);  // Only the model may replace it.
  if (!flags_.fit.checkpoint.empty()) check_output(flags_.fit.checkpoint, inputs, std::nullopt);
  const std::string& history = flags_.history;
  if (!history.empty() && !history.ends_with(".json") && !history.ends_with(".csv")) {
    throw InputError(history +
                     ": the history is saved as .json or .csv. Use one of those endings.");
  }
  if (!history.empty()) check_output(history, inputs, FileKind::kHistory);
  if (flags_.report.empty()) return;
  if (!flags_.report.ends_with(".html") && !flags_.report.ends_with(".htm"))
    throw InputError(flags_.report + ": the report is a web page. End its name with .html.");
  check_output(flags_.report, inputs, FileKind::kReport);
}

void RunOutputs::require_room(const Trainer& trainer) const {
  const bool is_named = !flags_.model.empty() || !is_first_rank(flags_);
  trainer.require_room_at(is_named ? flags_.model
                                   : FileLock::take_free_name(kUnnamedModel).path().string());
}

std::string RunOutputs::save_model(const Trainer& trainer, bool diverged) {
  if (is_first_rank(flags_) && (diverged || !model_lock_)) {
    model_lock_.reset();
    model_lock_ = FileLock::take_free_name(model_name());
  }
  return save_somewhere(model_lock_ ? model_lock_->path().string() : model_name(),
                        [&](const std::string& path) { trainer.save(path); });
}

std::string RunOutputs::rescue_checkpoint(const Trainer& trainer) {
  const Save save = [&](const std::string& path) { trainer.save_checkpoint(path); };
  return save_elsewhere(flags_, model_name() + ".checkpoint", save).value_or("");
}

void RunOutputs::save_history(const History& history, const std::string& model) {
  if (!is_first_rank(flags_) || flags_.history.empty()) return;
  save_somewhere(flags_.history,
                 [&](const std::string& path) { sparsetrain::save_history(path, history, model); });
}

std::string RunOutputs::save_report(const History& history, const Dataset& data,
                                    const std::string& model) {
  if (!is_first_rank(flags_) || flags_.report.empty()) return "";
  return save_somewhere(flags_.report, [&](const std::string& path) {
    save_file(path, [&](const ByteWriter& to) { write_report(to, history, data, model); });
  });
}

std::string RunOutputs::save_somewhere(const std::string& path, const Save& save) {
  try {
    save(path);
    return path;
  } catch (const Error& error) {
    const std::optional<std::string> rescued = save_elsewhere(flags_, path, save);
    failures_.push_back(
        fmt::format("{}{}", error.what(), rescued ? " Saved it as " + *rescued + " instead." : ""));
    return rescued.value_or("");
  }
}

}  // namespace sparsetrain::command
