#include "train/fit_loop.hpp"

#include <chrono>
#include <cmath>
#include <optional>

#include "base/errors.hpp"
#include "model/tensor_file.hpp"
#include "train/epoch_batches.hpp"
#include "train/schedule.hpp"

namespace sparsetrain {
namespace {

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

class FitLoop {
 public:
  FitLoop(Mirrored& engine, const Training& training, Precision precision, const FitTask& task,
          FitState& state, const std::function<void()>& write_checkpoint)
      : engine_(engine),
        training_(training),
        precision_(precision),
        task_(task),
        options_(task.options),
        position_(state.position),
        write_checkpoint_(write_checkpoint),
        saved_steps_(std::exchange(state.is_on_disk, false) ? position_.steps : -1) {}

  History run() {
    while (!is_over() && !engine_.in_any_process(is_interrupted())) {
      if (is_at_planned_end()) plan_pass();
      train();
      if (is_at_planned_end()) {
        end_pass();
      } else if (engine_.in_any_process(is_checkpoint_due())) {
        save();
      }
    }
    if (saved_steps_ != position_.steps || position_.finished != is_finished()) save();
    return history();
  }

 private:
  bool is_at_planned_end() const { return position_.steps == position_.planned_end; }
  bool is_out_of_steps() const { return position_.steps >= task_.most_steps(); }
  bool is_finished() const {
    return is_at_planned_end() &&
           (is_out_of_steps() || position_.best.has_waited(options_.patience));
  }
  bool is_over() const { return stopped_ || is_finished(); }
  int epoch_of(Index step) const {
    return static_cast<int>(divide_up(step, task_.steps_an_epoch()));
  }

  bool is_interrupted() {
    interrupted_ = interrupted_ || (options_.should_interrupt && options_.should_interrupt());
    return interrupted_;
  }

  bool is_checkpoint_due() const {
    return options_.checkpoint_every && since_checkpoint_.seconds() >= *options_.checkpoint_every;
  }

  RateSchedule schedule() const {
    return {training_.optimizer, task_.steps_an_epoch(), position_.planned_epochs,
            position_.plateaus};
  }

  // The best weights are copied only now that they are about to change.
  void plan_pass() {
    if (position_.best.has_looked && !position_.is_past_best()) engine_.keep_weights();
    const auto steps_to_next = [&](Index period) { return period - position_.steps % period; };
    Index length = steps_to_next(task_.steps_an_epoch());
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
    if (!batches_) batches_.emplace(task_, training_, position_.earlier_epochs + epoch - 1);
    const Index steps = task_.steps_an_epoch();
    const Index first = position_.steps % steps;
    const Batches batches =
        batches_->first_of({first, first + position_.planned_end - position_.steps});
    const auto go_on = [&](Index done) {
      if (options_.on_progress) options_.on_progress({epoch, first + done, steps});
      return !is_interrupted() && !is_checkpoint_due() && pass.seconds() < kSecondsBetweenLooks;
    };
    const auto rates = [schedule = schedule(), earlier = position_.earlier_steps](Index done) {
      return schedule.rate(done - earlier);
    };
    const Tally tally = engine_.train(batches, go_on, rates);
    position_.steps += divide_up(tally.rows, batches.batch_size);
    position_.tally += tally;
    position_.seconds += pass.seconds();
    if (tally.diverged_at != Tally::kNever) {
      diverge("the loss", tally.diverged_at - position_.earlier_batches + 1);
    }
    if (!std::isfinite(tally.loss)) diverge("the loss with its penalty", position_.steps);
  }

  void end_pass() {
    const bool ends_epoch = position_.steps % task_.steps_an_epoch() == 0;
    const Index period = options_.validate_every;
    const bool validates =
        period > 0 ? position_.steps % period == 0 || is_out_of_steps() : ends_epoch;
    const std::optional<Scores> validation = validates ? run_validation() : std::nullopt;
    if (ends_epoch) {
      position_.epochs.push_back(epoch_so_far(validation));
      position_.tally = {};
      position_.seconds = 0;
      batches_.reset();
    }
    if (task_.monitor.of_validation && validation) judge(*validation);
    if (task_.monitor.of_training() && ends_epoch) judge(position_.epochs.back());
    if (options_.checkpoint_every ? engine_.in_any_process(is_checkpoint_due()) : ends_epoch)
      save();

    if (validation) report_validation();
    if (ends_epoch && options_.on_epoch) options_.on_epoch(position_.epochs.back());
    stopped_ = engine_.in_any_process(options_.should_stop && options_.should_stop());
    if (!stopped_ || validates) return;
    const std::optional<Scores> last = run_validation();
    if (task_.monitor.of_validation && last) judge(*last);
    if (last) report_validation();
  }

