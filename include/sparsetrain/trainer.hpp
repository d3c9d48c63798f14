#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

#include "sparsetrain/dataset.hpp"
#include "sparsetrain/fit.hpp"
#include "sparsetrain/model.hpp"
#include "sparsetrain/options.hpp"
#include "sparsetrain/predictor.hpp"
#include "sparsetrain/saving.hpp"

namespace sparsetrain {

struct TrainerOptions {
  NetworkOptions network{};
  OptimizerOptions optimizer{};
  HardwareOptions hardware{};
  std::uint64_t seed = 0;
  bool profile = false;  ///< Times the parts of each step. That slows a GPU, and changes no result.
  ObjectiveOptions objective{};
};

/// Trains one model. Bad options and files are InputErrors; other failures are Errors.
class Trainer {
 public:
  explicit Trainer(const Schema& schema, const TrainerOptions& options = {});
  ~Trainer();
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;

  /// That of the constructor, but with the task and classes of the `init` model if there is one.
  Schema schema() const;

  /// Why a fit or an update has given up the GPU for the CPU, if one has. FitPlan has them too.
  const std::vector<std::string>& warnings() const;

  /// Throws an InputError unless the model, whose size is known by now, can be saved at `path`.
  void require_room_at(const std::filesystem::path& path) const;

  /// Trains, and keeps the weights that the monitor found best. Another call goes on from them,
  /// with a fresh optimizer unless they were the last. After an interruption it finishes that fit,
  /// and takes the same data and options. It throws a FitError if it diverges, or cannot write its
  /// last checkpoint. An exception from on_epoch or on_validation leaves the latest weights in
  /// place; after a failure inside a step, later calls throw.
  History fit(const Dataset& data, const FitOptions& options = {});

  /// Gives up a fit that stands interrupted, and keeps its best weights or else its latest.
  void end_fit();

  /// Online learning: steps through the rows once, in order, with the optimizer's state kept from
  /// call to call. A `batch_size` of 0 takes them all in one step. The schema fixes the classes, so
  /// a batch may lack any. The learning rate must be constant after its warm-up. If a number
  /// overflows or `should_interrupt` returns true, it throws an Error and has changed nothing.
  Scores update(const Dataset& data, Index batch_size = 0,
                const std::function<bool()>& should_interrupt = nullptr);

  /// Scores with the present weights where they lie, so between updates it costs what its rows
  /// cost.
  Predictions predict(const Dataset& data, const PredictOptions& options = {});

  // Copies of the present weights, as if they had been saved and opened. Neither is for several
  // ranks.
  Model model(const HardwareOptions& hardware = {}) const;
  Predictor predictor() const;

  /// Writes a safetensors file, atomically, and removes the fit's automatic checkpoint. Throws
  /// while a fit stands interrupted.
  void save(const std::filesystem::path& path) const;

  /// Writes the checkpoint of a fit that stands interrupted, for FitOptions::resume. After update()
  /// it writes one for NetworkOptions::init, from which updates go on.
  void save_checkpoint(const std::filesystem::path& path) const;

  // The same files' bytes. Of several ranks, the first alone is given them.
  void write(const ByteWriter& to) const;
  void write_checkpoint(const ByteWriter& to) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Options that continue the model or checkpoint in `path`. Bare weights tell only their widths
/// and norm.
NetworkOptions network_options_from(const std::filesystem::path& path);

/// That of a model or checkpoint, for DataOptions::model. Empty for bare weights.
std::optional<Schema> schema_from(const std::filesystem::path& path);

}  // namespace sparsetrain
