#include "sparsetrain/trainer.hpp"

#include "api/agreement.hpp"
#include "api/fit_data.hpp"
#include "api/gpu_scaling.hpp"
#include "api/hardware.hpp"
#include "api/starting_point.hpp"
#include "base/atomic_file.hpp"
#include "base/errors.hpp"
#include "model/model_file.hpp"
#include "train/first_layer.hpp"
#include "train/fit_loop.hpp"
#include "train/gathering.hpp"
#include "train/profile.hpp"
#include "train/retraining.hpp"
#include "train/schedule.hpp"

namespace sparsetrain {
namespace {

/// An empty file only claims a name.
bool holds_something(const std::filesystem::path& path) {
  std::error_code absent;
  return std::filesystem::file_size(path, absent) > 0 && !absent;
}

void require_nothing_to_lose(const std::filesystem::path& path) {
  FitPosition position;
  try {
    position = read_fit_record(TensorFile(path)).position;
  } catch (const InputError&) {
    refuse_file(path.string(),
                "a checkpoint would replace this file, which is no checkpoint that can be read. "
                "Delete it, or name another --checkpoint.");
  }
  if (!position.finished) {
    refuse_file(path.string(),
                "it holds an unfinished run, at step {}. Add --resume to go on with it, or delete "
                "it to start again.",
                position.steps);
  }
}

void require_same_fit(const std::string& earlier_name, const FitSettings& earlier,
                      const FitPosition& position, const FitSettings& now, const FitTask& task) {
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
        team_(team_of(options.hardware)),
        hardware_(options.hardware),
        start_(schema, options),
        training_{options.optimizer, options.seed, options.objective} {
    training_.validate(network());
    validate_schedule(options.optimizer);
    require_agreement(team_, [&] { return settings_of_start(options, hardware_.has_gpus()); });
  }

  const Network& network() const { return start_.network; }
  Team* team() const { return team_; }
  const Hardware& hardware() const { return hardware_; }

  History fit(const Dataset& data, const FitOptions& options) {
    validate(options);
    const FitData rows(data, options, network(), options_.seed);
    const FitTask task(rows.for_task(), options, network(), options_.optimizer);
    const std::filesystem::path& path = options.checkpoint;
    const bool writes = !path.empty() && (team_ == nullptr || team_->rank() == 0);
    if (writes) require_writable(path);
    const bool resumes = options.resume && holds_something(path);
    require_agreement(team_, [&] { return settings_of_fit(settings(task), options, resumes); });
    optimizer_start_.clear();
    if (resumes) {
      resume(task);
    } else if (interrupted_) {
      require_same_fit("the interrupted fit", settings_, fit_.position, settings(task), task);
    } else {
      if (writes && holds_something(path)) require_nothing_to_lose(path);
      begin(task);
    }

    FitPlan plan = make_plan(task);
    rows.describe(plan);
    if (options.on_start) options.on_start(plan);
    std::fill(profiles_.begin(), profiles_.end(), Profile{});
    History history = run(task);
    history.plan = plan;
    if (options_.profile) history.profile = profiles_.front();
    if (interrupted_) return history;
    if (fit_.position.is_past_best()) {
      start_.weights = engine_->release_kept_weights();
      engine_.reset();
    } else {
      engine_->drop_kept_weights();
    }
    return history;
  }

  Scores update(const Dataset& data, Index batch_size) {
    if (team_ != nullptr) refuse("updates run in one process. With several ranks, call fit().");
    if (interrupted_) fail("a fit stands interrupted. Call fit() again before any update.");
    if (options_.optimizer.schedule != Schedule::kConstant) {
      refuse("updates have no epochs for a --schedule to follow. Leave it constant.");
    }
    const FitOptions options{.epochs = 1,
                             .batch_size = batch_size == 0 ? data.rows() : batch_size,
                             .shuffle = false,
                             .validation_split = 0};
    validate(options);
    const FitData rows(data, options, network(), options_.seed);
    const FitTask task(rows.for_task(), options, network(), options_.optimizer);
    begin(task);
    fit_.position.earlier_steps = 0;                 // The warm-up spans all updates.
    settings_ = {{"features", "those of updates"}};  // No fit may resume their checkpoint.
    const History history = run(task);
    updated_ = true;
    return history.epochs.back();
  }

  void save(const std::filesystem::path& path) const {
    if (interrupted_) fail("the fit was interrupted, so it has no model yet. Call fit() again.");
    spare_if_not_finite(path, [&] {
      write({&weights()}, [&](const Sources& whole) { save_model(path, network(), *whole[0]); });
    });
  }

  void save_checkpoint(const std::filesystem::path& path) const {
    if (!interrupted_ && !updated_) {
      fail("no fit stands interrupted. For others, set FitOptions::checkpoint.");
    }
    spare_if_not_finite(path, [&] { write_checkpoint(path); });
  }

 private:
  Placement placement() const { return hardware_.placement(first_layer_.sharding_pays); }

  const WeightSource& weights() const {
    if (engine_) return *engine_;
    if (!start_.weights) fail("resuming failed midway, so there are no weights. Resume again.");
    return *start_.weights;
  }

  FitSettings settings(const FitTask& task) const {
    return task.settings(network(), training_, hardware_.precision());
  }

  History run(const FitTask& task) {
    updated_ = false;
    const auto note_ending = [&](bool interrupted) {
      interrupted_ = interrupted;
      if (interrupted && settings_.empty()) settings_ = settings(task);
    };
    try {
      History history = run_fit(*engine_, training_, hardware_.precision(), task, fit_,
                                [&] { write_checkpoint(task.options.checkpoint); });
      note_ending(history.interrupted);
      return history;
    } catch (...) {
      // After a full disk, say, only the same batches may follow a pass that was cut short.
      note_ending(fit_.position.steps < fit_.position.planned_end);
      throw;
    }
  }

  void write(const Sources& own, const std::function<void(const Sources&)>& to_file) const {
    if (team_ == nullptr) return to_file(own);
    use_on_first_rank(*team_, placement() == Placement::kSharded, own, to_file);
  }

  void write_checkpoint(const std::filesystem::path& path) const {
    write({engine_.get(), engine_->kept_weights()}, [&](const Sources& whole) {
      sparsetrain::save_checkpoint(path, {network(), training_, settings_, fit_.position},
                                   engine_->read_optimizer_state(), *whole[0], whole[1]);
    });
  }

  void spare_if_not_finite(const std::filesystem::path& path,
                           const std::function<void()>& write) const {
    try {
      write();
    } catch (const NotFinite& tensor) {
      const FitPosition& position = fit_.position;
      fail("{} was not written: {} became NaN or infinite by epoch {}, step {}. {}", path.string(),
           tensor.what(), position.all_epochs_begun() - position.earlier_epochs, position.steps,
           divergence_remedy(hardware_.precision()));
    }
  }

  void begin(const FitTask& task) {
    Index earlier_epochs = fit_.position.all_epochs_begun();
    if (start_.checkpoint) earlier_epochs = start_.checkpoint->record().position.all_epochs_begun();
    fit_ = {};
    if (!engine_) {
      // The data decides the first layer's path, and so its layout: replicas wait for a fit.
      training_.optimizer.first_layer = options_.optimizer.first_layer;
      const bool has_share_alone = team_ != nullptr && first_layer_.sharding_pays;
      first_layer_ = choose_first_layer(training_, task.rows.training);
      first_layer_.sharding_pays = first_layer_.sharding_pays || has_share_alone;
      training_.optimizer.first_layer = first_layer_.path;
      start_.set_fresh_bias(starting_output_bias(network(), task.rows));
      start_from_init(task);
    }
    engine_->drop_kept_weights();
    const StepCounters counters = engine_->counters();
    fit_.position = {earlier_epochs, counters.steps_done, counters.batches_done};
    settings_ = task.options.checkpoint.empty() ? FitSettings{} : settings(task);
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
        fmt::format("goes on from step {} of {}", checkpoint.optimizer_state()->counters.steps_done,
                    checkpoint.name());
    start_engine(task, CarriedOver(weights(), checkpoint, training_, hardware_.precision()));
  }

  void resume(const FitTask& task) {
    const Checkpoint checkpoint(task.options.checkpoint);
    const FitRecord& record = checkpoint.record();
    Training training{options_.optimizer, options_.seed, options_.objective};
    FirstLayerChoice choice = choose_first_layer(training, task.rows.training);
    // The saved state is laid out for its path, whichever this release would choose.
    if (training.optimizer.first_layer == FirstLayer::kAuto &&
        choice.path != record.training.optimizer.first_layer) {
      choice.path = record.training.optimizer.first_layer;
      choice.reason = "as in the checkpoint";
    }
    training.optimizer.first_layer = choice.path;
    const FitSettings now = task.settings(network(), training, hardware_.precision());
    require_same_fit(checkpoint.name(), record.settings, record.position, now, task);
    checkpoint.require_part_of(network(), training, task);

    training_ = training;
    first_layer_ = choice;
    settings_ = now;
    engine_.reset();
    interrupted_ = false;
    fit_ = {.position = record.position, .is_on_disk = true};
    start_engine(task, checkpoint);
    if (record.position.is_past_best()) engine_->keep_weights(checkpoint.best_weights());
  }

  EnginePlan engine_plan(const FitTask& task) const {
    const bool keeps_best =
        !task.monitor.score.empty() && (task.options.epochs > 1 || task.options.validate_every > 0);
    return {network(), placement(), training_, task.rows.training, keeps_best};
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
  }

  std::vector<std::string> hardware_warnings(const FitTask& task) const {
    std::vector<std::string> warnings = hardware_.warnings();
    std::string scaling = scaling_warning(
        engine_plan(task), training_, task.rows.all_training().count(), hardware_.gpus_in_job());
    if (!scaling.empty()) warnings.push_back(std::move(scaling));
    return warnings;
  }

  FitPlan make_plan(const FitTask& task) {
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
            .warnings = hardware_warnings(task)};
  }

