#pragma once

#include "dataset/replay.hpp"
#include "engine/first_layer.hpp"
#include "fit/checkpoint_file.hpp"
#include "fit/fit_loop.hpp"
#include "fit/fit_setup.hpp"
#include "fit/gathering.hpp"
#include "hardware/hardware.hpp"
#include "sparsetrain/trainer.hpp"

namespace sparsetrain {

/// The network, and its weights wherever they lie: in a starting point or in an engine.
class Trainer::State {
 public:
  using Contents = std::function<void(const ByteWriter&)>;
  using Saver = std::function<void(const Contents&)>;

  State(const Schema& schema, const TrainerOptions& options);
  const Network& network() const { return start_.network; }
  ProcessGroup* group() const { return group_; }
  const Hardware& hardware() const { return hardware_; }

  void require_room_at(const std::filesystem::path& path) const;
  History fit(const Dataset& data, const FitOptions& options, std::optional<Replay> replay);
  void end_fit();
  Scores update(const Dataset& data, Index batch_size, const Interrupt& should_interrupt);
  Predictions predict(const Dataset& data, const PredictOptions& options);
  const WeightSource& whole_weights() const;
  void save_model(const Saver& save) const;
  void save_checkpoint(const Saver& save) const;
  void remove_automatic_checkpoint();

  /// All that Trainer::fit() does. It leaves `state` with the fit whose weights are kept.
  static History fit_in_stages(std::unique_ptr<State>& state, const Dataset& data,
                               const FitOptions& options);

 private:
  // Around a fit: trainer_stages.cpp
  static History tune(std::unique_ptr<State>& best, const Dataset& data, const FitOptions& options);
  static void refit(std::unique_ptr<State>& state, const Dataset& data, const FitOptions& options,
                    History& history);
  /// Empty on all ranks but the first.
  std::optional<Review> review(const Dataset& data, const FitOptions& options) const;

  // Starting the engine: trainer_start.cpp
  /// An engine that is running keeps its learning rate and its penalty.
  FitSetup::Inherited inheritance(bool chooses_more) const;
  TrainConfig training_for(const FitSetup& setup) const;
  /// Divided data, unless this fit needs its whole rows.
  Dataset rows_to_fit(const Dataset& data, const FitOptions& options) const;
  void adopt(const FitSetup& setup);
  double shrink_once(const Sketch& today);  ///< Returns the share.
  void start(FitSetup& setup, const CheckpointFile& file);
  void begin(const FitSetup& setup);
  void start_from_init(const FitTask& task);
  /// The saved state is laid out for its first layer's path, whichever this release would choose.
  TrainConfig training_to_resume(const FitRecord& record, const FitSetup& setup) const;
  /// Null if `usual` serves.
  std::unique_ptr<FitSetup> setup_to_resume(const FitRecord& record, const Dataset& data,
                                            const AllOptions& given, const FitSetup& usual) const;
  /// The first rank calls it alone.
  bool can_resume(const FitRecord& record, const Dataset& data, const AllOptions& given,
                  const FitSetup& usual) const;
  bool reads_own_share(const FitSetup& setup) const;
  void resume(const FitSetup& setup, const std::filesystem::path& path);
  EnginePlan engine_plan(const FitTask& task) const;
  void start_engine(const FitTask& task, const WeightSource& source);

  // Running and ending: trainer_fit.cpp
  FitPlan make_plan(const FitSetup& setup, const CheckpointFile& file);
  std::vector<std::string> hardware_warnings(const FitTask& task) const;
  Settings settings(const FitSetup& setup, const TrainConfig& training) const;
  Settings settings(const FitSetup& setup) const { return settings(setup, training_); }
  FitOutcome run(const FitSetup& setup, const Checkpointing& checkpointing);
  Scores run_update(const FitTask& task);
  void keep_best_weights();
  void release_engine();  ///< Keeps the weights alone, on the host.
  void stop_with_kept_weights();
  [[noreturn]] void fail_after(const Divergence& divergence, const FitOutcome& outcome,
                               const FitTask& task);

  // The weights and their files: trainer.cpp
  Placement placement() const { return hardware_.placement(first_layer_.sharding_pays); }
  void require_finished() const;
  const WeightSource& weights() const;
  Sources engine_state() const { return {engine_.get(), engine_->kept_weights()}; }
  void gather(const Sources& own, const std::function<void(const Sources&)>& use) const;
  void gather_finite(const Sources& own, const std::function<void(const Sources&)>& use) const;
  FitRecord fit_record(bool is_automatic) const;
  /// `whole` is the gathered engine_state(), and outlives the result.
  Contents checkpoint_of(const Sources& whole, bool is_automatic) const;
  void write_checkpoint(const FitSetup& setup, CheckpointFile& file);

  Schema schema_;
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
  Settings choices_;
  Settings settings_;  ///< Empty until they are needed.
  std::string optimizer_start_;
  std::filesystem::path automatic_checkpoint_;  ///< Empty if it has none.
  bool interrupted_ = false;
  bool updated_ = false;  ///< It was an update().
};

}  // namespace sparsetrain
