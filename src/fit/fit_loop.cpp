#include "fit/fit_loop.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "dataset/epoch_loader.hpp"
#include "fit/checkpoint.hpp"
#include "fit/checkpoint_timer.hpp"
#include "fit/defaults.hpp"
#include "fit/evaluation.hpp"
#include "fit/schedule.hpp"
#include "io/bytes/atomic_file.hpp"
#include "model/tensor_file.hpp"

namespace sparsetrain {
namespace {

class FitLoop {
 public:
  FitLoop(DataParallelEngine& engine, const TrainConfig& training, const FitTask& task,
          FitState& state, const Checkpointing& checkpointing)
      : engine_(engine),
        training_(training),
        task_(task),
        options_(task.options),
        position_(state.position),
        checkpointing_(checkpointing),
        timer_(options_.checkpoint_every, !checkpointing.is_automatic,
               checkpoint_bytes(engine.network(), training, task.keeps_best())),
        saved_steps_(std::exchange(state.is_on_disk, false) ? position_.steps : -1),
        is_saved_(saved_steps_ >= 0),
        loader_(task.rows.training,
                {task.rows.sample.batch_size, options_.shuffle, training.seed,
                 training.objective.sampled_softmax, position_.earlier_epochs + options_.epochs,
                 tied_draws(), task.rows.sharers() != nullptr}) {}

  FitOutcome run() {
    try {
      while (!is_over() && !engine_.in_any_process(is_interrupted())) advance();
      if (position_.finished != is_finished()) is_saved_ = false;
      position_.finished = is_finished();
      const bool needs_saving = !is_saved_ && !(checkpointing_.is_automatic && is_over());
      const std::string failure = needs_saving ? save() : "";
      return {history(), std::nullopt, saved_steps_, failure};
    } catch (const Divergence& divergence) {
      return {history_until(divergence), divergence, saved_steps_};
    }
  }

 private:
  std::optional<TiedDraws> tied_draws() const {
    const Network& network = engine_.network();
    if (!network.tied) return std::nullopt;
    return TiedDraws{training_.objective.negatives, network.input_dropout,
                     task_.rows.are_own_labels};
  }

  void advance() {
    if (position_.is_between_passes()) plan_pass();
    if (position_.steps < position_.planned_end) train();
    if (position_.steps < position_.planned_end) return save_if_due(false);
    position_.awaits_review = true;
    try {
      end_pass();
    } catch (const Interrupted&) {
      interrupted_ = true;
    }
  }

  bool is_out_of_steps() const { return position_.steps >= task_.most_steps(); }
  bool is_finished() const {
    return position_.is_between_passes() &&
           (is_out_of_steps() ||
            position_.best.has_waited(options_.patience.value_or(kLeastPatience)));
  }
  bool is_over() const { return stopped_ || is_finished(); }
  int epoch_of(Index step) const {
    return static_cast<int>(divide_up(step, task_.steps_an_epoch()));
  }

  bool is_interrupted() {
    interrupted_ = interrupted_ || (options_.should_interrupt && options_.should_interrupt());
    return interrupted_;
  }

  bool is_checkpoint_due(bool ends_epoch) const {
    return checkpointing_.write && timer_.is_due(ends_epoch);
  }

  RateSchedule schedule() const {
    return {training_.optimizer, task_.steps_an_epoch(), position_.planned_epochs,
            position_.plateaus, task_.replay ? task_.replay->rates : std::span<const double>()};
  }

  // The best weights are copied only now that they are about to change.
  void plan_pass() {
    if (position_.best.has_looked && !position_.is_past_best()) engine_.keep_weights();
    engine_.trim_history();
    const auto steps_to_next = [&](Index period) { return period - position_.steps % period; };
    Index length =
        std::min(steps_to_next(task_.steps_an_epoch()), task_.most_steps() - position_.steps);
    if (options_.validate_every > 0) {
      length = std::min(length, steps_to_next(options_.validate_every));
    }
    position_.planned_end = position_.steps + length;
    position_.planned_epochs = options_.epochs;
  }

