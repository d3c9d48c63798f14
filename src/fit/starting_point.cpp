#include "fit/starting_point.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>
#include <optional>
#include <tuple>

#include "base/errors.hpp"
#include "dataset/feature_matching.hpp"
#include "encoding/column_maps.hpp"
#include "fit/retraining.hpp"
#include "model/grown_weights.hpp"
#include "model/id_tensors.hpp"
#include "model/model_file.hpp"
#include "sparsetrain/names.hpp"

namespace sparsetrain {
namespace {

/// What --init names: a model, bare weights or a checkpoint.
struct InitFile {
  explicit InitFile(const std::filesystem::path& path) : name(path.string()) {
    const TensorFile file(path);
    fingerprint = fingerprint_of(file);
    if (file.is_checkpoint()) {
      checkpoint = std::make_shared<Checkpoint>(path);
      network = checkpoint->record().network;
      weights = std::make_unique<CaughtUp>(checkpoint);
      return;
    }
    auto model = std::make_unique<ModelFile>(path);
    network = model->network();
    is_described = model->is_described();
    weights = std::move(model);
  }

  std::string name;
  std::string fingerprint;
  Network network;
  bool is_described = true;
  std::unique_ptr<WeightSource> weights;
  std::shared_ptr<const Checkpoint> checkpoint;
};

/// The saved encoding holds, and new ids follow the saved ones. Data that cannot be brought into
/// line with it is refused with its rows.
void adopt_features(const InitFile& file, Network& network) {
  const Network& saved = file.network;
  Encoding& encoding = network.encoding;
  const Encoding today = encoding;
  if (file.is_described) {
    encoding.hashing = saved.encoding.hashing;
    encoding.hashes_spellings = saved.encoding.hashes_spellings;
    encoding.landmarks = saved.encoding.landmarks;
    encoding.sketch = saved.encoding.sketch;
    encoding.table = saved.encoding.table;
    if (today.log == LogEncoding{}) encoding.log = saved.encoding.log;
    encoding.feature_ids = extended(saved.encoding.feature_ids, today.feature_ids.get());
    if (saved.encoding.shares_items()) {
      encoding.feature_ids = extended(encoding.feature_ids, today.output_ids.get());
    }
    if (saved.encoding.index_base || encoding.hashing == Hashing::kIds) {
      encoding.index_base = saved.encoding.index_base;
    }
  }
  if (encoding.feature_ids) {
    network.features = encoding.feature_ids->size();
  } else if (today.feature_ids || today.hashing != Hashing::kNone ||
             encoding.hashing != Hashing::kNone) {
    if (file.is_described) network.features = saved.features;
  } else if (today.source.open_features) {
    const Index shift = base_correction("the data", today, network.features, saved.schema());
    network.features = std::max(saved.features, network.features + shift);
  }
}

void require_same_layers(const InitFile& file, const Network& network) {
  const Network& saved = file.network;
  if (file.is_described ? saved.features > network.features : saved.features != network.features) {
    refuse_file(file.name,
                "its first layer takes {} features, but the data has {}. Use data with the same "
                "columns{}, or train without --init.",
                saved.features, network.features,
                file.is_described ? " and any new ones after them" : "");
  }
  if (saved.hidden != network.hidden) {
    refuse_file(file.name, "its hidden widths are {}, not {}. Leave --hidden out.", saved.hidden,
                network.hidden);
  }
  if (saved.norm != network.norm && !network.hidden.empty()) {
    refuse_file(file.name, "its norm is {}, not {}. Leave --norm out.",
                name_of(saved.norm, kNormNames), name_of(network.norm, kNormNames));
  }
}

void fit_bare_outputs(const InitFile& file, Network& network) {
  const Index outputs = file.network.outputs();
  if (network.has_classes()) {
    if (std::max<Index>(outputs, 2) != std::ssize(network.classes)) {
      refuse_file(file.name,
                  "its last layer is for {} classes, but the labels have {}. Use one-hot labels "
                  "with a column for each class, give a --task, or train without --init.",
                  std::max<Index>(outputs, 2), network.classes.size());
    }
    network.task = outputs == 1 ? Task::kBinary : Task::kMulticlass;  // Two classes allow both.
  } else if (outputs != network.outputs()) {
    refuse_file(file.name,
                "its last layer has {} outputs, but the labels have {} columns. Use the labels "
                "that it was made for, or train without --init.",
                outputs, network.outputs());
  }
}

/// Today's rows may lack some of the saved classes, and have new ones. Numbers ascend; other names
/// keep their order, as do items that are features too.
std::vector<std::string> all_classes(const InitFile& file, const std::vector<std::string>& today) {
  std::vector<std::string> classes = file.network.classes;
  const ClassPositions known(classes);
  for (const std::string& name : today) {
    if (known.find(name) >= 0) continue;
    if (file.network.task == Task::kBinary) {
      refuse_file(file.name,
                  "this binary model has no class {}, which the labels have. Name the classes as "
                  "they were for it, or train without --init.",
                  shown_name(name));
    }
    classes.push_back(name);
  }
  if (classes == file.network.classes || ranks_its_features(file.network.schema())) return classes;
  std::map<std::string, long double> numbers;
  for (const std::string& name : classes) {
    char* end = nullptr;
    const long double number = numbers[name] = std::strtold(name.c_str(), &end);
    if (*end != '\0' || !std::isfinite(number)) return classes;
  }
  std::ranges::sort(classes, {},
                    [&](const std::string& name) { return std::tie(numbers[name], name); });
  return classes;
}

/// The saved task holds, since one day's labels may look like another's. Labels that cannot serve
/// it are refused with their rows.
void adopt_outputs(const InitFile& file, Network& network) {
  const Network& saved = file.network;
  Encoding& encoding = network.encoding;
  const bool by_id = saved.encoding.output_ids || encoding.output_ids;
  if (!saved.has_classes() && !network.has_classes() && network.outputs() < saved.outputs() &&
      !by_id && !encoding.source.open_outputs) {
    refuse_file(file.name,
                "it has {} outputs, but the labels have {} columns. Keep the same columns, with "
                "any new ones after them, or train without --init.",
                saved.outputs(), network.outputs());
  }
  network.task = saved.task;
  // Columns whose headings are all new, or have none, go by position.
  const ClassPositions known(saved.classes);
  const bool by_position =
      (classes_are_headings(saved.encoding, saved.classes) ||
       classes_are_headings(encoding, network.classes)) &&
      std::ranges::none_of(network.classes, [&](auto& name) { return known.find(name) >= 0; });
  network.classes =
      saved.has_classes() && !by_position ? all_classes(file, network.classes) : saved.classes;
  const std::shared_ptr<const IdList>& headings = saved.encoding.label_names;
  const bool shares_headings =
      headings && encoding.label_names && count_known(*headings, *encoding.label_names) > 0;
  encoding.label_names =
      shares_headings ? extended(headings, encoding.label_names.get()) : headings;
  encoding.output_ids = saved.encoding.shares_items()
                            ? encoding.feature_ids
                            : extended(saved.encoding.output_ids, encoding.output_ids.get());
  if (encoding.output_ids) {
    network.label_columns = encoding.output_ids->size();
  } else if (saved.has_classes() || by_id || network.label_columns < saved.label_columns) {
    network.label_columns = saved.label_columns;
  }
}

/// For each output, the saved one that it continues, or -1.
std::vector<Index> output_origins(const Network& saved, const Network& network) {
  std::vector<Index> origins(network.outputs(), -1);
  if (saved.task != Task::kMulticlass || saved.outputs() == network.outputs()) {
    std::iota(origins.begin(), origins.begin() + saved.outputs(), 0);
    return origins;
  }
  std::map<std::string, Index> places;
  for (Index output = 0; output < network.outputs(); ++output)
    places[network.classes[output]] = output;
  for (Index output = 0; output < saved.outputs(); ++output)
    origins[places.at(saved.classes[output])] = output;
  return origins;
}

class ShrunkWeights final : public WeightSource {
 public:
  using Source = std::shared_ptr<const WeightSource>;
  ShrunkWeights(Source trained, Source fresh, float share)
      : trained_(std::move(trained)), fresh_(std::move(fresh)), share_(share) {}

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override {
    std::vector<float> fresh(values.size());
    fresh_->read(tensor, first_row, fresh);
    trained_->read(tensor, first_row, values);
    std::ranges::transform(values, fresh, values.begin(), [&](float trained, float first) {
      return first + (1 - share_) * (trained - first);
    });
  }

