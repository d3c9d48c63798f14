#include "fit/checkpoint.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/bytes.hpp"
#include "base/errors.hpp"
#include "base/machine.hpp"
#include "fit/score_tables.hpp"
#include "model/description.hpp"
#include "model/id_tensors.hpp"

namespace sparsetrain {

// The members' names are the file's keys: renaming one changes the format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepCounters, steps_done, batches_done, beta1_power, beta2_power,
                                   momentum_product, momentum_power, log_kept, loss_scale,
                                   finite_steps, dropped_steps, dropped_batches, first_decay,
                                   second_decay)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LossStats, rows, loss, correct, squared_error, absolute_error,
                                   stated_cells)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BestScore, has_looked, least_badness, waited)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scores, rows, loss, metrics)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Validation, rows, loss, metrics, epoch, step)

inline void from_json(const nlohmann::json& fields, Epoch& epoch) {
  epoch = {fields.get<Scores>(), fields.at("number"), fields.at("seconds"),
           std::nullopt,         fields.at("lr"),     fields.at("step")};
  if (fields.contains("validation")) epoch.validation = fields.at("validation").get<Scores>();
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FitPosition, earlier_epochs, earlier_steps, earlier_batches,
                                   steps, finished, planned_end, planned_epochs, tally, seconds,
                                   awaits_review, best, best_step, plateau, plateaus)

namespace {

constexpr int kCheckpointVersion = 2;
constexpr const char* kDescriptionChecksumKey = "description_checksum";
constexpr const char* kHistoryTensor = "optimizer.history";
constexpr const char* kBestPrefix = "best.";
static_assert(sizeof(StepRecord) == 24, "The file holds its bytes.");

nlohmann::json describe_training(const TrainConfig& training) {
  const OptimizerOptions& optimizer = training.optimizer;
  return {{"optimizer", name_of(optimizer.kind, kOptimizerNames)},
          {"lr", optimizer.learning_rate()},
          {"beta1", optimizer.beta1},
          {"beta2", optimizer.beta2},
          {"epsilon", optimizer.epsilon},
          {"momentum", optimizer.momentum},
          {"rho", optimizer.rho},
          {"weight_decay", optimizer.decay()},
          {"touched_rows", training.has_idle_rows()},
          {"sampled_softmax", training.objective.sampled_softmax},
          {"seed", training.seed}};
}

TrainConfig described_training(const nlohmann::json& fields) {
  return {.optimizer = {.lr = fields.at("lr").get<double>(),
                        .beta1 = fields.at("beta1"),
                        .beta2 = fields.at("beta2"),
                        .epsilon = fields.at("epsilon"),
                        .first_layer = fields.at("touched_rows").get<bool>() ? FirstLayer::kTouched
                                                                             : FirstLayer::kDense,
                        .kind = parse_name(fields.at("optimizer"), kOptimizerNames),
                        .momentum = fields.at("momentum"),
                        .rho = fields.at("rho"),
                        .weight_decay = fields.at("weight_decay").get<double>()},
          .seed = fields.value("seed", std::uint64_t{0}),
          .objective = {.sampled_softmax = fields.at("sampled_softmax")}};
}

/// JSON has no NaN, so an undefined score was written as null.
void restore_nans(nlohmann::json& value) {
  if (value.is_null()) value = std::numeric_limits<double>::quiet_NaN();
  if (!value.is_structured()) return;
  for (nlohmann::json& part : value) restore_nans(part);
}

std::string stored_metadata(const TensorFile& file, const char* key) {
  const auto found = file.header().metadata.find(key);
  return found == file.header().metadata.end() ? "" : found->second;
}

/// Version 1 has it among the metadata. As the last tensor, it needs no rewriting of the header.
std::string stored_checksum(const TensorFile& file, const std::string& name) {
  if (!file.header().tensors.contains(name)) return stored_metadata(file, name.c_str());
  std::string text = Checksum().text();
  file.read(name, 0, std::as_writable_bytes(std::span(text)));
  return text;
}

/// Version 1 never restarted the optimizer's history, has its scores in the description, and went
/// by the fixed defaults of its release.
void upgrade_version_1(nlohmann::json& description, FitPosition& position) {
  nlohmann::json& counters = description.at("counters");
  counters.update({{"dropped_steps", 0},
                   {"dropped_batches", 0},
                   {"first_decay", counters.at("beta1_power")},
                   {"second_decay", counters.at("beta2_power")}});
  description["automatic"] = false;
  description["choices"] = {
      {"--no-weigh-validation", "true"}, {"--patience", "3"},   {"--scale", "none"},
      {"--schedule", "constant"},        {"--split", "random"}, {kDrawnHistories, "true"}};
  nlohmann::json& fields = description.at("position");
  fields["awaits_review"] = false;
  fields.at("tally")["stated_cells"] = 0;
  fields.at("epochs").get_to(position.epochs);
  fields.at("validations").get_to(position.validations);
}

void require_possible(const TensorFile& file, bool possible, std::string_view what) {
  if (possible) return;
  refuse_file(file.name(),
              "no fit can have left its {}. Use another copy, or delete it to start again.", what);
}

bool lies_in(auto value, double least, double most) {
  return static_cast<double>(value) >= least && static_cast<double>(value) <= most;
}

constexpr double kMostSteps = std::numeric_limits<std::int32_t>::max() - 1;

bool are_possible(const StepCounters& counters) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return lies_in(counters.batches_done, 0, kMostSteps) &&
         lies_in(counters.dropped_steps, 0, 0x1p53) &&
         lies_in(counters.dropped_batches, 0, 0x1p53) && lies_in(counters.first_decay, 0, 1) &&
         lies_in(counters.second_decay, 0, 1) &&
         lies_in(counters.steps_done, 0, counters.batches_done) && counters.finite_steps >= 0 &&
         counters.finite_steps <= std::min<Index>(counters.all_steps(), 1 << 30) &&
         lies_in(counters.beta1_power, 0, 1) && lies_in(counters.beta2_power, 0, 1) &&
         lies_in(counters.momentum_product, 0, 1) && lies_in(counters.momentum_power, 0, 1) &&
         lies_in(counters.log_kept, -kLargest, 0) && lies_in(counters.loss_scale, 0, kLargest);
}

