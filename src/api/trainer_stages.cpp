// The stages of Trainer::fit() around a single fit: the search, the review and the refit.

#include <fmt/format.h>
#include <cmath>

#include "api/trainer_state.hpp"
#include "base/errors.hpp"
#include "base/stopwatch.hpp"
#include "explain/excerpt.hpp"
#include "explain/review.hpp"
#include "fit/search.hpp"
#include "sparsetrain/text.hpp"

namespace sparsetrain {

History Trainer::State::fit_in_stages(std::unique_ptr<State>& state, const Dataset& data,
                                      const FitOptions& options) {
  if ((options.tune > 0 || options.refit) &&
      (!validates(options, data.rows()) ||
       !(options.monitor.empty() || options.monitor.starts_with("val_")))) {
    refuse(
        "{} goes by the scores of validation. Give a --validation-split above 0, and no "
        "--monitor of the training rows.",
        options.refit ? "--refit" : "--tune");
  }
  History history =
      options.tune > 0 ? tune(state, data, options) : state->fit(data, options, std::nullopt);
  if (history.interrupted) return history;
  // There is a model by now, which no later failure may cost.
  const auto attempt = [&, group = state->group_](std::string_view consequence,
                                                  const std::function<void()>& stage) {
    try {
      run_collectively(group, stage);
    } catch (const Error& error) {
      history.plan.warnings.push_back(fmt::format("{}: {}", consequence, error.what()));
    }
  };
  if (options.review)
    attempt("The report lacks importance and calibration",
            [&] { history.review = state->review(data, options); });
  const bool is_out_of_time = options.tune > 0 && history.trials.empty();
  if (options.refit && history.best_step > 0 && !is_out_of_time) {
    attempt("The model is the one from before --refit, which failed",
            [&] { refit(state, data, options, history); });
  }
  return history;
}

History Trainer::State::tune(std::unique_ptr<State>& best, const Dataset& data,
                             const FitOptions& options) {
  const Stopwatch clock;
  double limit = options.tune;
  bool was_stopped = false;
  AllOptions given{best->options_, options};
  given.fit.checkpoint_beside.clear();
  given.fit.on_epoch = nullptr;
  given.fit.on_validation = nullptr;
  given.fit.should_interrupt = [&] {
    was_stopped = was_stopped || (options.should_interrupt && options.should_interrupt());
    return was_stopped || clock.seconds() > limit;
  };
  ProcessGroup* const group = best->group_;

  History history = best->fit(data, given.fit, std::nullopt);
  std::vector<Trial> trials;
  const auto note = [&](Trial trial) {
    // A refit takes about as long as its trial.
    if (trial.is_best && options.refit) limit = options.tune - trial.seconds;
    if (options.on_trial) options.on_trial(trial);
    trials.push_back(std::move(trial));
  };
  if (history.interrupted) {
    if (in_any_process(group, was_stopped))
      fail("--tune was stopped before its first trial ended, so there is no model.");
    best->end_fit();
    history.interrupted = false;
    history.plan.warnings.push_back(
        fmt::format("--tune {} ran out before the first fit had ended, so the model is less good "
                    "than one without it. Give more seconds.",
                    options.tune));
    return history;
  }
  Search search(given, best->choices_, history);
  const std::string monitor = search.monitor().name();
  note({history.plan.chosen, monitor, search.score_of(history), clock.seconds(), true});
  given.fit.tune = 0;
  given.fit.on_start = nullptr;
  while (const std::optional<Settings> flags = search.propose()) {
    // A trial that has no time to end would only pass the limit while it starts.
    if (in_any_process(group, was_stopped || clock.seconds() + trials.front().seconds / 2 > limit))
      break;
    best->release_engine();
    const Stopwatch trial_clock;
    AllOptions tried = given;
    set_open_options(tried, *flags);
    std::unique_ptr<State> state;
    History outcome{.interrupted = true};
    try {
      run_collectively(group, [&] {
        state = std::make_unique<State>(best->schema_, tried.trainer);
        outcome = state->fit(data, tried.fit, std::nullopt);
      });
      if (outcome.interrupted) break;
    } catch (const FitError&) {    // NOLINT(bugprone-empty-catch): it diverged, and scores NaN.
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): so does a network too large.
    }
    const double score = search.score_of(outcome);
    const bool is_best = search.report(score);
    note({as_flags(*flags), monitor, score, trial_clock.seconds(), is_best});
    if (!is_best) continue;
    best = std::move(state);
    history = std::move(outcome);
    history.plan.chosen = trials.back().flags;
  }
  if (in_any_process(group, was_stopped))
    history.plan.warnings.emplace_back(
        "--tune was stopped early, and keeps its best trial so far.");
  history.trials = std::move(trials);
  return history;
}

std::optional<Review> Trainer::State::review(const Dataset& data, const FitOptions& options) const {
  const FitSetup setup(rows_to_fit(data, options), {options_, options}, start_, {choices_, false});
  const FitRows& rows = setup.task().rows;
  const Source sample = whole_sample(rows.validation ? *rows.validation : *rows.training,
                                     options.validation_data ? nullptr : rows.sharers());
  std::optional<Review> found;
  gather({&weights()},
         [&](const Sources& whole) { found = review_rows(network(), *whole[0], *sample); });
  return found;
}

void Trainer::State::refit(std::unique_ptr<State>& state, const Dataset& data,
                           const FitOptions& options, History& history) {
  AllOptions all{state->options_,
                 {.epochs = options.epochs,
                  .batch_size = options.batch_size,
                  .shuffle = options.shuffle,
                  .validation_split = 0,
                  .on_progress = options.on_progress,
                  .class_weights = options.class_weights,
                  .balance_classes = options.balance_classes,
                  .should_interrupt = options.should_interrupt,
                  .untuned = options.untuned}};
  Settings choices = state->choices_;
  for (const char* flag : {"--split", "--validate-every", "--exclude-seen"}) choices.erase(flag);
  set_open_options(all, choices);
  all.fit.untuned.insert(all.fit.untuned.end(), {"--epochs", "--batch-size"});
  const auto batches_of = [&](Index rows) {
    return static_cast<double>(divide_up(rows, all.fit.batch_size));
  };
  Replay replay{std::llround(static_cast<double>(history.best_step) * batches_of(data.rows()) /
                             batches_of(history.plan.training_rows))};
  if (all.trainer.optimizer.schedule == Schedule::kPlateau) {
    all.trainer.optimizer.schedule = Schedule::kConstant;
    for (const Epoch& epoch : history.epochs) replay.rates.push_back(epoch.lr);
  }
  state->release_engine();
  auto second = std::make_unique<State>(state->schema_, all.trainer);
  const History done = second->fit(data, all.fit, std::move(replay));
  if (done.interrupted) fail("it was stopped.");
  // Nothing validates these weights, so only their training loss can show that they went astray.
  if (!done.epochs.empty() && done.epochs.back().loss > 2 * history.epochs.front().loss) {
    fail("its training loss rose to {}. Check the held-out rows for outliers.",
         significant(done.epochs.back().loss));
  }
  second->automatic_checkpoint_ = state->automatic_checkpoint_;
  second->start_.network.encoding.sketch = state->network().encoding.sketch;
  state = std::move(second);
  history.refit_epochs = history.best_epoch;
}

}  // namespace sparsetrain
