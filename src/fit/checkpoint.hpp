#pragma once

#include <filesystem>

#include "engine/data_parallel_engine.hpp"
#include "fit/checkpoint_shares.hpp"
#include "fit/fit_position.hpp"
#include "fit/fit_task.hpp"
#include "model/tensor_file.hpp"

// A checkpoint is a safetensors file, with weights in the units of training. NAME is a tensor's
// name in the model file.
//
//   history.epochs, history.validations  float64: a row of scores each, named by metric_names
//   optimizer.history   uint8 [steps + 1, 24]: the StepRecords since the history last restarted
//   NAME.raw            the numbers as they lie in memory, with idle rows not caught up
//   NAME.first_moment, NAME.second_moment, NAME.row_moment  those that the optimizer has
//   NAME.last_steps     int32: the step that last wrote each row, negated if it is settled
//   feature_ids, output_ids  as in a model
//   best.NAME           the best weights, if they are not the latest
//   tensors_checksum    uint8, the last: the XXH3 of the others' bytes, as text
//   shares.R.*          then, where ranks write their own shares: rank R's rows of the table's
//                       tensors, in place of the whole ones, and its own tensors_checksum
//
// The metadata has the FitRecord as JSON in sparsetrain_checkpoint, and the XXH3 of that text in
// description_checksum. This is version 2. Version 1 has the scores in `position`,
// tensors_checksum among the metadata, and no `choices`: it resumes with release 0.1's defaults.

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

/// The bytes of a checkpoint: all of them or, where the table is in several `shares`, first those
/// that are common and then each share's.
class CheckpointWriter {
 public:
  /// `best` is read where the position is past it. All outlive the writer.
  CheckpointWriter(const FitRecord& record, const OptimizerState& optimizer,
                   const WeightSource& state, const WeightSource* best, int shares = 1);

  /// Where a share lies in the file. Only the first rank's header counts.
  Range place_of_share(int rank) const;

  // These throw NotFinite.
  void write_common(const ByteWriter& write) const;
  std::string write_share(int rank, const ByteWriter& write) const;  ///< Returns its last bytes.

 private:
  std::vector<TensorGroup> common_tensors() const;
  void write_groups(const std::vector<TensorGroup>& groups, Ownership share,
                    const ByteWriter& write) const;

  const FitRecord& record_;
  const OptimizerState& optimizer_;
  const WeightSource& state_;
  const WeightSource* best_;
  int shares_;
  std::string header_;
  std::vector<Index> share_starts_;  ///< [shares + 1]
};

/// The size of its largest tensors: the weights, their moments and any best weights.
double checkpoint_bytes(const Network& network, const TrainConfig& training, bool with_best);

/// Checks and reads all but the network's tensors. Throws an InputError.
FitRecord read_fit_record(const TensorFile& file);

/// Replicas that start from it go on bit for bit. The constructor checks the file, and
/// throws an InputError.
class Checkpoint final : public WeightSource {
 public:
  /// Of a file that has it as a share, only the `wanted` rows of the table are checked.
  explicit Checkpoint(const std::filesystem::path& path, Ownership wanted = {});

  const std::string& name() const { return file_.name(); }
  const FitRecord& record() const { return record_; }

  /// Throws an InputError if, though its settings are those of a fit, its contents are not.
  void require_part_of(const Network& network, const TrainConfig& training,
                       const FitTask& task) const;

  /// Only where the position is past them.
  CheckpointTensors best_weights() const;

  /// Reads the slots of TrainConfig::state_tensors().
  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override {
    state_.read(tensor, first_row, values);
  }
  void read_share(const Tensor& tensor, Ownership ownership, Index first_slot,
                  std::span<float> values) const override {
    state_.read_share(tensor, ownership, first_slot, values);
  }
  const OptimizerState* optimizer_state() const override { return &optimizer_; }

 private:
  void read_history();
  void check_share(Ownership ownership) const;
  void check_last_steps(Ownership share) const;
  void require_checksum(const std::string& stored, const Checksum& found) const;

  TensorFile file_;
  CheckpointTensors state_{file_, ""};
  FitRecord record_;
  OptimizerState optimizer_;
};

}  // namespace sparsetrain
