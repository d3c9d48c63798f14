#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sparsetrain/dataset.hpp"
#include "sparsetrain/errors.hpp"
#include "sparsetrain/explanation.hpp"
#include "sparsetrain/options.hpp"
#include "sparsetrain/saving.hpp"
#include "sparsetrain/scores.hpp"

// A fit's steps are its batches, and count on from one epoch to the next.

namespace sparsetrain {

/// What one rank has of the training data's features.
struct RankShare {
  Index bytes_parsed = 0;
  Index nonzeros = 0;  ///< that it holds
};

/// What a fit is about to do.
struct FitPlan {
  Index training_rows = 0;
  Index validation_rows = 0;
  Index parameters = 0;
  FirstLayer first_layer = FirstLayer::kDense;
  std::string first_layer_reason{};
  std::string hardware{};
  bool first_layer_sharded = false;
  Task task = Task::kMulticlass;
  Loss loss = Loss::kSoftmax;
  bool holds_out_history = false;  ///< part of each validation row's items, in place of the row
  std::string monitor{};           ///< Empty where there is nothing to stop early on.
  Index resumed_steps = 0;         ///< those that were done before this call

  // Beyond those of the `init` file.
  Index added_features = 0;
  Index added_outputs = 0;
  std::string optimizer_start{};  ///< in words, if that file is a checkpoint

  Ignored ignored{};
  Ignored validation_ignored{};  ///< of FitOptions::validation_data

  /// On the data, the hardware, or a split that will mislead. A History has later ones too.
  std::vector<std::string> warnings{};
  std::vector<std::string> notes{};  ///< those of its data sets

  /// The file that it resumes, or was asked to write.
  std::filesystem::path checkpoint{};
  double shrink = 0;  ///< see NetworkOptions::shrink

  /// The flags that stand for what it chose from the data. Empty if it chose nothing.
  std::string chosen{};
  // With those choices.
  NetworkOptions network{};
  OptimizerOptions optimizer{};
  int epochs = 0;
  Index validate_every = 0;

  Split split = Split::kRandom;  ///< of the rows that it holds out, if it does

  /// The scores of a model that ignores the features: on the validation rows or, with none, on the
  /// training rows. It predicts each class's or label's frequency, or a regression's mean.
  Scores baseline{};

  /// Sentences on how the rows were scaled and split, where that is more than usual. `notes` has
  /// them too.
  std::vector<std::string> treatment{};

  std::vector<RankShare> ranks{};  ///< Empty in one process.
};

/// The epoch's training scores, which are taken with dropout on, and what goes with them.
struct Epoch : Scores {
  int number = 0;                      ///< from 1
  double seconds = 0;                  ///< with batch preparation, without validation
  std::optional<Scores> validation{};  ///< if there was one at its end
  double lr = 0;                       ///< of its last step
  Index step = 0;                      ///< its last
  double validation_seconds = 0;
};

/// One of those that FitOptions::validate_every asks for.
struct Validation : Scores {
  int epoch = 0;
  Index step = 0;
  double seconds = 0;
};

struct Progress {
  int epoch = 0;
  Index batches_done = 0;
  Index batches = 0;
};

/// One of the fits that FitOptions::tune makes.
struct Trial {
  std::string flags{};    ///< what it adds to the given options
  std::string monitor{};  ///< by which all trials are compared
  double score = 0;       ///< NaN if it diverged, or did not fit memory
  double seconds = 0;
  bool is_best = false;  ///< so far
};

struct FitOptions {
  int epochs = 100;        ///< at most
  Index batch_size = 128;  ///< over all replicas
  bool shuffle = true;

  /// The fraction of the rows to hold out. If empty: a tenth, given ten rows or more.
  std::optional<double> validation_split{};
  Split split = Split::kAuto;
  std::optional<Dataset> validation_data{};  ///< in place of a split
  /// Stop after this many looks in a row at `monitor` with no improvement. If empty: 3, or more
  /// where they are few steps apart or the learning rate is to fall first.
  std::optional<int> patience{};

  /// "loss" or a metric: with "val_" before it at each validation, and without at each epoch's end.
  /// If empty: val_loss or, under a history split, the validation's NDCG or first ranking metric.
  std::string monitor{};

  // Callbacks run on the thread that called fit(). An exception from one ends the fit.
  std::function<void(const FitPlan&)> on_start{};
  std::function<void(const Progress&)>
      on_progress{};  ///< after every batch; must not use the Trainer
  std::function<void(const Epoch&)> on_epoch{};

