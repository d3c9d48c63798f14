#include "distributed/agreement.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <sstream>

#include "base/errors.hpp"
#include "model/tensor_file.hpp"
#include "sparsetrain/names.hpp"

namespace sparsetrain {
namespace {

FitSettings settings_of_first(ProcessGroup& group, const FitSettings& own) {
  std::string text;
  for (const auto& [name, value] : own) text += fmt::format("{}{}{}{}", name, '\0', value, '\0');
  std::istringstream fields(group.all_gather_texts(group.rank() == 0 ? text : "").front());
  FitSettings first;
  for (std::string name; std::getline(fields, name, '\0');) std::getline(fields, first[name], '\0');
  return first;
}

FitSettings settings_of_hardware(const HardwareOptions& hardware, bool on_gpus) {
  const std::optional<bool> sharded = hardware.shard_first_layer;
  return {{"--device", on_gpus ? "cuda" : "cpu"},
          {"--shard-first-layer", sharded ? fmt::to_string(*sharded) : "auto"},
          {"--no-cuda-graph", fmt::to_string(!hardware.cuda.graphs)},
          {"--precision", std::string(name_of(hardware.precision, kPrecisionNames))}};
}

}  // namespace

void require_agreement(ProcessGroup* group, const std::function<FitSettings()>& settings) {
  if (group == nullptr) return;
  group->run_collectively([&] {
    const FitSettings own = settings();
    FitSettings first = settings_of_first(*group, own);
    for (const auto& [name, value] : own) first.try_emplace(name, "none");
    std::vector<std::string> found;
    for (const auto& [name, expected] : first) {
      const std::string value = own.contains(name) ? own.at(name) : "none";
      if (value == expected) continue;
      found.push_back(name.starts_with("--") ? fmt::format("{} ({}, not {})", name, value, expected)
                                             : "the " + name);
    }
    if (found.empty()) return;
    refuse("it differs from {} in {}. Give all ranks the same program, flags and files.",
           group->transport().name(0), fmt::join(found, ", "));
  });
}

FitSettings settings_of_start(const TrainerOptions& options, const StartingPoint& start,
                              bool on_gpus) {
  constexpr std::array kPaths{"auto", "dense", "touched"};
  FitSettings all = settings_of_hardware(options.hardware, on_gpus);
  all.insert(
      {{"--profile", fmt::to_string(options.profile)},
       {"--first-layer", kPaths.at(static_cast<std::size_t>(options.optimizer.first_layer))}});
  all.insert(start.settings.begin(), start.settings.end());
  return all;
}

FitSettings settings_of_fit(FitSettings of_task, const FitOptions& options,
                            const CheckpointFile& checkpoint) {
  of_task.insert({{"--epochs", fmt::to_string(options.epochs)},
                  {"--patience", fmt::to_string(options.patience)},
                  {"--metrics", fmt::format("{}", fmt::join(options.metrics, ","))},
                  {"--checkpoint", options.checkpoint.empty() ? "none" : "given"},
                  {"--no-checkpoint", fmt::to_string(options.checkpoint_beside.empty())},
                  {"--checkpoint-every", options.checkpoint_every ? "given" : "none"},
                  {"checkpoint to resume",
                   checkpoint.resumes() ? fingerprint_of(TensorFile(checkpoint.path())) : ""}});
  return of_task;
}

FitSettings settings_of_model(const std::filesystem::path& path, const HardwareOptions& hardware,
                              bool on_gpus) {
  FitSettings all = settings_of_hardware(hardware, on_gpus);
  all["model"] = fingerprint_of(TensorFile(path));
  return all;
}

FitSettings settings_of_scoring(const Rows& rows, const EvaluateOptions& options) {
  FitSettings settings = settings_of_rows(rows);
  settings.insert({{"--metrics", fmt::format("{}", fmt::join(options.metrics, ","))},
                   {"--exclude-seen", fmt::to_string(options.exclude_seen)}});
  return settings;
}

FitSettings settings_of_scoring(const Rows& rows, const PredictOptions& options) {
  FitSettings settings = settings_of_rows(rows);
  settings.insert({{"--top-k", fmt::to_string(options.top_k)},
                   {"--logits", fmt::to_string(options.logits)},
                   {"--exclude-seen", fmt::to_string(options.exclude_seen)}});
  return settings;
}

}  // namespace sparsetrain
