// How a Trainer's engine starts: afresh, from --init, or from a checkpoint.

#include <fmt/format.h>

#include "api/trainer_state.hpp"
#include "base/errors.hpp"
#include "dataset/replay.hpp"
#include "engine/profile.hpp"
#include "fit/retraining.hpp"

namespace sparsetrain {
namespace {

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

FitSetup::Inherited Trainer::State::inheritance(bool chooses_more) const {
  if (interrupted_) return {choices_, false};
  Settings kept = start_.is_fresh() ? Settings() : choices_;
  std::erase_if(kept, [](const auto& choice) {
    constexpr std::array kLasting{"--lr",     "--l2",         "--penalize",      "--tied",
                                  "--hidden", "--activation", "--input-dropout", "--normalize-rows",
                                  "--loss",   "--log-counts", "--stated-only"};
    return std::ranges::count(kLasting, choice.first) == 0;
  });
  return {kept, chooses_more};
}

TrainConfig Trainer::State::training_for(const FitSetup& setup) const {
  const TrainerOptions& settled = setup.options().trainer;
  TrainConfig training{settled.optimizer, settled.seed, settled.objective};
  if (engine_) training.optimizer.first_layer = training_.optimizer.first_layer;
  return training;
}

void Trainer::State::adopt(const FitSetup& setup) {
  choices_ = setup.choices();
  Network settled = setup.network();
  settled.encoding.landmarks = network().encoding.landmarks;
  settled.encoding.sketch = network().encoding.sketch;
  start_.network = std::move(settled);
}

double Trainer::State::shrink_once(const Sketch& today) {
  if (!std::exchange(start_.may_shrink, false)) return 0;
  const double share =
      options_.network.shrink.value_or(shrink_for(network().encoding.sketch, today));
  if (share > 0) start_.shrink(static_cast<float>(share));
  return share;
}

void Trainer::State::start(FitSetup& setup, const CheckpointFile& file) {
  const FitTask& task = setup.task();
  optimizer_start_.clear();
  if (file.resumes()) {
    resume(setup, file.path());
  } else if (interrupted_) {
    require_same_fit("the interrupted fit", settings_, fit_.position,
                     settings(setup, training_for(setup)), task);
  } else {
    if (!engine_ && options_.network.initializer == Initializer::kAuto && !setup.network().tied &&
        start_.trained_features < network().features) {
      start_.set_fresh_features(setup.trained_features());
    }
    begin(setup);
    settings_.clear();
    if (is_first_rank(group_) && !file.path().empty()) {
      const double bytes = checkpoint_bytes(network(), training_, task.keeps_best());
      file.require_room(static_cast<Index>(std::min(bytes, 0x1p62)));
    }
  }
  if (training_.scales_penalty()) engine_->set_penalty_scales(setup.penalty_scales());
  automatic_checkpoint_ = file.is_automatic() ? file.path() : "";
}

void Trainer::State::begin(const FitSetup& setup) {
  const FitTask& task = setup.task();
  adopt(setup);
  training_ = training_for(setup);
  Index earlier_epochs = fit_.position.all_epochs_begun();
  if (start_.checkpoint) earlier_epochs = start_.checkpoint->record().position.all_epochs_begun();
  fit_ = {};
  if (!engine_) {
    // The data decides the first layer's path, and so its layout: replicas wait for a fit.

    const bool has_share_alone = group_ != nullptr && first_layer_.sharding_pays;
    first_layer_ = choose_first_layer(training_, task.rows.sample);
    first_layer_.sharding_pays = first_layer_.sharding_pays || has_share_alone;
    training_.optimizer.first_layer = first_layer_.path;
    start_.set_fresh_bias(constant_outputs(network().input(), *task.rows.training));
    start_from_init(task);
  }
  engine_->drop_kept_weights();
  const StepCounters counters = engine_->counters();
  fit_.position = {earlier_epochs, counters.all_steps(), counters.all_batches()};
}

void Trainer::State::start_from_init(const FitTask& task) {
  if (!start_.checkpoint) return start_engine(task, weights());
  const Checkpoint& checkpoint = *start_.checkpoint;
  const std::string changed = optimizer_differences(checkpoint.record().training, training_);
  if (!changed.empty()) {
    optimizer_start_ = fmt::format("starts afresh, since {} has {}", checkpoint.name(), changed);
    return start_engine(task, weights());
  }
  optimizer_start_ =
      fmt::format("goes on from step {} of {}", checkpoint.optimizer_state()->counters.all_steps(),
                  checkpoint.name());
  start_engine(task, CarriedOver(weights(), checkpoint, training_, hardware_.precision()));
}

std::pair<TrainConfig, FirstLayerChoice> Trainer::State::training_to_resume(
    const FitRecord& record, const FitSetup& setup) const {
  const FitTask& task = setup.task();
  TrainConfig training = training_for(setup);
  training.optimizer.first_layer = options_.optimizer.first_layer;
  FirstLayerChoice choice = choose_first_layer(training, task.rows.sample);
  if (training.optimizer.first_layer == FirstLayer::kAuto &&
      choice.path != record.training.optimizer.first_layer) {
    choice.path = record.training.optimizer.first_layer;
    choice.reason = "as in the checkpoint";
  }
  training.optimizer.first_layer = choice.path;
  return {training, choice};
}

std::unique_ptr<FitSetup> Trainer::State::setup_to_resume(const FitRecord& record,
                                                          const Dataset& data,
                                                          const AllOptions& given,
                                                          const FitSetup& usual) const {
  if (usual.follows(record)) return nullptr;
  return std::make_unique<FitSetup>(data, given, start_,
                                    FitSetup::Inherited{record.choices, false, &record.network});
}

bool Trainer::State::can_resume(const FitRecord& record, const Dataset& data,
                                const AllOptions& given, const FitSetup& usual) const {
  try {
    const std::unique_ptr<FitSetup> earlier = setup_to_resume(record, data, given, usual);
    const FitSetup& setup = earlier ? *earlier : usual;
    return record.network.parameters() == setup.network().parameters() &&
           record.position.planned_end <= setup.task().most_steps() &&
           differences(record.settings, settings(setup, training_to_resume(record, setup).first))
               .empty();
  } catch (const InputError&) {
    return false;  // Its choices do not go with these options.
  }
}

void Trainer::State::resume(const FitSetup& setup, const std::filesystem::path& path) {
  const auto checkpoint = std::make_shared<const Checkpoint>(path);
  const FitRecord& record = checkpoint->record();
  const FitTask& task = setup.task();
  const auto [training, choice] = training_to_resume(record, setup);
  Settings now = settings(setup, training);
  // A finished run may have saved its model over the file that it started from.
  const auto init = record.settings.find(kInitSetting);
  if (init != record.settings.end() && init->second != now.at(kInitSetting) &&
      record.position.finished && start_.has_result_of(checkpoint)) {
    now[kInitSetting] = init->second;
  }
  require_same_fit(checkpoint->name(), record.settings, record.position, now, task);
  checkpoint->require_part_of(setup.network(), training, task);

  adopt(setup);
  training_ = training;
  first_layer_ = choice;
  settings_ = now;
  engine_.reset();
  interrupted_ = false;
  fit_ = {.position = record.position, .is_on_disk = true};
  start_engine(task, *checkpoint);
  if (record.position.is_past_best()) engine_->keep_weights(checkpoint->best_weights());
}

EnginePlan Trainer::State::engine_plan(const FitTask& task) const {
  return {network(), placement(), training_, task.rows.sample, task.keeps_best()};
}

void Trainer::State::start_engine(const FitTask& task, const WeightSource& source) {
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
  start_.trained_features = network().features;
}

}  // namespace sparsetrain