  /// Trains up to the planned end or the end of a streamed window, or until something needs
  /// attention.
  void train() {
    // A device tells of divergence only at the end of a pass.
    constexpr double kSecondsBetweenLooks = 10;
    const Stopwatch pass;
    const int epoch = epoch_of(position_.planned_end);
    const Index steps = task_.steps_an_epoch();
    const Index first = position_.steps % steps;
    const Batches batches =
        loader_.batches(position_.earlier_epochs + epoch - 1,
                        {first, first + position_.planned_end - position_.steps});
    const auto go_on = [&](Index done) {
      if (options_.on_progress) options_.on_progress({epoch, first + done, steps});
      return !is_interrupted() && !is_checkpoint_due(false) &&
             pass.seconds() < kSecondsBetweenLooks;
    };
    const auto rates = [schedule = schedule(), earlier = position_.earlier_steps](Index done) {
      return schedule.rate(done - earlier);
    };
    is_saved_ = false;
    const LossStats stats = engine_.train(batches, go_on, rates);
    position_.steps += divide_up(stats.rows, task_.rows.sample.batch_size);
    position_.tally += stats;
    position_.seconds += pass.seconds();
    if (stats.diverged_at != LossStats::kNever) {
      const Index batches_before = engine_.counters().dropped_batches + stats.diverged_at;
      throw Divergence{"the loss", batches_before - position_.earlier_batches + 1};
    }
    if (!std::isfinite(stats.loss)) throw Divergence{"the loss with its penalty", position_.steps};
  }

  void end_pass() {
    const bool ends_epoch = position_.steps % task_.steps_an_epoch() == 0;
    const Index period = options_.validate_every;
    const bool validates =
        period > 0 ? position_.steps % period == 0 || is_out_of_steps() : ends_epoch;
    const std::optional<Scores> validation =
        validates ? run_validation([this] { return is_interrupted(); }) : std::nullopt;
    position_.awaits_review = is_saved_ = false;
    if (ends_epoch) {
      position_.epochs.push_back(epoch_so_far(validation));
      position_.tally = {};
      position_.seconds = 0;
    }
    if (task_.monitor.of_validation && validation) update_best(*validation);
    if (task_.monitor.of_training() && ends_epoch) update_best(position_.epochs.back());
    save_if_due(ends_epoch);

    if (validation) report_validation();
    if (ends_epoch && options_.on_epoch) options_.on_epoch(position_.epochs.back());
    stopped_ = engine_.in_any_process(options_.should_stop && options_.should_stop());
    if (!stopped_ || validates) return;
    const std::optional<Scores> last = run_validation(nullptr);
    if (task_.monitor.of_validation && last) update_best(*last);
    if (last) report_validation();
  }

  std::optional<Scores> run_validation(const Interrupt& interrupt) {
    if (!task_.rows.validation) return std::nullopt;
    const Stopwatch clock;
    Scores scores = evaluate_rows(evaluator_of(engine_, interrupt), *task_.rows.validation,
                                  task_.metrics, task_.excludes_seen);
    scores.loss += task_.metrics.loss_unit() * engine_.penalty();
    if (!std::isfinite(scores.loss)) throw Divergence{"the validation loss", position_.steps};
    validation_seconds_ = clock.seconds();
    if (options_.validate_every > 0) {
      position_.validations.push_back(
          {scores, epoch_of(position_.steps), position_.steps, validation_seconds_});
    }
    return scores;
  }

  void report_validation() const {
    if (options_.validate_every > 0 && options_.on_validation) {
      options_.on_validation(position_.validations.back());
    }
  }

  Epoch epoch_so_far(const std::optional<Scores>& validation) const {
    const Index steps = engine_.counters().all_steps() - position_.earlier_steps;
    return {task_.metrics.of(position_.tally),
            epoch_of(position_.steps),
            position_.seconds,
            validation,
            schedule().rate(std::max<Index>(steps - 1, 0)),
            position_.steps,
            validation ? validation_seconds_ : 0};
  }

  /// A tied model gains the most as its rate falls, and is validated on few users. So later weights
  /// are kept unless they are worse by more than the noise of a look.
  double noise_in(const Scores& scores, double badness) const {
    if (!engine_.network().tied || !task_.monitor.of_validation || std::isinf(badness)) return 0;
    return 0.5 * std::abs(badness) / std::sqrt(static_cast<double>(scores.rows));
  }

