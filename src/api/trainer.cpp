#include "sparsetrain/trainer.hpp"

#include <fmt/format.h>

#include "api/model_state.hpp"
#include "base/errors.hpp"
#include "dataset/landmarks.hpp"
#include "dataset/replay.hpp"
#include "distributed/agreement.hpp"
#include "engine/first_layer.hpp"
#include "engine/profile.hpp"
#include "fit/checkpoint_file.hpp"
#include "fit/fit_loop.hpp"
#include "fit/gathering.hpp"
#include "fit/prediction.hpp"
#include "fit/retraining.hpp"
#include "fit/schedule.hpp"
#include "fit/starting_point.hpp"
#include "hardware/gpu_scaling.hpp"
#include "hardware/hardware.hpp"
#include "model/model_file.hpp"
#include "serve/scorer.hpp"

namespace sparsetrain {
namespace {

using Contents = std::function<void(const ByteWriter&)>;
using Saver = std::function<void(const Contents&)>;

void require_same_fit(const std::string& earlier_name, const Settings& earlier,
                      const FitPosition& position, const Settings& now, const FitTask& task) {
  if (const std::string found = differences(earlier, now); !found.empty()) {
    refuse(
        "{} was made with {}. Give the same data and flags or, to change them, start from its "
        "checkpoint with --init.",
        earlier_name, found);
  }
  if (position.planned_end > task.most_steps()) {
    const Index begun = divide_up(position.planned_end, task.steps_an_epoch());
    refuse("{0} has reached epoch {1}. Give --epochs {1} or more.", earlier_name, begun);
  }
}

}  // namespace

class Trainer::State {
 public:
  State(const Schema& schema, const TrainerOptions& options)
      : options_(options),
        group_(process_group_of(options.hardware)),
        hardware_(options.hardware),
        start_(schema, options),
        training_{options.optimizer, options.seed, options.objective} {
    check_options({options});
    training_.validate(network());
    require_agreement(group_, [&] {
      Settings all = option_texts({options}, Option::Scope::kRanks);
      all.insert({{"--device", hardware_.has_gpus() ? "cuda" : "cpu"},
                  {kInitSetting, start_.init_fingerprint}});
      return all;
    });
  }

  const Network& network() const { return start_.network; }
  ProcessGroup* group() const { return group_; }
  const Hardware& hardware() const { return hardware_; }

  void require_room_at(const std::filesystem::path& path) const {
    if (is_first_rank(group_)) require_writable(path, model_bytes(network()));
  }

  History fit(const Dataset& data, const FitOptions& options) {
    validate(options);
    start_.choose_target_unit(data);
    const TrainingData rows(data, options, network().input(), options_.seed);
    const FitTask task(rows.rows(), options, network(), options_.optimizer);
    require_same_numbering(data.contents(), rows.given().model().schema);
    start_.network.encoding.landmarks =
        find_landmarks(data.contents(), rows.given().model().schema);
    rows.require_known_validation();
    CheckpointFile file(
        options, group_, [&](const FitRecord& record) { return can_resume(record, task); },
        interrupted_, automatic_checkpoint_);
    require_agreement(group_, [&] {
      Settings all = settings(task);
      all.merge(option_texts({options_, options}, Option::Scope::kRanks));
      all["--no-checkpoint"] = fmt::to_string(options.checkpoint_beside.empty());
      all["checkpoint to resume"] = file.resumes() ? fingerprint_of(TensorFile(file.path())) : "";
      return all;
    });
    Sketch sketch = network().encoding.sketch;
    if (options.epochs > 0)
      sketch = task.runs_to_convergence() ? sketch_of(rows.given()) : Sketch();
    const double shrink = file.resumes() ? 0 : shrink_once(sketch);
    start_.network.encoding.sketch = sketch;
    start(task, file);

    FitPlan plan = make_plan(task, file);
    plan.shrink = shrink;
    rows.describe(plan);
    if (shrink > 0 && !options_.network.shrink && !options.validation_data) {
      plan.warnings.emplace_back(
          "The model has met most of the validation rows before, so their scores flatter it. Score "
          "it on later data with evaluate.");
    }
    if (options.on_start) options.on_start(plan);
    std::fill(profiles_.begin(), profiles_.end(), Profile{});
    const auto write = [&] { write_checkpoint(task, file); };
    FitOutcome outcome =
        run(task, {file.is_wanted() ? write : std::function<void()>(), file.is_automatic()});

    History& history = outcome.history;
    std::ranges::move(history.plan.warnings, std::back_inserter(plan.warnings));
    history.plan = plan;
    if (options_.profile) history.profile = profiles_.front();
    if (outcome.saved_steps >= 0) history.checkpoint = file.path();
    if (outcome.divergence) fail_after(*outcome.divergence, outcome, task);
    if (!interrupted_) keep_best_weights();
    if (!outcome.write_failure.empty()) throw FitError(outcome.write_failure, history);
    return history;
  }

