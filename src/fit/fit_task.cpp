#include "fit/fit_task.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/checksum.hpp"
#include "base/errors.hpp"
#include "model/id_tensors.hpp"
#include "sparsetrain/names.hpp"

namespace sparsetrain {
namespace {

constexpr const char* kDigestSetting = "features' digest";
constexpr const char* kWindowsSetting = "streaming windows (see --memory-limit)";

Monitor default_monitor(const Metrics& metrics, const FitRows& rows, const Network& network) {
  if (rows.holds_out_history || network.tied) {
    for (const std::string_view mark : {"ndcg@", "@"}) {
      for (const std::string& name : metrics.names()) {
        if (name.find(mark) != std::string::npos && !name.starts_with("coverage"))
          return {name, true};
      }
    }
  }
  return {"loss", true};
}

Settings data_settings(const FitRows& rows) {
  Settings settings = settings_of_rows(*rows.training);
  // The source's own checksum, the only one that version 1 stored, needs whole rows.
  if (rows.sharers() != nullptr) settings.erase("features");
  if (rows.data != nullptr) settings[kDigestSetting] = digest_of_features(*rows.data);
  Checksum split;
  rows.training->add_choice_of_rows(split);
  if (rows.validation) {
    rows.validation->add_choice_of_rows(split);
    rows.validation->add_own_contents(split, *rows.training);
    settings[kWindowsSetting] += rows.validation->windows_fingerprint();
  }
  settings["rows to validate on"] = split.text();
  return settings;
}

}  // namespace

Settings settings_of_rows(const RowSource& rows, Settings others) {
  const auto [features, labels, weights] = rows.fingerprints();
  const std::string windows = rows.windows_fingerprint();
  others.insert({{"features", features},
                 {"labels", labels},
                 {"sample or class weights", weights},
                 {kWindowsSetting, windows.empty() ? "none" : windows}});
  return others;
}

Monitor Monitor::named(const std::string& name) {
  const bool of_validation = name.starts_with("val_");
  return {name.substr(of_validation ? 4 : 0), of_validation};
}

FitTask::FitTask(FitRows given_rows, const FitOptions& given_options, const Network& network,
                 const OptimizerOptions& optimizer)
    : rows(std::move(given_rows)),
      options(given_options),
      metrics(options.metrics, network, rows.grouping),
      excludes_seen(rows.holds_out_history ? !options.include_seen : options.exclude_seen),
      steps_an_epoch_(divide_up(rows.training->rows(), rows.sample.batch_size)) {
  if (options.exclude_seen && (options.include_seen || !rows.holds_out_history)) {
    network.excludes_seen(options.exclude_seen, options.include_seen);
    if (options.monitor.find('@') == std::string::npos) metrics.require_ranking();
  }
  monitor = options.monitor.empty() ? default_monitor(metrics, rows, network)
                                    : Monitor::named(options.monitor);
  if (monitor.score != "loss") {
    std::vector<std::string> names = metrics.names();
    names.push_back(monitor.score);
    try {
      metrics = Metrics(names, network, rows.grouping);
    } catch (const InputError& error) {
      refuse("--monitor takes val_loss, loss, or a metric with or without val_, not {}: {}",
             options.monitor, error.what());
    }
    if (!monitor.of_validation && !metrics.is_in_stats(monitor.score)) {
      refuse("{0} is not measured on the training rows. Use --monitor val_{0}.", monitor.score);
    }
  }
  if (rows.validation) return;
  if (options.validate_every > 0) {
    refuse("--validate-every has no rows to validate on. Give a --validation-split above 0.");
  }
  if (monitor.of_validation) monitor = {};
  if (monitor.score.empty() && optimizer.schedule == Schedule::kPlateau) {
    refuse(
        "--schedule plateau has no validation to watch. Give a --validation-split above 0, or "
        "--monitor loss.");
  }
}

// Checkpoints hold these names and texts, so they must not change between releases.
Settings FitTask::settings(const Network& network, const TrainerOptions& given) const {
  // What the options left open is compared as it was settled.
  AllOptions used{given, options};
  used.trainer.network.dropout = network.dropout.front();
  used.trainer.network.hidden = network.hidden;
  used.trainer.network.activation = network.activation;
  used.trainer.network.input_dropout = network.input_dropout;
  used.trainer.network.normalize_rows = network.normalize_rows;
  used.trainer.network.tied = network.tied;
  used.trainer.network.temperature = network.temperature;
  used.trainer.network.log_counts = network.log_counts;
  used.trainer.network.table_precision = network.table_precision;
  used.trainer.objective.stated_only = network.stated_only;
  used.trainer.objective.loss = network.loss;
  used.trainer.objective.huber_delta = network.huber_delta;
  used.trainer.optimizer.lr = given.optimizer.learning_rate();
  used.trainer.optimizer.weight_decay = given.optimizer.decay();
  used.fit.batch_size = rows.sample.batch_size;
  used.fit.exclude_seen = excludes_seen;
  used.fit.monitor = monitor.score.empty() ? "" : monitor.name();
  Settings all = option_texts(used, Option::Scope::kResult);
  all.merge(data_settings(rows));

  const Encoding& encoding = network.encoding;
  Checksum ids;
  IdTensors(network).add_to(ids);
  const std::string classes =
      network.classes.empty() ? "none" : fmt::format("{}", fmt::join(network.classes, ","));
  all.insert({{"numbers of features or outputs",
               fmt::format("{} {}", network.features, network.outputs())},
              {"classes", Checksum().add(classes).text()},
              {"ids", ids.text()},
              {"--index-base", encoding.index_base ? std::to_string(*encoding.index_base) : "none"},
              {"--hash-features",
               std::to_string(encoding.hashing == Hashing::kNone ? 0 : network.features)},
              {"--half-life", fmt::to_string(encoding.log.half_life)},
              {"--task", std::string(name_of(network.task, kTaskNames))}});
  return all;
}

void validate(const FitOptions& options) {
  check_options({.fit = options});
  if (options.validation_split > 0 && options.validation_data) {
    refuse("--validation-split and --validation-data both choose rows to validate on. Give one.");
  }
  if (options.tune > 0 &&
      (!options.checkpoint.empty() || options.resume || options.checkpoint_every)) {
    refuse(
        "--tune keeps no checkpoints. For a run that does, give the flags that it prints in its "
        "place.");
  }
  if (options.refit && options.validation_data) {
    refuse(
        "--refit trains on all of --data, and cannot add --validation-data to it. Put all rows in "
        "--data, and hold out the last ones with --split tail.");
  }
  if (options.checkpoint.empty() && options.checkpoint_beside.empty() &&
      (options.resume || options.checkpoint_every)) {
    refuse("--resume and --checkpoint-every need a file. Name it with --checkpoint.");
  }
}

std::string differences(const Settings& earlier, const Settings& now) {
  std::vector<std::string> found;
  for (const auto& [name, value] : earlier) {
    const auto present = now.find(name);
    if (present == now.end() || present->second == value) continue;
    found.push_back(name.starts_with("--")
                        ? fmt::format("{} {} (now {})", name, value, present->second)
                    : name == kDigestSetting ? "other features"
                                             : "other " + name);
  }
  found.erase(std::ranges::unique(found).begin(), found.end());
  return fmt::format("{}", fmt::join(found, ", "));
}

}  // namespace sparsetrain
