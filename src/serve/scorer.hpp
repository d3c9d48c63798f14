#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/array.hpp"
#include "encoding/id_list.hpp"
#include "serve/field_reader.hpp"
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
  Index ignored = 0;
  EncodedFields encoded;
};

/// The work of a Predictor, which the C API shares. Its methods are described there.
class Scorer {
 public:
  Scorer(const std::filesystem::path& path, const OpenOptions& options);
  Scorer(std::string name, const Network& network, ServedWeights weights);

  const Schema& schema() const { return schema_; }
  Index outputs() const { return last_layer().outputs; }
  Index embedding_size() const { return weights_.layers().size() > 1 ? last_layer().inputs : 0; }
  bool ranks_its_features() const { return ranks_its_features_; }
  std::string_view output_name(Index output) const;
  std::optional<std::int32_t> find_output(std::string_view name) const;
  const FieldReader& fields() const { return field_reader_; }

  void reserve(Scratch& scratch) const;
  SparseRow encode(const FieldReader::Fields& fields, Scratch& scratch) const;

  std::span<float> scores(const AnyRow& row, std::span<float> scores, Scratch& scratch,
                          const ScoreOptions& options) const;
  std::span<float> scores_of(const AnyRow& row, std::span<const std::int32_t> candidates,
                             std::span<float> scores, Scratch& scratch,
                             const ScoreOptions& options) const;
  std::span<Scored> top_k(const AnyRow& row, std::span<Scored> best, Scratch& scratch,
                          const TopKOptions& options) const;
  std::span<float> embed(const AnyRow& row, std::span<float> embedding, Scratch& scratch) const;

 private:
  Scorer(const TensorFile& file, const OpenOptions& options);
  Scorer(const TensorFile& file, const ModelRecord& record, const OpenOptions& options);

  const Layer& last_layer() const { return weights_.layers().back(); }
  void require_output(Index output, std::string_view role) const;
  void require_finite(std::span<const float> sums) const;

  std::span<const Entry> read(const AnyRow& row, bool merged, Scratch& scratch) const;

  /// Returns the last layer's inputs that are not 0. All are in `scratch.hidden`, if they are
  /// hidden.
  std::span<const Entry> run_hidden(std::span<const Entry> inputs, Scratch& scratch) const;
  std::span<float> run_all(std::span<const Entry> inputs, Wanted wanted, float* logits,
                           Scratch& scratch) const;
  std::span<float> score(const AnyRow& row, Wanted wanted, std::span<float> scores,
                         Scratch& scratch, const ScoreOptions& options) const;
  Softmax softmax_of(std::span<const float> logits) const;

  const Kernels& kernels_ = best_kernels();
  std::string file_;
  ServedWeights weights_;
  RowReader reader_;
  FieldReader field_reader_;
  Schema schema_;
  std::shared_ptr<const IdList> output_names_;  ///< null where outputs have only numbers
  Activation activation_;
  Objective objective_;
  Index widest_hidden_ = 0;
  bool transposed_;
  bool ranks_its_features_;
};

}  // namespace sparsetrain::serve

struct sparsetrain::Predictor::State : sparsetrain::serve::Scorer {
  using Scorer::Scorer;
};