  // A pass that was cut short leaves rows settled for batches that will not come, so the optimizer
  // cannot go on.
  void end_fit() {
    if (!std::exchange(interrupted_, false)) return;
    if (!fit_.position.is_past_best()) engine_->keep_weights();
    stop_with_kept_weights();
  }

  Scores update(const Dataset& data, Index batch_size, const Interrupt& should_interrupt) {
    if (group_ != nullptr) refuse("updates run in one process. With several ranks, call fit().");
    if (interrupted_) fail("a fit stands interrupted. Call fit() again before any update.");
    if (options_.optimizer.schedule != Schedule::kConstant) {
      refuse("updates have no epochs for a --schedule to follow. Leave it constant.");
    }
    const FitOptions options{.epochs = 1,
                             .batch_size = batch_size == 0 ? data.rows() : batch_size,
                             .shuffle = false,
                             .validation_split = 0,
                             .should_interrupt = should_interrupt};
    validate(options);
    start_.choose_target_unit(data);
    const TrainingData rows(data, options, network().input(), options_.seed);
    const FitTask task(rows.rows(), options, network(), options_.optimizer);

    // Before a first update there is no engine, and the starting point is all there is to restore.
    std::optional<StartingPoint> start = engine_ ? std::nullopt : std::optional(start_);
    FitState earlier = fit_;
    try {
      shrink_once({});
      begin(task);
      engine_->trim_history();
      engine_->start_undo_log();
      const Scores scores = run_update(task);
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

  Predictions predict(const Dataset& data, const PredictOptions& options) {
    require_finished();
    if (engine_) return predict_rows(*engine_, group_, data, options);
    return predict_rows(*hardware_.start_engine({network(), placement()}, weights()), group_, data,
                        options);
  }

  const WeightSource& whole_weights() const {
    require_finished();
    if (group_ != nullptr)
      refuse("a model is copied in one process. With several ranks, save it and open that.");
    return weights();
  }

  void save_model(const Saver& save) const {
    require_finished();
    gather_finite({&weights()}, [&](const Sources& whole) {
      save([&](const ByteWriter& to) { write_model(to, network(), *whole[0]); });
    });
  }

  void save_checkpoint(const Saver& save) const {
    if (!interrupted_ && !updated_) {
      fail("no fit stands interrupted. For others, set FitOptions::checkpoint.");
    }
    gather_finite(engine_state(), [&](const Sources& whole) { save(checkpoint_of(whole, false)); });
  }

  void remove_automatic_checkpoint() {
    std::error_code absent;
    if (is_first_rank(group_)) std::filesystem::remove(automatic_checkpoint_, absent);
    automatic_checkpoint_.clear();
  }

 private:
  Placement placement() const { return hardware_.placement(first_layer_.sharding_pays); }

  void require_finished() const {
    if (interrupted_) fail("the fit was interrupted, so it has no model yet. Call fit() again.");
  }

  const WeightSource& weights() const {
    if (engine_) return *engine_;
    if (!start_.weights) fail("an earlier fit failed, and left no weights. Start again.");
    return *start_.weights;
  }

  Settings settings(const FitTask& task, const TrainConfig& training) const {
    TrainerOptions settled = options_;
    settled.optimizer = training.optimizer;
    Settings all = task.settings(network(), settled);
    all[kInitSetting] = start_.init_fingerprint;
    return all;
  }
  Settings settings(const FitTask& task) const { return settings(task, training_); }

  /// Returns the share.
  double shrink_once(const Sketch& today) {
    if (!std::exchange(start_.may_shrink, false)) return 0;
    const double share =
        options_.network.shrink.value_or(shrink_for(network().encoding.sketch, today));
    if (share > 0) start_.shrink(static_cast<float>(share));
    return share;
  }

  void start(const FitTask& task, const CheckpointFile& file) {
    optimizer_start_.clear();
    if (file.resumes()) {
      resume(task, file.path());
    } else if (interrupted_) {
      require_same_fit("the interrupted fit", settings_, fit_.position, settings(task), task);
    } else {
      begin(task);
      settings_.clear();
      if (is_first_rank(group_) && !file.path().empty()) {
        const double bytes = checkpoint_bytes(network(), training_, task.keeps_best());
        file.require_room(static_cast<Index>(std::min(bytes, 0x1p62)));
      }
    }
    automatic_checkpoint_ = file.is_automatic() ? file.path() : "";
  }

  FitOutcome run(const FitTask& task, const Checkpointing& checkpointing) {
    updated_ = false;
    const auto note_ending = [&](bool interrupted) {
      interrupted_ = interrupted;
      if (interrupted && settings_.empty()) settings_ = settings(task);
    };
    try {
      FitOutcome outcome = run_fit(*engine_, training_, task, fit_, checkpointing);
      note_ending(outcome.history.interrupted);
      return outcome;
    } catch (...) {
      // Only the same batches may follow a pass that was cut short.
      note_ending(fit_.position.steps < fit_.position.planned_end);
      throw;
    }
  }

  Scores run_update(const FitTask& task) {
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

  void keep_best_weights() {
    fit_.position.is_past_best() ? stop_with_kept_weights() : engine_->drop_kept_weights();
  }

  void stop_with_kept_weights() {
    start_.weights = engine_->release_kept_weights();
    engine_.reset();
  }

  [[noreturn]] void fail_after(const Divergence& divergence, const FitOutcome& outcome,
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

  Sources engine_state() const { return {engine_.get(), engine_->kept_weights()}; }

  void gather(const Sources& own, const std::function<void(const Sources&)>& use) const {
    if (group_ == nullptr) return use(own);
    use_on_first_rank(*group_, placement() == Placement::kSharded, own, use);
  }

  void gather_finite(const Sources& own, const std::function<void(const Sources&)>& use) const {
    try {
      gather(own, use);
    } catch (const NotFinite& tensor) {
      const FitPosition& position = fit_.position;
      fail("nothing was saved: {} became NaN or infinite by epoch {}, step {}. {}", tensor.what(),
           position.all_epochs_begun() - position.earlier_epochs, position.steps,
           divergence_remedy(hardware_.precision()));
    }
  }

  /// `whole` is the gathered engine_state(), and outlives the result.
  Contents checkpoint_of(const Sources& whole, bool is_automatic) const {
    return [this, &whole, is_automatic](const ByteWriter& to) {
      sparsetrain::write_checkpoint(to,
                                    {network(), training_, settings_, fit_.position, is_automatic},
                                    engine_->read_optimizer_state(), *whole[0], whole[1]);
    };
  }

  void write_checkpoint(const FitTask& task, CheckpointFile& file) {
    file.name();
    if (file.is_automatic()) automatic_checkpoint_ = file.path();
    if (is_first_rank(group_) && settings_.empty()) settings_ = settings(task);
    gather(engine_state(),
           [&](const Sources& whole) { file.save(checkpoint_of(whole, file.is_automatic())); });
  }

  void begin(const FitTask& task) {
    Index earlier_epochs = fit_.position.all_epochs_begun();
    if (start_.checkpoint) earlier_epochs = start_.checkpoint->record().position.all_epochs_begun();
    fit_ = {};
    if (!engine_) {
      // The data decides the first layer's path, and so its layout: replicas wait for a fit.
      training_.optimizer.first_layer = options_.optimizer.first_layer;
      const bool has_share_alone = group_ != nullptr && first_layer_.sharding_pays;
      first_layer_ = choose_first_layer(training_, task.rows.sample);
      first_layer_.sharding_pays = first_layer_.sharding_pays || has_share_alone;
      training_.optimizer.first_layer = first_layer_.path;
      start_.set_fresh_bias(starting_output_bias(network().input(), *task.rows.training));
      start_from_init(task);
    }
    engine_->drop_kept_weights();
    const StepCounters counters = engine_->counters();
    fit_.position = {earlier_epochs, counters.all_steps(), counters.all_batches()};
  }

  void start_from_init(const FitTask& task) {
    if (!start_.checkpoint) return start_engine(task, weights());
    const Checkpoint& checkpoint = *start_.checkpoint;
    const std::string changed = optimizer_differences(checkpoint.record().training, training_);
    if (!changed.empty()) {
      optimizer_start_ = fmt::format("starts afresh, since {} has {}", checkpoint.name(), changed);
      return start_engine(task, weights());
    }
    optimizer_start_ =
        fmt::format("goes on from step {} of {}",
                    checkpoint.optimizer_state()->counters.all_steps(), checkpoint.name());
    start_engine(task, CarriedOver(weights(), checkpoint, training_, hardware_.precision()));
  }

  /// The saved state is laid out for its first layer's path, whichever this release would choose.
  std::pair<TrainConfig, FirstLayerChoice> training_to_resume(const FitRecord& record,
                                                              const FitTask& task) const {
    TrainConfig training{options_.optimizer, options_.seed, options_.objective};
    FirstLayerChoice choice = choose_first_layer(training, task.rows.sample);
    if (training.optimizer.first_layer == FirstLayer::kAuto &&
        choice.path != record.training.optimizer.first_layer) {
      choice.path = record.training.optimizer.first_layer;
      choice.reason = "as in the checkpoint";
    }
    training.optimizer.first_layer = choice.path;
    return {training, choice};
  }

  bool can_resume(const FitRecord& record, const FitTask& task) const {
    return record.network.parameters() == network().parameters() &&
           record.position.planned_end <= task.most_steps() &&
           differences(record.settings, settings(task, training_to_resume(record, task).first))
               .empty();
  }

  void resume(const FitTask& task, const std::filesystem::path& path) {
    const auto checkpoint = std::make_shared<const Checkpoint>(path);
    const FitRecord& record = checkpoint->record();
    const auto [training, choice] = training_to_resume(record, task);
    Settings now = settings(task, training);
    // A finished run may have saved its model over the file that it started from.
    const auto init = record.settings.find(kInitSetting);
    if (init != record.settings.end() && init->second != now.at(kInitSetting) &&
        record.position.finished && start_.has_result_of(checkpoint)) {
      now[kInitSetting] = init->second;
    }
    require_same_fit(checkpoint->name(), record.settings, record.position, now, task);
    checkpoint->require_part_of(network(), training, task);

    training_ = training;
    first_layer_ = choice;
    settings_ = now;
    engine_.reset();
    interrupted_ = false;
    fit_ = {.position = record.position, .is_on_disk = true};
    start_engine(task, *checkpoint);
    if (record.position.is_past_best()) engine_->keep_weights(checkpoint->best_weights());
  }

  EnginePlan engine_plan(const FitTask& task) const {
    return {network(), placement(), training_, task.rows.sample, task.keeps_best()};
  }

  void start_engine(const FitTask& task, const WeightSource& source) {
    // Replicas must all replay their steps or all not, so each is timed though one is reported.
    const auto time_each = [this](std::vector<Device>& devices) {
      profiles_.resize(options_.profile ? devices.size() : 0);
      for (std::size_t rank = 0; rank < profiles_.size(); ++rank) {
        devices[rank].backend = profiled(std::move(devices[rank].backend), profiles_[rank]);
      }
    };
    engine_ = hardware_.start_engine(engine_plan(task), source, time_each);
    start_.weights.reset();
    start_.checkpoint.reset();
    start_.may_shrink = false;
  }

  std::vector<std::string> hardware_warnings(const FitTask& task) const {
    std::vector<std::string> warnings = hardware_.warnings();
    std::string scaling = scaling_warning(engine_plan(task), training_, task.rows.training->rows(),
                                          hardware_.gpus_in_job());
    if (!scaling.empty()) warnings.push_back(std::move(scaling));
    return warnings;
  }

  FitPlan make_plan(const FitTask& task, const CheckpointFile& file) {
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
            .checkpoint = file.path()};
  }

  TrainerOptions options_;
  ProcessGroup* group_;
  Hardware hardware_;
  StartingPoint start_;  ///< Holds the weights while there is no engine.
  TrainConfig training_;
  std::vector<Profile> profiles_;
  std::unique_ptr<DataParallelEngine> engine_;
  FirstLayerChoice first_layer_;

  // Of the latest fit.
  FitState fit_;
  Settings settings_;  ///< Empty until they are needed.
  std::string optimizer_start_;
  std::filesystem::path automatic_checkpoint_;  ///< Empty if it has none.
  bool interrupted_ = false;
  bool updated_ = false;  ///< It was an update().
};

Trainer::Trainer(const Schema& schema, const TrainerOptions& options) {
  run_collectively(process_group_of(options.hardware),
                   [&] { state_ = std::make_unique<State>(schema, options); });
}

Trainer::~Trainer() = default;
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;

Schema Trainer::schema() const { return state_->network().schema(); }

const std::vector<std::string>& Trainer::warnings() const { return state_->hardware().warnings(); }

History Trainer::fit(const Dataset& data, const FitOptions& options) {
  History history;
  run_collectively(state_->group(), [&] { history = state_->fit(data, options); });
  return history;
}

void Trainer::require_room_at(const std::filesystem::path& path) const {
  run_collectively(state_->group(), [&] { state_->require_room_at(path); });
}

void Trainer::end_fit() { state_->end_fit(); }

Scores Trainer::update(const Dataset& data, Index batch_size,
                       const std::function<bool()>& should_interrupt) {
  return state_->update(data, batch_size, should_interrupt);
}

Predictions Trainer::predict(const Dataset& data, const PredictOptions& options) {
  Predictions predictions;
  run_collectively(state_->group(), [&] { predictions = state_->predict(data, options); });
  return predictions;
}

Model Trainer::model(const HardwareOptions& hardware) const {
  return Model(std::make_unique<Model::State>(Hardware(hardware), state_->network(),
                                              state_->whole_weights()));
}

Predictor Trainer::predictor() const {
  const Network& network = state_->network();
  return Predictor(std::make_shared<Predictor::State>(
      "the model", network,
      serve::ServedWeights(network, InUserUnits(network, state_->whole_weights()))));
}

void Trainer::save(const std::filesystem::path& path) const {
  run_collectively(state_->group(), [&] {
    state_->save_model([&](const Contents& contents) { save_file(path, contents); });
    state_->remove_automatic_checkpoint();
  });
}

void Trainer::save_checkpoint(const std::filesystem::path& path) const {
  run_collectively(state_->group(), [&] {
    state_->save_checkpoint([&](const Contents& contents) { save_file(path, contents); });
  });
}

void Trainer::write(const ByteWriter& to) const {
  run_collectively(state_->group(),
                   [&] { state_->save_model([&](const Contents& contents) { contents(to); }); });
}

void Trainer::write_checkpoint(const ByteWriter& to) const {
  run_collectively(state_->group(), [&] {
    state_->save_checkpoint([&](const Contents& contents) { contents(to); });
  });
}

}  // namespace sparsetrain
