// One fit or one update of a Trainer, and how it ends.

#include <fmt/format.h>

#include "api/trainer_state.hpp"
#include "base/errors.hpp"
#include "dataset/landmarks.hpp"
#include "dataset/replay.hpp"
#include "fit/baseline.hpp"
#include "fit/diagnosis.hpp"
#include "hardware/gpu_scaling.hpp"

namespace sparsetrain {
namespace {

NetworkOptions layers_of(const FitSetup& setup) {
  const Network& network = setup.network();
  NetworkOptions layers = setup.options().trainer.network;
  layers.tied = network.tied;
  layers.log_counts = network.log_counts;
  layers.table_precision = network.table_precision;
  if (network.tied) layers.temperature = network.temperature;
  return layers;
}

RankShare share_of_work(const DatasetInfo& data) {
  return {data.bytes_parsed, data.division ? data.division->own_nonzeros : data.nonzeros};
}

}  // namespace

History Trainer::State::fit(const Dataset& loaded, const FitOptions& options,
                            std::optional<Replay> replay) {
  validate(options);
  const Dataset data = rows_to_fit(loaded, options);
  const AllOptions given{options_, options};
  auto setup = std::make_unique<FitSetup>(data, given, start_, inheritance(true));
  require_same_numbering(data.contents(), setup->data().given().model().schema);
  start_.network.encoding.landmarks =
      find_landmarks(data.contents(), setup->data().given().model().schema);
  setup->data().require_known_validation();
  CheckpointFile file(
      options, group_,
      [&](const FitRecord& record) { return can_resume(record, data, given, *setup); },
      interrupted_, automatic_checkpoint_);
  if (file.resumes()) {
    if (auto earlier =
            setup_to_resume(read_fit_record(TensorFile(file.path())), data, given, *setup))
      setup = std::move(earlier);
  }
  setup->task().replay = std::move(replay);
  const TrainingData& rows = setup->data();
  const FitTask& task = setup->task();
  require_agreement(group_, [&] {
    Settings all = settings(*setup, training_for(*setup));
    all.merge(option_texts(setup->options(), Option::Scope::kRanks));
    all["--no-checkpoint"] = fmt::to_string(options.checkpoint_beside.empty());
    all["checkpoint to resume"] = file.resumes() ? fingerprint_of(TensorFile(file.path())) : "";
    return all;
  });
  Sketch sketch = network().encoding.sketch;
  if (options.epochs > 0) sketch = task.runs_to_convergence() ? sketch_of(rows.given()) : Sketch();
  const double shrink = file.resumes() ? 0 : shrink_once(sketch);
  start_.network.encoding.sketch = sketch;
  start(*setup, file);

  FitPlan plan = make_plan(*setup, file);
  plan.shrink = shrink;
  setup->describe(plan);
  if (group_ != nullptr) plan.ranks = group_->all_gather_values(share_of_work(data.contents()));
  if (shrink > 0 && !options_.network.shrink && !options.validation_data &&
      network().encoding.validated_users == 0) {
    plan.warnings.emplace_back(
        "The model has met most of the validation rows before, so their scores flatter it. Score "
        "it on later data with evaluate.");
  }
  if (options.on_start) options.on_start(plan);
  std::fill(profiles_.begin(), profiles_.end(), Profile{});
  const auto write = [&] { write_checkpoint(*setup, file); };
  FitOutcome outcome =
      run(*setup, {file.is_wanted() ? write : std::function<void()>(), file.is_automatic()});

  History& history = outcome.history;
  std::ranges::move(history.plan.warnings, std::back_inserter(plan.warnings));
  history.plan = plan;
  if (options_.profile) history.profile = profiles_.front();
  if (outcome.saved_steps >= 0) history.checkpoint = file.path();
  if (outcome.divergence) fail_after(*outcome.divergence, outcome, task);
  if (!interrupted_) {
    keep_best_weights();
    std::ranges::move(doubts_about(history, *setup, training_.loss_has_penalty()),
                      std::back_inserter(history.plan.warnings));
  }
  if (!outcome.write_failure.empty()) throw FitError(outcome.write_failure, history);
  return history;
}

FitPlan Trainer::State::make_plan(const FitSetup& setup, const CheckpointFile& file) {
  const FitTask& task = setup.task();
  return {.parameters = static_cast<Index>(network().parameters()),
          .first_layer = first_layer_.path,
          .first_layer_reason = first_layer_.reason,
          .hardware = hardware_.description(),
          .first_layer_sharded = placement() == Placement::kSharded,
          .task = network().task,
          .loss = network().loss,
          .holds_out_history = task.rows.holds_out_history,
          .monitor = task.monitor.name(),
          .resumed_steps = fit_.position.steps,
          .added_features = std::exchange(start_.added_features, 0),
          .added_outputs = std::exchange(start_.added_outputs, 0),
          .optimizer_start = optimizer_start_,
          .warnings = hardware_warnings(task),
          .checkpoint = file.path(),
          .chosen = as_flags(choices_),
          .network = layers_of(setup),
          .optimizer = training_.optimizer,
          .epochs = task.options.epochs,
          .validate_every = task.options.validate_every,
          .baseline = baseline_scores(task, network(), training_.objective.label_smoothing,
                                      constant_outputs(network().input(), *task.rows.training))};
}

std::vector<std::string> Trainer::State::hardware_warnings(const FitTask& task) const {
  std::vector<std::string> warnings = hardware_.warnings();
  std::string scaling = scaling_warning(engine_plan(task), training_, task.rows.training->rows(),
                                        first_layer_.touched_share, hardware_.gpus_in_job());
  if (!scaling.empty()) warnings.push_back(std::move(scaling));
  return warnings;
}

Settings Trainer::State::settings(const FitSetup& setup, const TrainConfig& training) const {
  TrainerOptions settled = options_;
  settled.optimizer = training.optimizer;
  settled.objective = training.objective;
  Settings all = setup.task().settings(setup.network(), settled);
  all[kInitSetting] = start_.init_fingerprint;
  return all;
}

FitOutcome Trainer::State::run(const FitSetup& setup, const Checkpointing& checkpointing) {
  updated_ = false;
  const auto note_ending = [&](bool interrupted) {
    interrupted_ = interrupted;
    if (interrupted && settings_.empty()) settings_ = settings(setup);
  };
  try {
    FitOutcome outcome = run_fit(*engine_, training_, setup.task(), fit_, checkpointing);
    note_ending(outcome.history.interrupted);
    return outcome;
  } catch (...) {
    // Only the same batches may follow a pass that was cut short.
    note_ending(fit_.position.steps < fit_.position.planned_end);
    throw;
  }
}

// A pass that was cut short leaves rows settled for batches that will not come, so the optimizer
// cannot go on.
void Trainer::State::end_fit() {
  if (!std::exchange(interrupted_, false)) return;
  if (!fit_.position.is_past_best()) engine_->keep_weights();
  stop_with_kept_weights();
}

void Trainer::State::keep_best_weights() {
  fit_.position.is_past_best() ? stop_with_kept_weights() : engine_->drop_kept_weights();
}

void Trainer::State::release_engine() {
  if (!engine_) return;
  engine_->keep_weights();
  stop_with_kept_weights();
}

void Trainer::State::stop_with_kept_weights() {
  start_.weights = engine_->release_kept_weights();
  engine_.reset();
}

void Trainer::State::fail_after(const Divergence& divergence, const FitOutcome& outcome,
                                const FitTask& task) {
  const History& history = outcome.history;
  const bool has_best = history.best_epoch > 0;
  std::string advice = divergence_remedy(hardware_.precision());
  if (!history.checkpoint.empty() && (!has_best || automatic_checkpoint_.empty())) {
    advice += fmt::format(" The last good checkpoint, of step {}, is {}: --init starts from it.",
                          outcome.saved_steps, history.checkpoint.string());
  }
  has_best ? keep_best_weights() : engine_.reset();
  throw FitError(
      fmt::format("{} became NaN or infinite in epoch {}, at step {}. {}", divergence.what,
                  divide_up(divergence.step, task.steps_an_epoch()), divergence.step, advice),
      history);
}

Scores Trainer::State::update(const Dataset& data, Index batch_size,
                              const Interrupt& should_interrupt) {
  if (group_ != nullptr) refuse("updates run in one process. With several ranks, call fit().");
  if (interrupted_) fail("a fit stands interrupted. Call fit() again before any update.");
  if (options_.optimizer.schedule != Schedule::kConstant &&
      options_.optimizer.schedule != Schedule::kAuto) {
    refuse("updates have no epochs for a --schedule to follow. Leave it constant.");
  }
  if (options_.objective.penalize == Penalize::kScaled) {
    refuse(
        "--penalize scaled needs to know how common each feature is, which updates do not tell. "
        "Use --penalize touched.");
  }
  const FitOptions options{.epochs = 1,
                           .batch_size = batch_size == 0 ? data.rows() : batch_size,
                           .shuffle = false,
                           .validation_split = 0,
                           .should_interrupt = should_interrupt};
  validate(options);
  // The units that a first update sets are for good, and a few rows could mislead.
  constexpr Index kFewestToScaleBy = 30;
  AllOptions given{options_, options};
  if (data.rows() < kFewestToScaleBy) given.trainer.network.scale = Scale::kNone;
  FitSetup setup(undivided(data), std::move(given), start_,
                 engine_ ? inheritance(false) : FitSetup::Inherited{.chooses_more = false});

  // Before a first update there is no engine, and the starting point is all there is to restore.
  std::optional<StartingPoint> start = engine_ ? std::nullopt : std::optional(start_);
  FitState earlier = fit_;
  try {
    shrink_once({});
    begin(setup);
    engine_->trim_history();
    engine_->start_undo_log();
    const Scores scores = run_update(setup.task());
    engine_->stop_undo_log();
    start_.network.encoding.sketch.clear();
    return scores;
  } catch (...) {
    fit_ = std::move(earlier);
    if (start) {
      engine_.reset();
      start_ = std::move(*start);
      start_.reset_fresh_bias();
    } else if (engine_->is_sound()) {
      engine_->roll_back();
    }
    throw;
  }
}

Scores Trainer::State::run_update(const FitTask& task) {
  FitPosition& position = fit_.position;
  position.earlier_steps = 0;  // The warm-up spans all updates.
  FitOutcome outcome = run_fit(*engine_, training_, task, fit_, {});
  if (outcome.history.interrupted) fail("the update was interrupted, and has changed nothing.");
  if (!outcome.divergence) {
    if (const std::optional<Tensor> tensor = engine_->find_overflow()) {
      outcome.divergence = {"the step of " + tensor->name(), position.steps};
    }
  }
  if (outcome.divergence) {
    fail("{} became NaN or infinite by step {}, so this update has changed nothing. {}",
         outcome.divergence->what, position.earlier_batches + outcome.divergence->step,
         divergence_remedy(hardware_.precision()));
  }
  settings_ = {{"features", "those of updates"}};  // No fit may resume their checkpoint.
  updated_ = true;
  return outcome.history.epochs.back();
}

}  // namespace sparsetrain
