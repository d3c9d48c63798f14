// An input is a file in three parts, with a line break between them: the description, the rest of
// the header, and the tensors. Joining them puts the lengths and checksums right.

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "encoding/id_list.hpp"
#include "encoding/table_encoding.hpp"
#include "fit/retraining.hpp"
#include "model/model_file.hpp"
#include "sparsetrain/predictor.hpp"
#include "tests/fuzz/targets.hpp"

namespace sparsetrain::fuzz {
namespace {

constexpr std::string_view kDescriptionMark = "\"@\"";

/// Replaces the digits of the first checksum after `key`.
void set_checksum(std::string& text, std::string_view key, std::string_view of) {
  const std::size_t place = text.find("xxh3:", text.find(key));
  const std::string checksum = Checksum().add(of).text();
  if (place != std::string::npos) text.replace(place, checksum.size(), checksum);
}

std::filesystem::path joined_file(std::string_view bytes) {
  const auto next_line = [&] {
    std::string line(bytes.substr(0, bytes.find('\n')));
    bytes.remove_prefix(std::min(bytes.size(), line.size() + 1));
    return line;
  };
  std::string description = next_line();
  std::string header = next_line();
  set_checksum(description, "\"checksum\"", bytes);
  set_checksum(header, "description_checksum", description);
  set_checksum(header, "tensors_checksum", bytes);
  if (const std::size_t mark = header.find(kDescriptionMark); mark != std::string::npos) {
    header.replace(
        mark, kDescriptionMark.size(),
        nlohmann::json(description).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  const auto length = std::bit_cast<std::array<char, 8>>(header.size());
  std::filesystem::path path = scratch_path("joined");
  write_file(path, std::string(length.data(), length.size()).append(header).append(bytes));
  return path;
}

std::string parts_of(const std::filesystem::path& path, const char* key) {
  const std::string bytes = file_bytes(path);
  std::size_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  auto header = nlohmann::json::parse(bytes.substr(sizeof length, length));
  const std::string description = std::exchange(header["__metadata__"][key], "@");
  return description + '\n' + header.dump() + '\n' + bytes.substr(sizeof length + length);
}

void read_tensors(const std::vector<Tensor>& tensors, const WeightSource& source) {
  for_each_block(tensors, source, [](const Tensor&, Index, std::span<const float>) {});
}

std::vector<Network> seed_networks() {
  const auto ids = std::make_shared<IdList>();
  for (const char* id : {"7", "a", "film"}) ids->add(id);
  const auto table = std::make_shared<TableEncoding>(
      TableEncoding{{{"film", ColumnKind::kNumber, ',', {1, 2.5}, {0.25, 0.75}, false, true},
                     {"b", ColumnKind::kList}}});
  return {{.features = 4,
           .task = Task::kRegression,
           .label_columns = 1,
           .loss = Loss::kMse,
           .encoding = {.hashing = Hashing::kIds,
                        .table = table,
                        .log = {"u", "i"},
                        .label_names = ids,
                        .feature_units = {1, {0}, {-3}},
                        .target_units = {2}}},
          {.features = 2,
           .task = Task::kBinary,
           .classes = {"-1", "yes"},
           .loss = Loss::kSigmoid,
           .encoding = {.index_base = 1, .hashing = Hashing::kIds}},
          {.features = 3, .classes = {"a", "\xff"}, .encoding = {.feature_ids = ids}},
          {.features = 3,
           .hidden = {2},
           .task = Task::kMultilabel,
           .label_columns = 3,
           .loss = Loss::kMultinomial,
           .last_layer_transposed = true,
           .encoding = {.feature_ids = ids, .output_ids = ids}},
          {.features = 1,
           .hidden = {1},
           .dropout = {0.5F},
           .task = Task::kRegression,
           .label_columns = 1,
           .loss = Loss::kHuber,
           .huber_delta = 2,
           .norm = Norm::kBatch,
           .input_dropout = 0.1F,
           .normalize_rows = true}};
}

void read_model(std::string_view bytes) {
  const std::filesystem::path path = joined_file(bytes);
  // Unverified, the predictor meets damage that a checksum would have stopped.
  try {
    const auto predictor = Predictor::open(path, {.map = true});
    Workspace workspace(predictor);
    const std::array<std::string_view, 3> ids{"film", "1", "1"};
    std::array<Scored, 2> best;
    if (predictor.fields() > 0)
      predictor.encode(std::array<Field, 2>{{{"film", 1.5}, {"b", "x,y"}}}, workspace);
    predictor.top_k({.ids = ids}, best, workspace,
                    {.exclude_seen = predictor.ranks_its_features()});
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): bare weights may still be read.
  }
  const ModelFile file(path);
  read_tensors(file.network().tensors(), file);
}

std::vector<std::string> model_seeds() {
  const std::filesystem::path path = scratch_path("seed");
  std::vector<std::string> seeds;
  for (const Network& network : seed_networks()) {
    save_file(path, [&](const ByteWriter& to) { write_model(to, network, InitialWeights(0)); });
    seeds.push_back(parts_of(path, kModelKey));
  }
  std::string bare = seeds.back();
  seeds.push_back(bare.replace(bare.find(kModelKey), 1, "x"));
  return seeds;
}

void read_checkpoint(std::string_view bytes) {
  const auto checkpoint = std::make_shared<const Checkpoint>(joined_file(bytes));
  const FitRecord& record = checkpoint->record();
  std::vector<Tensor> tensors = record.training.state_tensors(record.network);
  std::erase_if(tensors, [](const Tensor& tensor) { return tensor.slot == Slot::kLastSteps; });
  const CaughtUp caught_up(checkpoint);
  read_tensors(tensors, caught_up);
  read_tensors(tensors, CarriedOver(caught_up, *checkpoint, record.training, Precision::kFp16));
}

/// Every row was last written by the first step.
struct SeedState final : WeightSource {
  void read(const Tensor& tensor, Index, std::span<float> values) const override {
    std::ranges::fill(values, tensor.slot == Slot::kLastSteps ? std::bit_cast<float>(1) : 0.5F);
  }
};

std::vector<std::string> checkpoint_seeds() {
  const std::vector<Network> networks = seed_networks();
  const std::vector<TrainConfig> trainings{
      {.optimizer = {.first_layer = FirstLayer::kDense}},
      {.optimizer = {.first_layer = FirstLayer::kTouched, .weight_decay = 0.1}},
      {.optimizer = {.first_layer = FirstLayer::kDense, .kind = Optimizer::kNadam}},
      {.optimizer = {.first_layer = FirstLayer::kDense, .kind = Optimizer::kSgd, .momentum = 0.5},
       .objective = {.sampled_softmax = 1}},
      {.optimizer = {.first_layer = FirstLayer::kDense, .kind = Optimizer::kAdagrad}}};
  const std::filesystem::path path = scratch_path("seed");
  const SeedState state;
  std::vector<std::string> seeds;
  for (std::size_t i = 0; i < networks.size(); ++i) {
    const FitPosition position{.steps = 2,
                               .planned_end = 3,
                               .epochs = std::vector<Epoch>(i % 2),
                               .validations = std::vector<Validation>(i % 2),
                               .best = {.has_looked = i >= 2},
                               .best_step = 1};
    const OptimizerState optimizer{{.steps_done = 2, .batches_done = 2},
                                   std::vector<StepRecord>(trainings[i].keeps_history() ? 3 : 0)};
    save_file(path, [&](const ByteWriter& to) {
      CheckpointWriter({networks[i], trainings[i], {{"--seed", "0"}}, position}, optimizer, state,
                       &state)
          .write_common(to);
    });
    seeds.push_back(parts_of(path, kCheckpointKey));
  }
  return seeds;
}

}  // namespace

std::vector<Target> model_targets() {
  return {{"model", read_model, model_seeds}, {"checkpoint", read_checkpoint, checkpoint_seeds}};
}

}  // namespace sparsetrain::fuzz
