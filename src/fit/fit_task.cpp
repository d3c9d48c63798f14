#include "fit/fit_task.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "base/checksum.hpp"
#include "base/errors.hpp"
#include "model/id_tensors.hpp"
#include "sparsetrain/names.hpp"

namespace sparsetrain {
namespace {

constexpr const char* kWindowsSetting = "streaming windows (see --memory-limit)";

Monitor default_monitor(const Metrics& metrics, const FitRows& rows) {
  if (rows.holds_out_history) {
    for (const std::string_view mark : {"ndcg@", "@"}) {
      for (const std::string& name : metrics.names()) {
        if (name.find(mark) != std::string::npos) return {name, true};
      }
    }
  }
  return {"loss", true};
}

std::string checksum_of(const SparseMatrix* matrix) {
  Checksum checksum;
  if (matrix != nullptr) add_matrix(checksum, *matrix);
  return checksum.text();
}

RowStream::Checksums checksums_of(const Rows& rows) {
  if (rows.stream != nullptr) return rows.stream->checksums;
  const Examples& examples = rows.examples;
  return {checksum_of(examples.features), checksum_of(examples.targets),
          Checksum().add(examples.weights).text()};
}

std::string checksum_of_split(const FitRows& rows) {
  const Rows training = rows.all_training();
  const Rows& validation = rows.validation;
  Checksum split;
  training.stream != nullptr ? split.add(training.stream->checksums.choice)
                             : split.add(training.order);
  split.add(validation.order);
  if (!rows.validates()) return split.text();
  if (validation.stream != nullptr) {
    const RowStream::Checksums& of = validation.stream->checksums;
    return split.add(of.features).add(of.labels).add(of.weights).text();
  }
  // Faults in the training data are not to be named twice.
  if (validation.examples.features != training.examples.features) {
    split.add(checksum_of(validation.examples.features)).add(validation.examples.weights);
  }
  if (validation.examples.targets != training.examples.targets) {
    split.add(checksum_of(validation.examples.targets));
  }
  return split.text();
}

// The chunks and the limit decide the windows, and so the order of the rows.
std::string checksum_of_windows(const RowStream* stream) {
  if (stream == nullptr) return "none";
  return Checksum().add(std::array{stream->memory_limit}).add(stream->chunks).text();
}

FitSettings data_settings(const FitRows& rows) {
  FitSettings settings = settings_of_rows(rows.all_training());
  settings["rows to validate on"] = checksum_of_split(rows);
  if (const RowStream* stream = rows.validation.stream)
    settings[kWindowsSetting] += checksum_of_windows(stream);
  return settings;
}

}  // namespace

FitSettings settings_of_rows(const Rows& rows) {
  const RowStream::Checksums checksums = checksums_of(rows);
  return {{"features", checksums.features},
          {"labels", checksums.labels},
          {"sample or class weights", checksums.weights},
          {kWindowsSetting, checksum_of_windows(rows.stream)}};
}

double Monitor::badness(const Scores& scores) const {
  const double value = score == "loss" ? scores.loss : scores.metrics.at(score);
  return Metrics::higher_is_better(score) ? -value : value;
}

FitTask::FitTask(const FitRows& given_rows, const FitOptions& given_options, const Network& network,
                 const OptimizerOptions& optimizer)
    : rows(given_rows),
      options(given_options),
      metrics(options.metrics, network),
      steps_an_epoch_(divide_up(rows.all_training().count(), rows.training.batch_size)) {
  monitor = default_monitor(metrics, rows);
  if (!options.monitor.empty()) {
    const bool of_validation = options.monitor.starts_with("val_");
    monitor = {options.monitor.substr(of_validation ? 4 : 0), of_validation};
  }
  if (monitor.score != "loss") {
    std::vector<std::string> names = metrics.names();
    names.push_back(monitor.score);
    try {
      metrics = Metrics(names, network);
    } catch (const InputError& error) {
      refuse("--monitor takes val_loss, loss, or a metric with or without val_, not {}: {}",
             options.monitor, error.what());
    }
    if (!monitor.of_validation && !metrics.is_in_stats(monitor.score)) {
      refuse("{0} is not measured on the training rows. Use --monitor val_{0}.", monitor.score);
    }
  }
  if (rows.validates()) return;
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
FitSettings FitTask::settings(const Network& network, const TrainConfig& training,
                              Precision precision) const {
  FitSettings all = data_settings(rows);
  const auto set = [&all](const char* name, const auto& value) {
    all[name] = fmt::format("{}", value);
  };
  const auto joined = [](const auto& values) {
    return values.empty() ? "none" : fmt::format("{}", fmt::join(values, ","));
  };
  set("numbers of features or outputs", fmt::format("{} {}", network.features, network.outputs()));
  set("classes", Checksum().add(joined(network.classes)).text());
  const Encoding& encoding = network.encoding;
  Checksum ids;
  IdTensors(network).add_to(ids);
  set("ids", ids.text());
  set("--index-base", encoding.index_base ? std::to_string(*encoding.index_base) : "none");
  set("--hash-features", encoding.hashing == Hashing::kNone ? 0 : network.features);
  set("--hidden", joined(network.hidden));
  set("--activation", name_of(network.activation, kActivationNames));
  set("--dropout", joined(network.dropout));
  set("--input-dropout", network.input_dropout);
  set("--norm", name_of(network.norm, kNormNames));
  set("--normalize-rows", network.normalize_rows);
  set("--task", name_of(network.task, kTaskNames));
  set("--loss", name_of(network.loss, kLossNames));
  set("--huber-delta", network.huber_delta);

  const ObjectiveOptions& objective = training.objective;
  set("--label-smoothing", objective.label_smoothing);
  set("--l1", objective.l1);
  set("--l2", objective.l2);
  set("--penalize", objective.penalize == Penalize::kAll ? "all" : "touched");
  set("--sampled-softmax", objective.sampled_softmax);
  set("--negative-rate", objective.negative_rate);

  const OptimizerOptions& optimizer = training.optimizer;
  constexpr std::array kSchedules{"constant", "cosine", "step", "plateau"};
  set("--optimizer", name_of(optimizer.kind, kOptimizerNames));
  set("--lr", optimizer.learning_rate());
  set("--beta1", optimizer.beta1);
  set("--beta2", optimizer.beta2);
  set("--epsilon", optimizer.epsilon);
  set("--momentum", optimizer.momentum);
  set("--nesterov", optimizer.nesterov);
  set("--rho", optimizer.rho);
  set("--weight-decay", optimizer.decay());
  set("--clip-norm", optimizer.clip_norm);
  set("--first-layer", training.has_idle_rows() ? "touched" : "dense");
  set("--schedule", kSchedules.at(static_cast<std::size_t>(optimizer.schedule)));
  set("--warmup-steps", optimizer.warmup_steps);
  set("--decay-factor", optimizer.decay_factor);
  set("--decay-every", optimizer.decay_every);
  set("--decay-patience", optimizer.decay_patience);

  set("--seed", training.seed);
  set("--precision", name_of(precision, kPrecisionNames));
  set("--batch-size", rows.training.batch_size);
  set("--no-shuffle", !options.shuffle);
  set("--validate-every", options.validate_every);
  set("--exclude-seen", rows.excludes_seen || rows.holds_out_history);
  set("--monitor", monitor.score.empty() ? "none" : monitor.name());
  return all;
}

void validate(const FitOptions& options) {
  if (options.epochs < 0) refuse("--epochs must be 0 or more, not {}.", options.epochs);
  if (options.batch_size < 1) refuse("--batch-size must be 1 or more, not {}.", options.batch_size);
  if (options.patience < 0) refuse("--patience must be 0 or more, not {}.", options.patience);
  if (options.validate_every < 0) {
    refuse("--validate-every must be 0 or more, not {}.", options.validate_every);
  }
  const double split = options.validation_split.value_or(0);
  if (!(split >= 0 && split < 1)) {
    refuse("--validation-split must be at least 0 and below 1, not {}.", split);
  }
  if (split > 0 && options.validation_data) {
    refuse("--validation-split and --validation-data both choose rows to validate on. Give one.");
  }
  if (const double seconds = options.checkpoint_every.value_or(0); !(seconds >= 0)) {
    refuse("--checkpoint-every must be 0 or more seconds, not {}.", seconds);
  }
  if (options.checkpoint.empty() && options.checkpoint_beside.empty() &&
      (options.resume || options.checkpoint_every)) {
    refuse("--resume and --checkpoint-every need a file. Name it with --checkpoint.");
  }
}

std::string differences(const FitSettings& earlier, const FitSettings& now) {
  std::vector<std::string> found;
  for (const auto& [name, value] : earlier) {
    const auto present = now.find(name);
    if (present == now.end() || present->second == value) continue;
    found.push_back(name.starts_with("--")
                        ? fmt::format("{} {} (now {})", name, value, present->second)
                        : "other " + name);
  }
  return fmt::format("{}", fmt::join(found, ", "));
}

}  // namespace sparsetrain