bool is_possible(const FitPosition& position, const StepCounters& counters) {
  const auto up_to = [](Index count, Index most) { return count >= 0 && count <= most; };
  const Index steps = position.steps;
  return up_to(steps, counters.all_batches()) &&
         position.earlier_batches == counters.all_batches() - steps &&
         up_to(position.earlier_steps,
               std::min<Index>(position.earlier_batches, counters.all_steps())) &&
         up_to(position.earlier_epochs, position.earlier_batches) &&
         position.planned_end >= steps && position.planned_end - steps <= kLargestDimension &&
         position.planned_epochs >= 0 && up_to(std::ssize(position.epochs), steps) &&
         up_to(position.tally.rows, kLargestDimension) &&
         up_to(position.tally.correct, position.tally.rows) && up_to(position.best_step, steps) &&
         up_to(position.best.waited, steps) && up_to(position.plateau.waited, steps) &&
         up_to(position.plateaus, steps);
}

bool is_finite(const StepRecord& record) {
  return std::isfinite(record.drift) && std::isfinite(record.scaled_drift) &&
         lies_in(record.first_decay, 0, 1) && lies_in(record.second_decay, 0, 1) &&
         std::isfinite(record.log_kept);
}

/// Adds the tensors that it reads to the checksum.
FitRecord read_header(const TensorFile& file, StepCounters& counters, Checksum& checksum) {
  if (!file.is_checkpoint()) {
    refuse_file(file.name(), "this is not a checkpoint. To start from a model, give it to --init.");
  }
  const std::string& text = file.header().metadata.at(kCheckpointKey);
  FitRecord record;
  read_description(file.name(), text, kCheckpointVersion, [&](nlohmann::json& description) {
    if (stored_metadata(file, kDescriptionChecksumKey) != Checksum().add(text).text()) {
      refuse("it does not match its checksum. Use another copy, or delete it to start again.");
    }
    record = {described_network(description, file),
              described_training(description.at("training")),
              description.at("settings").get<Settings>(),
              {}};
    restore_nans(description.at("position"));
    if (description.at("format_version") == 1) {
      upgrade_version_1(description, record.position);
    } else {
      const ScoreTables scores(file, description.at("metric_names"));
      scores.restore(record.position);
      scores.write_to([&](std::string_view bytes) { checksum.add(bytes); });
    }
    description.at("position").get_to(record.position);
    description.at("counters").get_to(counters);
    record.is_automatic = description.at("automatic");
    description.at("choices").get_to(record.choices);
    record.training.validate(record.network);
  });
  require_possible(file, are_possible(counters), "optimizer's counters");
  require_possible(file, is_possible(record.position, counters), "position");
  return record;
}

