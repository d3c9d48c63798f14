#include "fit/score_tables.hpp"

#include <limits>
#include <set>

#include "base/bytes.hpp"
#include "base/errors.hpp"
#include "base/machine.hpp"

namespace sparsetrain {
namespace {

constexpr const char* kEpochsTensor = "history.epochs";
constexpr const char* kValidationsTensor = "history.validations";

/// NaN would not do: it is the value of a metric that was measured, and is undefined.
constexpr double kNotMeasured = -std::numeric_limits<double>::infinity();

std::vector<double> read_score_table(const TensorFile& file, const char* name, Index width) {
  const auto found = file.header().tensors.find(name);
  const Index row_bytes = bytes_of<double>(width);
  if (found == file.header().tensors.end() || found->second.type != "F64" ||
      found->second.bytes % row_bytes != 0 ||
      found->second.shape != std::vector{found->second.bytes / row_bytes, width}) {
    refuse("it lacks a tensor {} of {} columns. Use another copy.", name, width);
  }
  constexpr double kBytesInAMap = 16;  // for each byte of the table
  require_memory(kBytesInAMap * static_cast<double>(found->second.bytes), "its history",
                 "Use a machine with more memory.");
  std::vector<double> table(found->second.bytes / sizeof(double));
  file.read(name, 0, std::as_writable_bytes(std::span(table)));
  return table;
}

template <class Integer>
Integer count_from(double number) {
  if (!(number >= 0 && number < static_cast<double>(std::numeric_limits<Integer>::max()))) {
    refuse("its history counts {} of something. Use another copy.", number);
  }
  return static_cast<Integer>(number);
}

}  // namespace

ScoreTables::ScoreTables(const FitPosition& position) {
  std::set<std::string> names;
  const auto note_names = [&](const Scores& scores) {
    for (const auto& [name, value] : scores.metrics) names.insert(name);
  };
  for (const Epoch& epoch : position.epochs) {
    note_names(epoch);
    if (epoch.validation) note_names(*epoch.validation);
  }
  for (const Validation& validation : position.validations) note_names(validation);
  metrics_.assign(names.begin(), names.end());

  const auto real = [](Index count) { return static_cast<double>(count); };
  for (const Epoch& epoch : position.epochs) {
    epochs_.insert(epochs_.end(), {real(epoch.number), real(epoch.step), epoch.seconds, epoch.lr,
                                   epoch.validation_seconds});
    append_scores(epochs_, &epoch);
    append_scores(epochs_, epoch.validation ? &*epoch.validation : nullptr);
  }
  for (const Validation& validation : position.validations) {
    validations_.insert(validations_.end(),
                        {real(validation.epoch), real(validation.step), validation.seconds});
    append_scores(validations_, &validation);
  }
}

ScoreTables::ScoreTables(const TensorFile& file, std::vector<std::string> metrics)
    : metrics_(std::move(metrics)),
      epochs_(read_score_table(file, kEpochsTensor, epoch_width())),
      validations_(read_score_table(file, kValidationsTensor, validation_width())) {}

void ScoreTables::lay_out(SafetensorsHeader& header) const {
  const auto append = [&](const char* name, Index size, Index width) {
    header.append(name, "F64", {size / width, width}, bytes_of<double>(size));
  };
  append(kEpochsTensor, std::ssize(epochs_), epoch_width());
  append(kValidationsTensor, std::ssize(validations_), validation_width());
}

void ScoreTables::write_to(const ByteWriter& write) const {
  write(bytes_in(epochs_));
  write(bytes_in(validations_));
}

void ScoreTables::restore(FitPosition& position) const {
  for (Index at = 0; at < std::ssize(epochs_); at += epoch_width()) {
    const double* row = &epochs_[at];
    const double* validation = row + 5 + scores_width();
    position.epochs.push_back(
        {scores_at(row + 5), count_from<int>(row[0]), row[2],
         *validation == kNotMeasured ? std::nullopt : std::optional(scores_at(validation)), row[3],
         count_from<Index>(row[1]), row[4]});
  }
  for (Index at = 0; at < std::ssize(validations_); at += validation_width()) {
    const double* row = &validations_[at];
    position.validations.push_back(
        {scores_at(row + 3), count_from<int>(row[0]), count_from<Index>(row[1]), row[2]});
  }
}

void ScoreTables::append_scores(std::vector<double>& table, const Scores* scores) const {
  if (scores == nullptr) return table.resize(table.size() + scores_width(), kNotMeasured);
  table.insert(table.end(), {static_cast<double>(scores->rows), scores->loss});
  for (const std::string& name : metrics_) {
    const auto found = scores->metrics.find(name);
    table.push_back(found == scores->metrics.end() ? kNotMeasured : found->second);
  }
}

Scores ScoreTables::scores_at(const double* row) const {
  Scores scores{count_from<Index>(row[0]), row[1]};
  for (Index i = 0; i < std::ssize(metrics_); ++i) {
    if (row[2 + i] != kNotMeasured) scores.metrics[metrics_[i]] = row[2 + i];
  }
  return scores;
}

}  // namespace sparsetrain
