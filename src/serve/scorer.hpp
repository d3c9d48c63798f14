#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/array.hpp"
#include "model/output_names.hpp"
#include "serve/field_reader.hpp"
#include "serve/item_index.hpp"
#include "serve/row_reader.hpp"
#include "serve/served_weights.hpp"

namespace sparsetrain::serve {

/// What a Workspace holds. No call reads what an earlier one left, unless the caller hands it
/// an encoded row.
struct Scratch {
  Array<Entry> row;
  Array<float> hidden;
  Array<Entry> active;  ///< those of `hidden` that are not 0
  Array<float> logits;
  Array<float> shared;  ///< the first layer's sums for the context of candidates
  Array<std::int32_t> shortlist;
  Array<std::uint8_t> marks;  ///< [outputs] all 0 between calls
  Index ignored = 0;
  EncodedFields encoded;
};

/// The work of a Predictor, which the C API shares. Its methods are described there.
class Scorer {
 public:
  Scorer(const std::filesystem::path& path, const OpenOptions& options);
  Scorer(std::string name, const Network& network, ServedWeights weights);

  const Schema& schema() const { return schema_; }
  const Network& network() const { return network_; }
  const std::string& name() const { return file_; }
  const std::string& checksum() const { return checksum_; }  ///< Empty unless it is of a file.
  Index outputs() const { return outputs_; }
  Index embedding_size() const { return network_.hidden.empty() ? 0 : network_.hidden.back(); }
  Index vector_size() const {
    return embedding_size() + (network_.tied || network_.hidden.empty() ? 0 : 1);
  }
  bool ranks_its_features() const { return ranks_its_features_; }
  std::string_view output_name(Index output) const;
  std::optional<std::int32_t> find_output(std::string_view name) const {
    return output_names_.find(name);
  }
  const FieldReader& fields() const { return field_reader_; }

  /// For ItemIndex. It views this. Throws an InputError for a linear model.
  ItemVectors item_vectors() const;
  const ItemIndex* index() const { return index_.get(); }
  void set_index(std::shared_ptr<const ItemIndex> index) { index_ = std::move(index); }

  void reserve(Scratch& scratch) const;
  SparseRow encode(const FieldReader::Fields& fields, Scratch& scratch) const;

  std::span<float> scores(const AnyRow& row, std::span<float> scores, Scratch& scratch,
                          const ScoreOptions& options) const;
  std::span<float> scores_of(const AnyRow& row, std::span<const std::int32_t> candidates,
                             std::span<float> scores, Scratch& scratch,
                             const ScoreOptions& options) const;
  std::span<Scored> top_k(const AnyRow& row, std::span<Scored> best, Scratch& scratch,
                          const TopKOptions& options) const;
  std::span<float> score_candidates(const FieldReader::Fields& context,
                                    const FieldReader::Fields& candidates, Index count,
                                    std::span<float> scores, Scratch& scratch,
                                    const ScoreOptions& options) const;
  std::span<Scored> similar(Index item, std::span<Scored> best, Scratch& scratch,
                            const TopKOptions& options) const;
  std::span<float> user_vector(const AnyRow& row, std::span<float> vector, Scratch& scratch) const;
  std::span<float> item_vector(Index item, std::span<float> vector) const;
  std::span<float> embed(const AnyRow& row, std::span<float> embedding, Scratch& scratch) const;

 private:
  Scorer(const TensorFile& file, const OpenOptions& options);
  Scorer(const TensorFile& file, const ModelRecord& record, const OpenOptions& options);

  const Layer& first_layer() const { return weights_.layers().front(); }
  const Layer& last_layer() const { return weights_.layers().back(); }
  void require_output(Index output, std::string_view role) const;
  void require_finite(std::span<const float> sums) const;

  std::span<const Entry> read(const AnyRow& row, bool merged, Scratch& scratch) const;

  void require_vectors() const;

  /// Returns the last layer's inputs that are not 0. All are in `scratch.hidden`, if they are
  /// hidden; a tied model's are there alone. `first` stands for the first layer.
  std::span<const Entry> run_hidden(const Layer& first, std::span<const Entry> inputs,
                                    Scratch& scratch) const;

  /// Logits or, for a tied model, cosines.
  std::span<float> run_last(const Layer& first, std::span<const Entry> active, Wanted wanted,
                            float* sums, Scratch& scratch) const;
  std::span<float> score(const Layer& first, std::span<const Entry> inputs, Wanted wanted,
                         float* scores, Scratch& scratch, const ScoreOptions& options) const;
  Softmax softmax_of(std::span<const float> logits) const;

  /// From what run_last() gives.
  void finish_scores(std::span<float> sums, Softmax softmax, bool logits) const;

  class Ranking;  // in ranking.cpp

  const Kernels& kernels_ = best_kernels();
  std::string file_;
  ServedWeights weights_;
  RowReader reader_;
  FieldReader field_reader_;
  Schema schema_;
  Network network_;
  std::string checksum_;
  OutputNames output_names_;
  std::shared_ptr<const ItemIndex> index_;
  Objective objective_;
  Index outputs_;
  Index widest_layer_ = 0;  ///< of the hidden ones
  bool excludes_seen_;      ///< by default
  bool ranks_its_features_;
};

}  // namespace sparsetrain::serve

struct sparsetrain::Predictor::State : sparsetrain::serve::Scorer {
  using Scorer::Scorer;
};
