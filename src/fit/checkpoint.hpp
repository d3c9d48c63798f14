#pragma once

#include <filesystem>

#include "engine/data_parallel_engine.hpp"
#include "fit/fit_position.hpp"
#include "fit/fit_task.hpp"
#include "model/tensor_file.hpp"

// docs/checkpoints.md describes the format.

namespace sparsetrain {

/// The choice, which is no flag, that a checkpoint of version 1 is given for its split of
/// histories.
inline constexpr const char* kDrawnHistories = "drawn histories";

/// What a checkpoint says of its fit.
struct FitRecord {
  Network network;
  TrainConfig training;  ///< A file keeps only what its tensors' layout and meaning depend on.
  Settings settings;
  FitPosition position;
  bool is_automatic = false;  ///< Nobody asked for the file, so it goes once the model is saved.
  Settings choices{};         ///< see FitSetup::choices()
};

/// `best` is read where the position is past it. Throws NotFinite.
void write_checkpoint(const ByteWriter& write, const FitRecord& record,
                      const OptimizerState& optimizer, const WeightSource& state,
                      const WeightSource* best);

/// The size of its largest tensors: the weights, their moments and any best weights.
double checkpoint_bytes(const Network& network, const TrainConfig& training, bool with_best);

/// Checks and reads all but the network's tensors. Throws an InputError.
FitRecord read_fit_record(const TensorFile& file);

/// Replicas that start from it go on bit for bit. The constructor checks all of the file, and
/// throws an InputError.
class Checkpoint final : public WeightSource {
 public:
  explicit Checkpoint(const std::filesystem::path& path);

  const std::string& name() const { return file_.name(); }
  const FitRecord& record() const { return record_; }

  /// Throws an InputError if, though its settings are those of a fit, its contents are not.
  void require_part_of(const Network& network, const TrainConfig& training,
                       const FitTask& task) const;

  /// Only where the position is past them.
  StoredTensors best_weights() const;

  /// Reads the slots of TrainConfig::state_tensors().
  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override {
    StoredTensors(file_).read(tensor, first_row, values);
  }
  const OptimizerState* optimizer_state() const override { return &optimizer_; }

 private:
  void read_history();
  void check_last_steps() const;

  TensorFile file_;
  FitRecord record_;
  OptimizerState optimizer_;
};

}  // namespace sparsetrain