  void update_best(const Scores& scores) {
    constexpr double kPlateauMargin = 1e-4;  // Keras's min_delta
    const double badness = task_.monitor.badness(scores);
    if (std::isnan(badness)) return;
    const double margin = std::isinf(badness) ? 0 : options_.min_gain * std::abs(badness);
    const BestScore before = position_.best;
    if (position_.best.look(badness, margin - noise_in(scores, badness))) {
      position_.best_step = position_.steps;
      if (before.has_looked) position_.best.least_badness = std::min(before.least_badness, badness);
    }
    position_.plateau.look(badness, options_.min_gain > 0 ? margin : kPlateauMargin);
    if (position_.plateau.has_waited(training_.optimizer.decay_patience)) {
      ++position_.plateaus;
      position_.plateau.waited = 0;
    }
  }

  void save_if_due(bool ends_epoch) {
    if (!checkpointing_.write || !engine_.in_any_process(is_checkpoint_due(ends_epoch))) return;
    if (checkpointing_.is_automatic && is_finished()) return;
    const std::string failure = save();
    const std::string warning = "Training goes on without a new checkpoint. " + failure;
    if (failure.empty() || std::ranges::count(warnings_, warning) > 0) return;
    warnings_.push_back(warning);
    if (options_.on_warning) options_.on_warning(warning);
  }

  /// Returns why the checkpoint could not be written, or nothing.
  std::string save() {
    if (!checkpointing_.write) return "";
    position_.finished = is_finished();
    const Stopwatch writing;
    std::string failure;
    try {
      checkpointing_.write();
      saved_steps_ = position_.steps;
      is_saved_ = true;
    } catch (const NotFinite& tensor) {
      throw Divergence{tensor.what(), position_.steps};
    } catch (const WriteError& error) {
      failure = error.what();
    }
    timer_.note_write(writing.seconds());
    return failure;
  }

  History history() const {
    const Index best_step = position_.is_past_best() ? position_.best_step : position_.steps;
    History history{.epochs = position_.epochs,
                    .best_epoch = epoch_of(best_step),
                    .stopped_early = is_over() && !is_out_of_steps(),
                    .validations = position_.validations,
                    .steps = position_.steps,
                    .best_step = best_step,
                    .interrupted = !is_over(),
                    .plan = {.warnings = warnings_}};
    if (history.stopped_early && position_.tally.rows > 0) {
      // Only a validation stops a fit inside an epoch.
      history.epochs.push_back(epoch_so_far(position_.validations.back()));
      if (options_.on_epoch) options_.on_epoch(history.epochs.back());
    }
    return history;
  }

  History history_until(const Divergence& divergence) const {
    const Index best_step = position_.best.has_looked ? position_.best_step : 0;
    return {.epochs = position_.epochs,
            .best_epoch = epoch_of(best_step),
            .validations = position_.validations,
            .steps = divergence.step,
            .best_step = best_step,
            .plan = {.warnings = warnings_},
            .diverged = true};
  }

  DataParallelEngine& engine_;
  const TrainConfig& training_;
  const FitTask& task_;
  const FitOptions& options_;
  FitPosition& position_;
  const Checkpointing& checkpointing_;

  CheckpointTimer timer_;
  Index saved_steps_;  ///< of the checkpoint on disk, or -1
  bool is_saved_;      ///< That checkpoint has the present state.
  std::vector<std::string> warnings_;
  EpochLoader loader_;
  double validation_seconds_ = 0;  ///< of the latest
  bool stopped_ = false;
  bool interrupted_ = false;
};

}  // namespace

FitOutcome run_fit(DataParallelEngine& engine, const TrainConfig& training, const FitTask& task,
                   FitState& state, const Checkpointing& checkpointing) {
  return FitLoop(engine, training, task, state, checkpointing).run();
}

std::string divergence_remedy(Precision precision) {
  return precision == Precision::kFp16
             ? "Use --precision bf16, whose range is wider, or lower --lr."
             : "Lower --lr, set --clip-norm, or scale the features and labels down.";
}

}  // namespace sparsetrain
