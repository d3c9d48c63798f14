#include "serve/scorer.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/errors.hpp"
#include "base/flush_denormals.hpp"
#include "base/ranking.hpp"

namespace sparsetrain::serve {
namespace {

ModelRecord record_to_serve(const TensorFile& file) {
  require_model(file);
  return read_model_record(file);
}

std::shared_ptr<const IdList> names_of_outputs(const Network& network) {
  if (!network.has_classes()) return output_names_of(network.encoding, network.outputs());
  auto names = std::make_shared<IdList>();
  // A binary model's one output is for its later class.
  for (const std::string& name : std::span(network.classes).last(network.outputs()))
    names->add(name);
  return names;
}

void require_buffer(std::span<const float> buffer, Index needed, std::string_view what) {
  if (std::ssize(buffer) >= needed) return;
  refuse("The buffer for the {} holds {} numbers, but needs {}.", what, buffer.size(), needed);
}

}  // namespace

Scorer::Scorer(const std::filesystem::path& path, const OpenOptions& options)
    : Scorer(TensorFile(path), options) {}

Scorer::Scorer(const TensorFile& file, const OpenOptions& options)
    : Scorer(file, record_to_serve(file), options) {}

Scorer::Scorer(const TensorFile& file, const ModelRecord& record, const OpenOptions& options)
    : Scorer(file.name(), record.network, {file, record, options}) {}

Scorer::Scorer(std::string name, const Network& network, ServedWeights weights)
    : file_(std::move(name)),
      weights_(std::move(weights)),
      reader_(network),
      field_reader_(network),
      schema_(network.schema()),
      output_names_(names_of_outputs(network)),
      activation_(network.activation),
      objective_{.loss = network.loss},
      transposed_(network.last_layer_transposed),
      ranks_its_features_(network.has_items_in_and_out()) {
  for (const Index width : network.hidden) widest_hidden_ = std::max(widest_hidden_, width);
}

std::string_view Scorer::output_name(Index output) const {
  require_output(output, "The name asked for");
  return output_names_ ? (*output_names_)[output] : std::string_view("");
}

std::optional<std::int32_t> Scorer::find_output(std::string_view name) const {
  if (output_names_) {
    const std::int32_t output = output_names_->find(name);
    return output == IdList::kUnknown ? std::nullopt : std::optional(output);
  }
  const std::optional<std::uint64_t> number = whole_number_of(name);
  if (!number || std::cmp_greater_equal(*number, outputs())) return {};
  return static_cast<std::int32_t>(*number);
}

void Scorer::reserve(Scratch& scratch) const {
  scratch.row.reserve(reader_.room());
  scratch.hidden.reserve(widest_hidden_);
  scratch.active.reserve(widest_hidden_);
  scratch.logits.reserve(outputs());
  field_reader_.reserve(scratch.encoded);
}

SparseRow Scorer::encode(const FieldReader::Fields& fields, Scratch& scratch) const {
  const FlushDenormals as_in_training;
  reserve(scratch);
  return field_reader_.encode(fields, scratch.row, scratch.encoded, scratch.ignored);
}

void Scorer::require_output(Index output, std::string_view role) const {
  if (output >= 0 && output < outputs()) return;
  refuse("{} is output {}, but the model's outputs are 0 to {}.", role, output, outputs() - 1);
}

void Scorer::require_finite(std::span<const float> sums) const {
  if (kernels_.are_finite(sums)) return;
  refuse_file(file_,
              "this row's sums are not finite. Scale its values down or, if the model was opened "
              "unverified, verify it.");
}

std::span<const Entry> Scorer::read(const AnyRow& row, bool merged, Scratch& scratch) const {
  reserve(scratch);
  const auto [entries, ignored] = reader_.read(row, merged, scratch.row.data());
  scratch.ignored = ignored;
  return entries;
}

// ReLU leaves half of a layer's outputs or more at 0, and their rows of the next are never read.
std::span<const Entry> Scorer::run_hidden(std::span<const Entry> inputs, Scratch& scratch) const {
  for (const Layer& layer : std::span(weights_.layers().data(), &last_layer())) {
    const std::span<float> values(scratch.hidden.data(), layer.outputs);
    kernels_.sparse_sums(layer, inputs, {.count = layer.outputs}, values.data());
    kernels_.normalize(layer, values.data());
    require_finite(values);
    kernels_.activate_all(activation_, values);
    Entry* active = scratch.active.data();
    inputs = {active, active + kernels_.list_nonzeros(values, active)};
  }
  return inputs;
}

std::span<float> Scorer::run_all(std::span<const Entry> inputs, Wanted wanted, float* logits,
                                 Scratch& scratch) const {
  const std::span<const Entry> active = run_hidden(inputs, scratch);
  if (transposed_) {
    kernels_.transposed_sums(last_layer(), scratch.hidden.data(), wanted, logits);
  } else {
    kernels_.sparse_sums(last_layer(), active, wanted, logits);
  }
  const std::span<float> filled(logits, wanted.count);
  require_finite(filled);
  return filled;
}

Softmax Scorer::softmax_of(std::span<const float> logits) const {
  return objective_.is_softmax() ? kernels_.softmax_of(logits) : Softmax{};
}

std::span<float> Scorer::score(const AnyRow& row, Wanted wanted, std::span<float> scores,
                               Scratch& scratch, const ScoreOptions& options) const {
  const FlushDenormals as_in_training;
  require_buffer(scores, wanted.count, "scores");
  const std::span<const Entry> inputs = read(row, false, scratch);
  if (wanted.count == 0) return {};
  scores = run_all(inputs, wanted, scores.data(), scratch);
  if (!options.logits) kernels_.probabilities(objective_, softmax_of(scores), scores);
  return scores;
}

std::span<float> Scorer::scores(const AnyRow& row, std::span<float> scores, Scratch& scratch,
                                const ScoreOptions& options) const {
  return score(row, {.count = outputs()}, scores, scratch, options);
}

std::span<float> Scorer::scores_of(const AnyRow& row, std::span<const std::int32_t> candidates,
                                   std::span<float> scores, Scratch& scratch,
                                   const ScoreOptions& options) const {
  for (const std::int32_t output : candidates) require_output(output, "A candidate");
  return score(row, {candidates.data(), std::ssize(candidates)}, scores, scratch, options);
}

std::span<Scored> Scorer::top_k(const AnyRow& row, std::span<Scored> best, Scratch& scratch,
                                const TopKOptions& options) const {
  const FlushDenormals as_in_training;
  for (const std::int32_t output : options.exclude) require_output(output, "An exclusion");
  if (options.exclude_seen && !ranks_its_features_) {
    refuse_file(file_,
                "exclude_seen needs features and outputs that are the same items, and this model's "
                "are not. List the outputs in exclude.");
  }
  const std::span<const Entry> inputs = read(row, options.exclude_seen, scratch);
  const std::span<float> logits =
      run_all(inputs, {.count = outputs()}, scratch.logits.data(), scratch);
  const Softmax softmax = options.logits ? Softmax{} : softmax_of(logits);

  constexpr float kUnranked = -std::numeric_limits<float>::infinity();
  for (const std::int32_t output : options.exclude) logits[output] = kUnranked;
  if (options.exclude_seen) {
    for (const Entry seen : inputs) logits[seen.index] = kUnranked;
  }
  best = best.first(rank_largest(logits, [](Index) { return false; }, best));
  if (options.logits) return best;

  const std::span<float> scores = logits.first(best.size());
  std::ranges::transform(best, scores.begin(), &Scored::score);
  kernels_.probabilities(objective_, softmax, scores);
  for (std::size_t place = 0; place < best.size(); ++place) best[place].score = scores[place];
  return best;
}

std::span<float> Scorer::embed(const AnyRow& row, std::span<float> embedding,
                               Scratch& scratch) const {
  const FlushDenormals as_in_training;
  if (embedding_size() == 0)
    refuse_file(file_, "a linear model has no embedding. Train one with --hidden.");
  require_buffer(embedding, embedding_size(), "embedding");
  run_hidden(read(row, false, scratch), scratch);
  std::copy_n(scratch.hidden.data(), embedding_size(), embedding.begin());
  return embedding.first(embedding_size());
}

}  // namespace sparsetrain::serve