std::vector<TensorGroup> tensors_of(const FitRecord& record) {
  std::vector<TensorGroup> groups{{"", record.training.state_tensors(record.network)}};
  if (record.position.is_past_best()) groups.push_back({kBestPrefix, record.network.tensors()});
  return groups;
}

}  // namespace

CheckpointWriter::CheckpointWriter(const FitRecord& record, const OptimizerState& optimizer,
                                   const WeightSource& state, const WeightSource* best, int shares)
    : record_(record), optimizer_(optimizer), state_(state), best_(best), shares_(shares) {
  const ScoreTables scores(record.position);
  nlohmann::json description = description_of(record.network);
  description["format_version"] = kCheckpointVersion;
  description["training"] = describe_training(record.training);
  description["settings"] = record.settings;
  description["counters"] = optimizer.counters;
  description["position"] = record.position;
  description["metric_names"] = scores.metrics();
  description["automatic"] = record.is_automatic;
  description["choices"] = record.choices;

  SafetensorsHeader header;
  const std::string& text = header.metadata[kCheckpointKey] = description.dump();
  header.metadata[kDescriptionChecksumKey] = Checksum().add(text).text();
  scores.lay_out(header);
  const Index records = std::ssize(optimizer.history);
  header.append(kHistoryTensor, "U8", {records, bytes_of<StepRecord>(1)},
                bytes_of<StepRecord>(records));
  const Index checksum_bytes = std::ssize(Checksum().text());
  for (const auto& [prefix, tensors] : common_tensors()) lay_out(header, tensors, prefix);
  IdTensors(record.network).lay_out(header);
  header.append(kTensorsChecksum, "U8", {checksum_bytes}, checksum_bytes);
  share_starts_ = {header.data_bytes};
  for (int rank = 0; shares > 1 && rank < shares; ++rank) {
    for (const auto& [prefix, tensors] :
         as_share(select_tensors(tensors_of(record), true), {rank, shares}))
      lay_out(header, tensors, prefix);
    header.append(share_checksum_name(rank), "U8", {checksum_bytes}, checksum_bytes);
    share_starts_.push_back(header.data_bytes);
  }
  header_ = header.bytes();
}

std::vector<TensorGroup> CheckpointWriter::common_tensors() const {
  return shares_ == 1 ? tensors_of(record_) : select_tensors(tensors_of(record_), false);
}

Range CheckpointWriter::place_of_share(int rank) const {
  return {std::ssize(header_) + share_starts_[rank], std::ssize(header_) + share_starts_[rank + 1]};
}

void CheckpointWriter::write_groups(const std::vector<TensorGroup>& groups, Ownership share,
                                    const ByteWriter& write) const {
  for (const auto& [prefix, tensors] : groups)
    write_tensors(write, tensors, prefix.empty() ? state_ : *best_, share);
}

void CheckpointWriter::write_common(const ByteWriter& write) const {
  write(header_);
  Checksum checksum;
  const ByteWriter write_and_sum = [&](std::string_view bytes) {
    checksum.add(bytes);
    write(bytes);
  };
  ScoreTables(record_.position).write_to(write_and_sum);
  write_and_sum(bytes_in(optimizer_.history));
  write_groups(common_tensors(), {}, write_and_sum);
  IdTensors(record_.network).write_to(write_and_sum);
  write(checksum.text());
}

std::string CheckpointWriter::write_share(int rank, const ByteWriter& write) const {
  Checksum checksum;
  write_groups(select_tensors(tensors_of(record_), true), {rank, shares_},
               [&](std::string_view bytes) {
                 checksum.add(bytes);
                 write(bytes);
               });
  write(checksum.text());
  return checksum.text();
}

double checkpoint_bytes(const Network& network, const TrainConfig& training, bool with_best) {
  return total_bytes(training.state_tensors(network)) +
         (with_best ? total_bytes(network.tensors()) : 0);
}

FitRecord read_fit_record(const TensorFile& file) {
  StepCounters counters;
  Checksum checksum;
  return read_header(file, counters, checksum);
}

