#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/console.hpp"
#include "tools/flags.hpp"
#include "tools/output_path.hpp"

namespace sparsetrain::command {

inline constexpr const char* kUnnamedModel = "model.safetensors";

/// The files that a training run leaves. One that cannot be saved goes elsewhere, and keeps none of
/// the others from being saved. All ranks make the same calls.
class RunOutputs {
 public:
  /// Throws an InputError for a path that would fail or destroy something. It keeps other runs from
  /// a named model.
  explicit RunOutputs(const TrainFlags& flags);

  void require_room(const Trainer& trainer) const;

  // These return where the file is, or nothing if it is nowhere.

  /// The weights of a run that diverged never replace a model.
  std::string save_model(const Trainer& trainer, bool diverged);

  /// For an interrupted run whose own checkpoint could not be written.
  std::string rescue_checkpoint(const Trainer& trainer);

  std::string save_report(const History& history, const Dataset& data, const std::string& model);

  void save_history(const History& history, const std::string& model);

  /// Sentences on the saves that failed.
  const std::vector<std::string>& failures() const { return failures_; }

 private:
  std::string model_name() const { return flags_.model.empty() ? kUnnamedModel : flags_.model; }
  void check_paths() const;
  std::string save_somewhere(const std::string& path, const Save& save);

  const TrainFlags& flags_;
  std::optional<FileLock> model_lock_;
  std::vector<std::string> failures_;
};

}  // namespace sparsetrain::command