 private:
  Source trained_;
  Source fresh_;
  float share_;
};

/// Reads no weights. Empty for bare ones.
std::optional<Network> described_in(const std::filesystem::path& path) {
  const TensorFile file(path);
  if (file.is_checkpoint()) return read_fit_record(file).network;
  if (!file.header().metadata.contains(kModelKey)) return std::nullopt;
  return read_model_record(file).network;
}

}  // namespace

StartingPoint::StartingPoint(const Schema& schema, const TrainerOptions& options)
    : network{.features = schema.features,
              .hidden = options.network.hidden,
              .task = schema.task,
              .classes = schema.classes,
              .label_columns = schema.label_columns,
              .norm = options.network.norm,
              .encoding = encoding_of(schema),
              .metadata = schema.metadata},
      fresh_(std::make_shared<InitialWeights>(options.seed, options.network.initializer)),
      starts_at_prior_(options.network.initializer == Initializer::kAuto &&
                       options.network.init.empty()) {
  std::optional<InitFile> file;
  if (!options.network.init.empty()) {
    adopt_features(file.emplace(options.network.init), network);
    require_same_layers(*file, network);
    (file->is_described ? adopt_outputs : fit_bare_outputs)(*file, network);
  }
  const Network* saved = file && file->is_described ? &file->network : nullptr;
  if (saved != nullptr) network.metadata.insert(saved->metadata.begin(), saved->metadata.end());
  const ObjectiveOptions& objective = options.objective;
  const bool ranks_items =
      network.task == Task::kMultilabel && network.encoding.source.prefers_multinomial;
  network.loss = ranks_items ? Loss::kMultinomial : default_loss(network.task);
  unset_ = saved != nullptr ? *saved : Network{.loss = network.loss};
  network = network_for(options);
  if (file && network.tied != file->network.tied) {
    refuse_file(file->name, "it is {}a tied model. Leave --{}tied out, or train without --init.",
                network.tied ? "not " : "", network.tied ? "" : "no-");
  }
  network.recommends = unset_.recommends;
  network.encoding.validated_users = unset_.encoding.validated_users;
  unset_.encoding = {};
  network.encoding.source = {};
  network.encoding.feature_units = saved != nullptr ? saved->encoding.feature_units : Units();
  network.encoding.target_units = saved != nullptr ? saved->encoding.target_units : Units();
  network.validate();
  validate_ids(network);

  if (options.network.shrink && !file)
    refuse("--shrink has no effect without --init. Give that, or leave it out.");
  init_fingerprint = file ? file->fingerprint : "none";
  if (network.task == Task::kBinary) {
    first_bias_ = {static_cast<float>(std::log(objective.negative_rate))};
  }
  reset_fresh_bias();
  weights = fresh_;
  if (!file) return;
  weights = std::make_shared<GrownWeights>(std::move(file->weights), file->network,
                                           output_origins(file->network, network), fresh_);
  checkpoint = file->checkpoint;
  may_shrink = true;
  trained_features = file->network.features;
  added_features = network.features - file->network.features;
  added_outputs = network.outputs() - file->network.outputs();
}

Network StartingPoint::network_for(const TrainerOptions& options) const {
  constexpr float kDefaultTemperature = 0.1F;
  const NetworkOptions& layers = options.network;
  const ObjectiveOptions& objective = options.objective;
  Network made = network;
  made.tied = layers.tied.value_or(unset_.tied);
  made.hidden = layers.hidden;
  made.activation = layers.activation;
  made.dropout = layers.layer_dropout;
  if (made.dropout.empty())
    made.dropout = {layers.dropout.value_or(made.tied ? 0 : kDefaultDropout)};
  made.input_dropout = layers.input_dropout;
  made.normalize_rows = layers.normalize_rows || made.tied;
  made.last_layer_transposed = objective.sampled_softmax > 0;
  made.temperature = !made.tied ? 1
                                : layers.temperature.value_or(unset_.tied ? unset_.temperature
                                                                          : kDefaultTemperature);
  made.log_counts = layers.log_counts.value_or(unset_.log_counts);
  made.table_precision = layers.table_precision.value_or(unset_.table_precision);
  made.stated_only = objective.stated_only.value_or(unset_.stated_only);
  made.loss = objective.loss.value_or(made.tied ? Loss::kMultinomial : unset_.loss);
  made.huber_delta = objective.huber_delta.value_or(unset_.huber_delta);
  return made;
}

void StartingPoint::set_fresh_bias(std::vector<float> constant) {
  if (network.has_classes() && !starts_at_prior_) return;
  if (!first_bias_.empty()) constant.front() += first_bias_.front();
  fresh_->set_output_bias({network.layers() - 1, std::move(constant)});
}

void StartingPoint::shrink(float share) {
  weights = std::make_shared<ShrunkWeights>(weights, fresh_, share);
  checkpoint.reset();
}

void StartingPoint::reset_fresh_bias() {
  fresh_->set_output_bias({network.layers() - 1, first_bias_});
}

bool StartingPoint::has_result_of(const std::shared_ptr<const Checkpoint>& finished) const {
  const auto same_shape = [](const Tensor& a, const Tensor& b) {
    return a.rows == b.rows && a.width == b.width;
  };
  bool same = weights && std::ranges::equal(network.tensors(), finished->record().network.tensors(),
                                            same_shape);
  if (!same) return false;
  std::vector<float> own;
  const auto is_close = [](float a, float b) {
    return std::abs(a - b) <= 1e-5F * (1 + std::abs(a));
  };
  for_each_block(network.tensors(), CaughtUp(finished),
                 [&](const Tensor& tensor, Index first_row, std::span<const float> values) {
                   own.resize(values.size());
                   weights->read(tensor, first_row, own);
                   same = same && std::ranges::equal(own, values, is_close);
                 });
  return same;
}

NetworkOptions network_options_from(const std::filesystem::path& path) {
  const std::optional<Network> saved = described_in(path);
  return options_to_continue(saved ? *saved : ModelFile(path).network(), saved.has_value(), path);
}

std::optional<Schema> schema_from(const std::filesystem::path& path) {
  const std::optional<Network> saved = described_in(path);
  return saved ? std::optional(saved->schema()) : std::nullopt;
}

NetworkOptions options_to_continue(const Network& saved, bool is_described,
                                   const std::filesystem::path& path) {
  NetworkOptions options{.hidden = saved.hidden, .init = path, .norm = saved.norm};
  if (saved.table_precision != TablePrecision::kFp32)
    options.table_precision = saved.table_precision;
  if (!is_described) return options;
  options.activation = saved.activation;
  if (saved.dropout.size() == 1) {
    options.dropout = saved.dropout.front();
  } else {
    options.layer_dropout = saved.dropout;
  }
  options.input_dropout = saved.input_dropout;
  options.normalize_rows = saved.normalize_rows;
  if (saved.tied) std::tie(options.tied, options.temperature) = std::pair(true, saved.temperature);
  if (saved.log_counts) options.log_counts = true;
  return options;
}

}  // namespace sparsetrain
