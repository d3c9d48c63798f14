// How a Trainer's engine starts: afresh, from --init, or from a checkpoint.

#include <fmt/format.h>

#include "api/trainer_state.hpp"
#include "base/errors.hpp"
#include "dataset/feature_matching.hpp"
#include "dataset/replay.hpp"
#include "distributed/agreement.hpp"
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

// The rows must go to the engine as they are, but for their units, and to a sharded table.
Dataset Trainer::State::rows_to_fit(const Dataset& data, const FitOptions& options) const {
  const DatasetInfo& given = data.contents();
  if (!given.division || sharers_of(given) != group_) return undivided(data);
  require_agreement(group_, [&] {
    Settings all = option_texts({options_, options}, Option::Scope::kResult);
    all.merge(option_texts({options_, options}, Option::Scope::kRanks));
    return all;
  });
  const Network& model = network();
  const Schema schema = model.schema();
  const bool keeps_columns =
      !feature_map(given, schema) ||
      (model.encoding.hashing == Hashing::kNone && !model.encoding.feature_ids &&
       given.columns <= model.features &&
       base_correction(given.file, given.encoding, given.columns, schema) == 0);
  const bool keeps_lengths =
      !model.normalize_rows || (model.encoding.feature_units.are_ones() && !model.log_counts);
  const bool shards =
      hardware_.placement(!engine_ || first_layer_.sharding_pays) == Placement::kSharded;
  const bool suits = keeps_columns && keeps_lengths && shards && !model.has_items_in_and_out() &&
                     options.split != Split::kHistory;
  return in_any_process(group_, !suits) ? undivided(data) : data;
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
    first_layer_ = choose_first_layer(training_, task.rows.sample, task.rows.sharers());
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

TrainConfig Trainer::State::training_to_resume(const FitRecord& record,
                                               const FitSetup& setup) const {
  TrainConfig training = training_for(setup);
  const FirstLayer asked = options_.optimizer.first_layer;
  training.optimizer.first_layer =
      asked == FirstLayer::kAuto ? record.training.optimizer.first_layer : asked;
  return training;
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
           differences(record.settings, settings(setup, training_to_resume(record, setup))).empty();
  } catch (const InputError&) {
    return false;  // Its choices do not go with these options.
  }
}

bool Trainer::State::reads_own_share(const FitSetup& setup) const {
  const FitRows& rows = setup.task().rows;
  const bool pays =
      choose_first_layer(training_for(setup), rows.sample, rows.sharers()).sharding_pays;
  return group_ != nullptr && hardware_.placement(pays) == Placement::kSharded;
}

void Trainer::State::resume(const FitSetup& setup, const std::filesystem::path& path) {
  const auto checkpoint = std::make_shared<const Checkpoint>(
      path, reads_own_share(setup) ? Ownership{group_->rank(), group_->size()} : Ownership{});
  const FitRecord& record = checkpoint->record();
  const FitTask& task = setup.task();
  const TrainConfig training = training_to_resume(record, setup);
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
  TrainConfig open = training;
  open.optimizer.first_layer = options_.optimizer.first_layer;
  first_layer_ = choose_first_layer(open, task.rows.sample, task.rows.sharers());
  if (std::exchange(first_layer_.path, training.optimizer.first_layer) !=
      training.optimizer.first_layer)
    first_layer_.reason = "as in the checkpoint";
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
