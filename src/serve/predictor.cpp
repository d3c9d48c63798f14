#include "sparsetrain/predictor.hpp"

#include "serve/scorer.hpp"

namespace sparsetrain {

struct Workspace::State : serve::Scratch {};

Workspace::Workspace() noexcept = default;
Workspace::Workspace(const Predictor& predictor) { predictor.state().reserve(state()); }
Workspace::~Workspace() = default;
Workspace::Workspace(Workspace&&) noexcept = default;
Workspace& Workspace::operator=(Workspace&&) noexcept = default;

Index Workspace::ignored() const noexcept { return state_ ? state_->ignored : 0; }

Workspace::State& Workspace::state() {
  if (!state_) state_ = std::make_unique<State>();
  return *state_;
}

Predictor Predictor::open(const std::filesystem::path& path, const OpenOptions& options) {
  return Predictor(std::make_shared<const State>(path, options));
}

Predictor::Predictor(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const Schema& Predictor::schema() const noexcept { return state_->schema(); }
Index Predictor::features() const noexcept { return schema().features; }
Index Predictor::outputs() const noexcept { return state_->outputs(); }
Index Predictor::embedding_size() const noexcept { return state_->embedding_size(); }
Index Predictor::vector_size() const noexcept { return state_->vector_size(); }
bool Predictor::has_index() const noexcept { return state_->index() != nullptr; }
bool Predictor::ranks_its_features() const noexcept { return state_->ranks_its_features(); }

std::string_view Predictor::output_name(Index output) const { return state_->output_name(output); }

std::optional<std::int32_t> Predictor::find_output(std::string_view name) const noexcept {
  return state_->find_output(name);
}

Index Predictor::fields() const noexcept { return state_->fields().count(); }

std::string_view Predictor::field_name(Index field) const { return state_->fields().name(field); }

SparseRow Predictor::encode(std::span<const Field> fields, Workspace& workspace) const {
  return state_->encode(serve::FieldReader::Fields::of(fields), workspace.state());
}

std::span<float> Predictor::scores(const SparseRow& row, std::span<float> scores,
                                   Workspace& workspace, const ScoreOptions& options) const {
  return state_->scores({row}, scores, workspace.state(), options);
}

std::span<float> Predictor::scores_of(const SparseRow& row,
                                      std::span<const std::int32_t> candidates,
                                      std::span<float> scores, Workspace& workspace,
                                      const ScoreOptions& options) const {
  return state_->scores_of({row}, candidates, scores, workspace.state(), options);
}

std::span<Scored> Predictor::top_k(const SparseRow& row, std::span<Scored> best,
                                   Workspace& workspace, const TopKOptions& options) const {
  return state_->top_k({row}, best, workspace.state(), options);
}

std::span<float> Predictor::score_candidates(std::span<const Field> context,
                                             std::span<const Field> candidates, Index count,
                                             std::span<float> scores, Workspace& workspace,
                                             const ScoreOptions& options) const {
  using Fields = serve::FieldReader::Fields;
  return state_->score_candidates(Fields::of(context), Fields::of(candidates), count, scores,
                                  workspace.state(), options);
}

std::span<Scored> Predictor::similar(Index item, std::span<Scored> best, Workspace& workspace,
                                     const TopKOptions& options) const {
  return state_->similar(item, best, workspace.state(), options);
}

std::span<float> Predictor::user_vector(const SparseRow& row, std::span<float> vector,
                                        Workspace& workspace) const {
  return state_->user_vector({row}, vector, workspace.state());
}

std::span<float> Predictor::item_vector(Index item, std::span<float> vector) const {
  return state_->item_vector(item, vector);
}

std::span<float> Predictor::embed(const SparseRow& row, std::span<float> embedding,
                                  Workspace& workspace) const {
  return state_->embed({row}, embedding, workspace.state());
}

}  // namespace sparsetrain