Checkpoint::Checkpoint(const std::filesystem::path& path, Ownership wanted) : file_(path) {
  Checksum checksum;
  record_ = read_header(file_, optimizer_.counters, checksum);
  read_history();
  checksum.add(optimizer_.history);
  const int shares = count_shares(file_);
  for (const auto& [prefix, tensors] :
       shares == 1 ? tensors_of(record_) : select_tensors(tensors_of(record_), false))
    file_.check(tensors, checksum, prefix);
  IdTensors(record_.network).add_to(checksum);
  require_checksum(kTensorsChecksum, checksum);
  require_possible(file_, std::ranges::all_of(optimizer_.history, is_finite), kHistoryTensor);
  if (wanted.owners != shares) wanted = {};
  for (int rank = 0; shares > 1 && rank < shares; ++rank) {
    if (wanted.owns(rank)) check_share({rank, shares});
  }
  check_last_steps(wanted);
}

void Checkpoint::check_share(Ownership ownership) const {
  Checksum checksum;
  require_possible(file_, ownership.owners <= record_.network.features, "shares");
  for (const auto& [prefix, tensors] :
       as_share(select_tensors(tensors_of(record_), true), ownership))
    file_.check(tensors, checksum, prefix);
  require_checksum(share_checksum_name(ownership.rank), checksum);
}

void Checkpoint::require_checksum(const std::string& stored, const Checksum& found) const {
  if (stored_checksum(file_, stored) == found.text()) return;
  refuse_file(
      name(),
      "its tensors do not match their checksum. Use another copy, or delete it to start again.");
}

void Checkpoint::read_history() {
  const Index records = record_.training.keeps_history() ? optimizer_.counters.steps_done + 1 : 0;
  const Index bytes = bytes_of<StepRecord>(records);
  require_possible(file_, file_.entry(kHistoryTensor).bytes == bytes, kHistoryTensor);
  require_memory(2 * static_cast<double>(bytes), name() + ": its history",
                 "Use a machine with more memory.");
  optimizer_.history.resize(records);
  file_.read(kHistoryTensor, 0, std::as_writable_bytes(std::span(optimizer_.history)));
}

// They are positions in the history.
void Checkpoint::check_last_steps(Ownership share) const {
  std::vector<Tensor> tensors = record_.training.state_tensors(record_.network);
  std::erase_if(tensors, [](const Tensor& tensor) { return tensor.slot != Slot::kLastSteps; });
  const std::int32_t steps = optimizer_.counters.steps_done;
  const auto is_done = [steps](float bits) {
    const auto step = std::bit_cast<std::int32_t>(bits);
    return step >= settled(steps) && step <= steps;
  };
  for_each_block(
      tensors, *this,
      [&](const Tensor& tensor, Index, std::span<const float> values) {
        require_possible(file_, std::ranges::all_of(values, is_done), tensor.name());
      },
      share);
}

void Checkpoint::require_part_of(const Network& network, const TrainConfig& training,
                                 const FitTask& task) const {
  require_possible(file_, training.keeps_history() == record_.training.keeps_history(),
                   kHistoryTensor);
  const auto same_place = [](const Tensor& a, const Tensor& b) {
    return a.name() == b.name() && a.rows == b.rows && a.width == b.width;
  };
  require_possible(file_,
                   std::ranges::equal(training.state_tensors(network),
                                      record_.training.state_tensors(record_.network), same_place),
                   "tensors");
  const FitPosition& position = record_.position;
  const Index epoch = task.steps_an_epoch();
  // An epoch whose validation was interrupted is still under way.
  const Index epochs_done = (position.steps - (position.awaits_review ? 1 : 0)) / epoch;
  const Index into_epoch = position.steps - epochs_done * epoch;
  const Index rows = std::min(into_epoch * task.rows.sample.batch_size, task.rows.training->rows());
  require_possible(
      file_,
      std::ssize(position.epochs) == epochs_done &&
          position.planned_end - position.steps <= epoch - into_epoch &&
          position.tally.rows == rows &&
          (!position.awaits_review || (into_epoch > 0 && position.steps == position.planned_end)) &&
          !(position.is_between_passes() && into_epoch > 0 && position.validations.empty()),
      "position");
}

CheckpointTensors Checkpoint::best_weights() const { return {file_, kBestPrefix}; }

}  // namespace sparsetrain
