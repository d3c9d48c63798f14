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

  bool is_fresh() const { return trained_features == 0; }

  /// The network, had it been given these options. Only fresh weights suit other layers.
  Network network_for(const TrainerOptions& options) const;

  /// Under Initializer::kAuto, the others start at 0.
  void set_fresh_features(std::vector<bool> in_training) {
    fresh_->set_trained_features(std::move(in_training));
  }

  /// Sets the bias of the outputs that no `init` file has, from constant_outputs().
  void set_fresh_bias(std::vector<float> constant);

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
  Index trained_features = 0;  ///< The first so many have weights that are not fresh.
  Index added_features = 0;
  Index added_outputs = 0;
  bool may_shrink = false;  ///< The weights are still those of an `init` file.

 private:
  std::shared_ptr<InitialWeights> fresh_;
  Network unset_;  ///< for what the options leave empty: that of `init`, or the defaults
  std::vector<float> first_bias_;
  bool starts_at_prior_;  ///< Classes do so only in a fresh network, under Initializer::kAuto.
};

/// As network_options_from(), for the network that was read from `path`.
NetworkOptions options_to_continue(const Network& saved, bool is_described,
                                   const std::filesystem::path& path);

}  // namespace sparsetrain