  std::vector<std::string> metrics{};             ///< If empty: the task's defaults.
  std::map<std::string, double> class_weights{};  ///< 1 for a class that is not listed
  bool balance_classes = false;  ///< Gives each class the same weight in all, in place of those.
  Index validate_every = 0;      ///< steps, and at the very end; 0 for each epoch's end
  bool exclude_seen = false;     ///< Validation does not rank a row's own features.

  /// Written at the end, and before that every `checkpoint_every` seconds. Without that period it
  /// is written after each epoch and every two minutes, as far as 5% of the fit's time allows.
  std::filesystem::path checkpoint{};
  std::optional<double> checkpoint_every{};  ///< seconds
  bool resume = false;                       ///< Goes on from `checkpoint`, if it exists yet.

  std::function<void(const Validation&)> on_validation{};

  /// Asked after each epoch and validation. True ends the fit as early stopping does.
  std::function<bool()> should_stop{};

  /// Asked after every batch, in validation too, so it must not use the Trainer. True writes any
  /// checkpoint, and leaves the fit unfinished.
  std::function<bool()> should_interrupt{};

  /// Where the model will be saved. With no `checkpoint`, a long or interrupted fit keeps an
  /// automatic one beside it, which `resume` finds and Trainer::save() removes.
  std::filesystem::path checkpoint_beside{};

  /// For a checkpoint that could not be written, after which the fit goes on.
  std::function<void(const std::string&)> on_warning{};

  /// If not 0, the share of itself by which `monitor` must improve, for `patience` and for the
  /// plateau schedule. That otherwise asks for 0.0001, as in Keras.
  double min_gain = 0;

  bool weigh_validation = true;  ///< Class weights count in the validation loss too.

  /// If not 0, the seconds in which to search for better options, on the validation rows. Each
  /// trial starts as a new Trainer would, and the Trainer ends with the best one's weights.
  double tune = 0;
  std::vector<std::string>
      untuned{};  ///< flags that no search or choice may change, though default
  std::function<void(const Trial&)> on_trial{};  ///< in place of on_epoch and on_validation

  /// Ends by starting afresh on all rows, for as long and at the rates that validation found best.
  bool refit = false;

  bool review = false;  ///< Fills History::review.

  bool include_seen = false;  ///< A recommender's validation ranks a user's own items too.

  /// About how many users a split of histories validates on, or 0 for all. If empty: a twentieth of
  /// them, from 200 to 2,000.
  std::optional<int> validation_users{};
};

/// Where the training steps' time went on the first replica.
struct Profile {
  struct Part {
    std::string name{};  ///< in words, which may change between releases
    double seconds = 0;  ///< over all steps
  };

  Index steps = 0;
  std::vector<Part> parts{};
};

/// That of a resumed fit reaches back to its first epoch.
struct History {
  std::vector<Epoch> epochs{};  ///< Stopping early may cut the last one short.
  int best_epoch = 0;           ///< The one whose weights were kept: with no monitor, the last.
  bool stopped_early = false;
  std::optional<Profile> profile{};  ///< if TrainerOptions::profile is set
  std::vector<Validation> validations{};
  Index steps = 0;
  Index best_step = 0;
  bool interrupted = false;
  FitPlan plan{};
  bool diverged = false;  ///< The Trainer then has the best weights, unless `best_epoch` is 0.
  std::filesystem::path checkpoint{};  ///< the file that holds some state of this fit, if any does

  std::vector<Trial> trials{};  ///< The rest of this History is the best one's.
  int refit_epochs = 0;         ///< on all rows, after this fit; 0 for no refit
  std::optional<Review> review{};

  /// The validation scores of the weights that were kept or, with none, their epoch's own.
  std::optional<Scores> best_scores() const;
};

/// A fit diverged, or could not write its last checkpoint. What it had reached can still be saved.
class FitError : public Error {
 public:
  FitError(const std::string& message, History history)
      : Error(message), history_(std::make_shared<History>(std::move(history))) {}

  const History& history() const { return *history_; }

 private:
  std::shared_ptr<const History> history_;
};

/// One object on one line. `model` is the name under which the model was saved, if it was.
void write_json(std::ostream& out, const History& history, const std::string& model = {});

/// Writes atomically: CSV if the name ends in .csv, and otherwise JSON.
void save_history(const std::filesystem::path& path, const History& history,
                  const std::string& model = {});

/// One HTML page that needs no other file. It has the most where FitOptions::review was set.
void write_report(const ByteWriter& to, const History& history, const Dataset& data,
                  const std::string& model = {});

}  // namespace sparsetrain