  TrainerOptions options_;
  Team* team_;
  Hardware hardware_;
  StartingPoint start_;  ///< Holds the weights while there is no engine.
  Training training_;
  std::vector<Profile> profiles_;
  std::unique_ptr<Mirrored> engine_;
  FirstLayerChoice first_layer_;

  // Of the latest fit.
  FitState fit_;
  FitSettings settings_;  ///< Empty until they are needed.
  std::string optimizer_start_;
  bool interrupted_ = false;
  bool updated_ = false;  ///< It was an update().
};

Trainer::Trainer(const Schema& schema, const TrainerOptions& options) {
  together(team_of(options.hardware), [&] { state_ = std::make_unique<State>(schema, options); });
}

Trainer::~Trainer() = default;
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;

Schema Trainer::schema() const { return state_->network().schema(); }

const std::vector<std::string>& Trainer::warnings() const { return state_->hardware().warnings(); }

History Trainer::fit(const Dataset& data, const FitOptions& options) {
  History history;
  together(state_->team(), [&] { history = state_->fit(data, options); });
  return history;
}

Scores Trainer::update(const Dataset& data, Index batch_size) {
  return state_->update(data, batch_size);
}

void Trainer::save(const std::filesystem::path& path) const {
  together(state_->team(), [&] { state_->save(path); });
}

void Trainer::save_checkpoint(const std::filesystem::path& path) const {
  together(state_->team(), [&] { state_->save_checkpoint(path); });
}

void require_writable(const std::filesystem::path& path) { const AtomicFile never_committed(path); }

}  // namespace sparsetrain
