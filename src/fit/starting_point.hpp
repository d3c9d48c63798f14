#pragma once

#include <memory>
#include <vector>

#include "model/weights.hpp"
#include "sparsetrain/trainer.hpp"

namespace sparsetrain {

class Checkpoint;

inline constexpr const char* kInitSetting = "file for --init";

/// The network that the options describe, and the weights that it starts from.
struct StartingPoint {
  /// Throws an InputError where the options, the schema and the `init` file disagree.
  StartingPoint(const Schema& schema, const TrainerOptions& options);

  /// For a regression on a table, while the weights are still fresh: brings the targets' spread
  /// near 1.
  void choose_target_unit(const Dataset& data);

  /// Sets the bias of the outputs that no `init` file has, unless `bias` is empty.
  void set_fresh_bias(std::vector<float> bias);

  /// Takes that back.
  void reset_fresh_bias();

  /// Moves the weights this share of the way to fresh ones, and drops any optimizer's state.
  void shrink(float share);

  /// Whether these weights are, up to rounding, those that a checkpoint's fit would save.
  bool has_result_of(const std::shared_ptr<const Checkpoint>& finished) const;

  Network network;
  std::string init_fingerprint;  ///< or "none"
  std::shared_ptr<const WeightSource> weights;

  /// The `init` file, if it is a checkpoint. The weights then have its moments too.
  std::shared_ptr<const Checkpoint> checkpoint;
  Index added_features = 0;
  Index added_outputs = 0;
  bool may_shrink = false;  ///< The weights are still those of an `init` file.

 private:
  std::shared_ptr<InitialWeights> fresh_;
  std::vector<float> first_bias_;
};

/// As network_options_from(), for the network that was read from `path`.
NetworkOptions options_to_continue(const Network& saved, bool is_described,
                                   const std::filesystem::path& path);

}  // namespace sparsetrain
