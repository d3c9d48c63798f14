#include "serve/scorer.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/flush_denormals.hpp"

namespace sparsetrain::serve {
namespace {

ModelRecord record_to_serve(const TensorFile& file) {
  require_model(file);
  return read_model_record(file);
}

void require_buffer(std::span<const float> buffer, Index needed, std::string_view what) {
  if (std::ssize(buffer) >= needed) return;
  refuse("The buffer for the {} holds {} numbers, but needs {}.", what, buffer.size(), needed);
}

}  // namespace

Scorer::Scorer(const std::filesystem::path& path, const OpenOptions& options)
    : Scorer(TensorFile(options.index ? indexed_file(path) : path), options) {}

Scorer::Scorer(const TensorFile& file, const OpenOptions& options)
    : Scorer(file, record_to_serve(file), options) {}

Scorer::Scorer(const TensorFile& file, const ModelRecord& record, const OpenOptions& options)
    : Scorer(file.name(), record.network, {file, record, options}) {
  checksum_ = record.checksum;
  if (options.index) index_ = std::make_shared<ItemIndex>(file_, checksum_, item_vectors());
}

Scorer::Scorer(std::string name, const Network& network, ServedWeights weights)
    : file_(std::move(name)),
      weights_(std::move(weights)),
      reader_(network),
      field_reader_(network),
      schema_(network.schema()),
      network_(network),
      output_names_(network),
      objective_{.loss = network.loss},
      outputs_(network.outputs()),
      excludes_seen_(network.excludes_seen()),
      ranks_its_features_(network.has_items_in_and_out()) {
  for (const Index width : network.hidden) widest_layer_ = std::max(widest_layer_, width);
}

std::string_view Scorer::output_name(Index output) const {
  require_output(output, "The name asked for");
  return output_names_[output];
}

void Scorer::reserve(Scratch& scratch) const {
  scratch.row.reserve(reader_.room());
  scratch.hidden.reserve(widest_layer_);
  scratch.active.reserve(widest_layer_);
  scratch.logits.reserve(outputs());
  scratch.shortlist.reserve(outputs());
  scratch.marks.reserve(outputs());
  scratch.shared.reserve(field_reader_.count() > 0 ? first_layer().outputs : 0);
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
std::span<const Entry> Scorer::run_hidden(const Layer& first, std::span<const Entry> inputs,
                                          Scratch& scratch) const {
  for (std::size_t index = 0; index < network_.hidden.size(); ++index) {
    const Layer& layer = index == 0 ? first : weights_.layers()[index];
    const std::span<float> values(scratch.hidden.data(), layer.outputs);
    kernels_.sparse_sums(layer, inputs, {.count = layer.outputs}, values.data());
    network_.tied ? kernels_.scale_to_length_one(values) : kernels_.normalize(layer, values.data());
    require_finite(values);
    if (network_.tied) return {};
    kernels_.activate_all(network_.activation, values);
    Entry* active = scratch.active.data();
    inputs = {active, active + kernels_.list_nonzeros(values, active)};
  }
  return inputs;
}

std::span<float> Scorer::run_last(const Layer& first, std::span<const Entry> active, Wanted wanted,
                                  float* sums, Scratch& scratch) const {
  if (network_.tied) {
    kernels_.cosines(first, scratch.hidden.data(), wanted, sums);
  } else if (network_.last_layer_transposed) {
    kernels_.transposed_sums(last_layer(), scratch.hidden.data(), wanted, sums);
  } else {
    kernels_.sparse_sums(network_.hidden.empty() ? first : last_layer(), active, wanted, sums);
  }
  const std::span<float> filled(sums, wanted.count);
  require_finite(filled);
  return filled;
}

Softmax Scorer::softmax_of(std::span<const float> logits) const {
  return objective_.is_softmax() && !network_.tied && !logits.empty() ? kernels_.softmax_of(logits)
                                                                      : Softmax{};
}

void Scorer::finish_scores(std::span<float> sums, Softmax softmax, bool logits) const {
  if (!network_.tied && !logits) kernels_.probabilities(objective_, softmax, sums);
  if (!network_.tied || !logits) return;
  for (float& cosine : sums) cosine /= network_.temperature;
}

std::span<float> Scorer::score(const Layer& first, std::span<const Entry> inputs, Wanted wanted,
                               float* scores, Scratch& scratch, const ScoreOptions& options) const {
  if (wanted.count == 0) return {};
  const std::span<float> sums =
      run_last(first, run_hidden(first, inputs, scratch), wanted, scores, scratch);
  finish_scores(sums, options.logits ? Softmax{} : softmax_of(sums), options.logits);
  return sums;
}

std::span<float> Scorer::scores(const AnyRow& row, std::span<float> scores, Scratch& scratch,
                                const ScoreOptions& options) const {
  const FlushDenormals as_in_training;
  require_buffer(scores, outputs(), "scores");
  return score(first_layer(), read(row, false, scratch), {.count = outputs()}, scores.data(),
               scratch, options);
}

std::span<float> Scorer::scores_of(const AnyRow& row, std::span<const std::int32_t> candidates,
                                   std::span<float> scores, Scratch& scratch,
                                   const ScoreOptions& options) const {
  const FlushDenormals as_in_training;
  for (const std::int32_t output : candidates) require_output(output, "A candidate");
  require_buffer(scores, std::ssize(candidates), "scores");
  return score(first_layer(), read(row, false, scratch),
               {candidates.data(), std::ssize(candidates)}, scores.data(), scratch, options);
}

// The context's sums stand in for the first layer's bias.
std::span<float> Scorer::score_candidates(const FieldReader::Fields& context,
                                          const FieldReader::Fields& candidates, Index count,
                                          std::span<float> scores, Scratch& scratch,
                                          const ScoreOptions& options) const {
  const FlushDenormals as_in_training;
  if (count == 0 && candidates.count == 0) return {};
  reserve(scratch);
  const FieldReader::Context shared = field_reader_.encode_context(
      context, candidates, count, scratch.row, scratch.encoded, scratch.ignored);
  require_buffer(scores, count * outputs(), "scores");
  // A row's length and its logarithms depend on all its cells, so such a model shares nothing.
  const bool shares = !network_.normalize_rows && !network_.log_counts;
  Layer first = first_layer();
  if (shares) {
    kernels_.sparse_sums(first, shared.entries, {.count = first.outputs}, scratch.shared.data());
    first.bias = scratch.shared.data();
  }
  for (Index i = 0; i < count; ++i) {
    std::span<const Entry> inputs =
        field_reader_.encode_candidate(shared, candidates, i, scratch.encoded, scratch.ignored);
    if (!shares) inputs = reader_.join(shared.entries, inputs, scratch.encoded.candidate.data());
    score(first, inputs, {.count = outputs()}, &scores[i * outputs()], scratch, options);
  }
  return scores.first(count * outputs());
}

std::span<float> Scorer::embed(const AnyRow& row, std::span<float> embedding,
                               Scratch& scratch) const {
  const FlushDenormals as_in_training;
  require_vectors();
  require_buffer(embedding, embedding_size(), "embedding");
  run_hidden(first_layer(), read(row, false, scratch), scratch);
  std::copy_n(scratch.hidden.data(), embedding_size(), embedding.begin());
  return embedding.first(embedding_size());
}

void Scorer::require_vectors() const {
  if (embedding_size() == 0)
    refuse_file(file_, "a linear model has no embedding. Train one with --hidden.");
}

std::span<float> Scorer::user_vector(const AnyRow& row, std::span<float> vector,
                                     Scratch& scratch) const {
  require_buffer(vector, vector_size(), "vector");
  embed(row, vector, scratch);
  if (!network_.tied) vector[embedding_size()] = 1;
  return vector.first(vector_size());
}

std::span<float> Scorer::item_vector(Index item, std::span<float> vector) const {
  const FlushDenormals as_in_training;
  require_vectors();
  require_output(item, "The item asked for");
  require_buffer(vector, vector_size(), "vector");
  vector = vector.first(vector_size());
  const Index width = embedding_size();
  const Layer& layer = last_layer();
  const bool has_rows = network_.tied || network_.last_layer_transposed;
  for (Index i = 0; i < width; ++i)
    vector[i] = layer.weight(has_rows ? item * width + i : i * outputs() + item);
  if (network_.tied) {
    kernels_.scale_to_length_one(vector);
  } else {
    vector[width] = layer.bias[item];
  }
  require_finite(vector);
  return vector;
}

ItemVectors Scorer::item_vectors() const {
  require_vectors();
  return {outputs(), embedding_size(), [this](Index item, std::span<float> vector) {
            vector.back() = 0;
            item_vector(item, vector);
          }};
}

}  // namespace sparsetrain::serve