  std::optional<Scores> run_validation() {
    const FitRows& rows = task_.rows;
    if (!rows.validates()) return std::nullopt;
    Scores scores = task_.metrics.evaluate(engine_, rows.validation, rows.excludes_seen);
    scores.loss += engine_.penalty();
    if (!std::isfinite(scores.loss)) diverge("the validation loss", position_.steps);
    if (options_.validate_every > 0) {
      position_.validations.push_back({scores, epoch_of(position_.steps), position_.steps});
    }
    return scores;
  }

  void report_validation() const {
    if (options_.validate_every > 0 && options_.on_validation) {
      options_.on_validation(position_.validations.back());
    }
  }

  Epoch epoch_so_far(const std::optional<Scores>& validation) const {
    const Index steps = engine_.counters().steps_done - position_.earlier_steps;
    return {task_.metrics.of(position_.tally),
            epoch_of(position_.steps),
            position_.seconds,
            validation,
            schedule().rate(std::max<Index>(steps - 1, 0)),
            position_.steps};
  }

  void judge(const Scores& scores) {
    constexpr double kPlateauMargin = 1e-4;  // Keras's min_delta
    const double badness = task_.monitor.badness(scores);
    if (std::isnan(badness)) return;
    if (position_.best.look(badness, 0)) position_.best_step = position_.steps;
    position_.plateau.look(badness, kPlateauMargin);
    if (position_.plateau.has_waited(training_.optimizer.decay_patience)) {
      ++position_.plateaus;
      position_.plateau.waited = 0;
    }
  }

  void save() {
    position_.finished = is_finished();
    if (options_.checkpoint.empty()) return;
    try {
      write_checkpoint_();
    } catch (const NotFinite& tensor) {
      diverge(tensor.what(), position_.steps);
    }
    saved_steps_ = position_.steps;
    since_checkpoint_ = {};
  }

  [[noreturn]] void diverge(std::string_view what, Index step) const {
    const std::string kept =
        saved_steps_ < 0
            ? ""
            : fmt::format(" The last good checkpoint, of step {}, is {}: --init starts from it.",
                          saved_steps_, options_.checkpoint.string());
    fail("{} became NaN or infinite in epoch {}, at step {}. {}{}", what, epoch_of(step), step,
         divergence_remedy(precision_), kept);
  }

  History history() const {
    const Index best_step = position_.is_past_best() ? position_.best_step : position_.steps;
    History history{.epochs = position_.epochs,
                    .best_epoch = epoch_of(best_step),
                    .stopped_early = is_over() && !is_out_of_steps(),
                    .validations = position_.validations,
                    .steps = position_.steps,
                    .best_step = best_step,
                    .interrupted = !is_over()};
    if (history.stopped_early && position_.tally.rows > 0) {
      // Only a validation stops a fit inside an epoch.
      history.epochs.push_back(epoch_so_far(position_.validations.back()));
      if (options_.on_epoch) options_.on_epoch(history.epochs.back());
    }
    return history;
  }

  Mirrored& engine_;
  const Training& training_;
  Precision precision_;
  const FitTask& task_;
  const FitOptions& options_;
  FitPosition& position_;
  const std::function<void()>& write_checkpoint_;

  Index saved_steps_;  ///< of the checkpoint on disk, or -1
  Stopwatch since_checkpoint_;
  std::optional<EpochBatches> batches_;
  bool stopped_ = false;
  bool interrupted_ = false;
};

}  // namespace

History run_fit(Mirrored& engine, const Training& training, Precision precision,
                const FitTask& task, FitState& state,
                const std::function<void()>& write_checkpoint) {
  return FitLoop(engine, training, precision, task, state, write_checkpoint).run();
}

std::string divergence_remedy(Precision precision) {
  return precision == Precision::kFp16
             ? "Use --precision bf16, whose range is wider, or lower --lr."
             : "Lower --lr, set --clip-norm, or scale the features and labels down.";
}

}  // namespace sparsetrain
