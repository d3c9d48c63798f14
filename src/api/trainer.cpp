// The public Trainer, and what it gives of its weights.

#include "api/model_state.hpp"
#include "api/trainer_state.hpp"
#include "base/errors.hpp"
#include "fit/prediction.hpp"
#include "model/model_file.hpp"
#include "serve/scorer.hpp"

namespace sparsetrain {

Trainer::State::State(const Schema& schema, const TrainerOptions& options)
    : schema_(schema),
      options_(options),
      group_(process_group_of(options.hardware)),
      hardware_(options.hardware),
      start_(schema, options),
      training_{options.optimizer, options.seed, options.objective} {
  check_options({options});
  training_.validate(network());
  require_agreement(group_, [&] {
    Settings all = option_texts({options}, Option::Scope::kRanks);
    all.insert({{"--device", hardware_.has_gpus() ? "cuda" : "cpu"},
                {kInitSetting, start_.init_fingerprint}});
    return all;
  });
}

void Trainer::State::require_room_at(const std::filesystem::path& path) const {
  if (is_first_rank(group_)) require_writable(path, model_bytes(network()));
}

Predictions Trainer::State::predict(const Dataset& data, const PredictOptions& options) {
  require_finished();
  if (engine_) return predict_rows(*engine_, group_, data, options);
  return predict_rows(*hardware_.start_engine({network(), placement()}, weights()), group_, data,
                      options);
}

const WeightSource& Trainer::State::whole_weights() const {
  require_finished();
  if (group_ != nullptr)
    refuse("a model is copied in one process. With several ranks, save it and open that.");
  return weights();
}

void Trainer::State::save_model(const Saver& save) const {
  require_finished();
  gather_finite({&weights()}, [&](const Sources& whole) {
    save([&](const ByteWriter& to) { write_model(to, network(), *whole[0]); });
  });
}

void Trainer::State::save_checkpoint(const Saver& save) const {
  if (!interrupted_ && !updated_) {
    fail("no fit stands interrupted. For others, set FitOptions::checkpoint.");
  }
  gather_finite(engine_state(), [&](const Sources& whole) { save(checkpoint_of(whole, false)); });
}

void Trainer::State::remove_automatic_checkpoint() {
  std::error_code absent;
  if (is_first_rank(group_)) std::filesystem::remove(automatic_checkpoint_, absent);
  automatic_checkpoint_.clear();
}

void Trainer::State::require_finished() const {
  if (interrupted_) fail("the fit was interrupted, so it has no model yet. Call fit() again.");
}

const WeightSource& Trainer::State::weights() const {
  if (engine_) return *engine_;
  if (!start_.weights) fail("an earlier fit failed, and left no weights. Start again.");
  return *start_.weights;
}

void Trainer::State::gather(const Sources& own,
                            const std::function<void(const Sources&)>& use) const {
  if (group_ == nullptr) return use(own);
  use_on_first_rank(*group_, placement() == Placement::kSharded, own, use);
}

void Trainer::State::gather_finite(const Sources& own,
                                   const std::function<void(const Sources&)>& use) const {
  try {
    gather(own, use);
  } catch (const NotFinite& tensor) {
    const FitPosition& position = fit_.position;
    fail("nothing was saved: {} became NaN or infinite by epoch {}, step {}. {}", tensor.what(),
         position.all_epochs_begun() - position.earlier_epochs, position.steps,
         divergence_remedy(hardware_.precision()));
  }
}

FitRecord Trainer::State::fit_record(bool is_automatic) const {
  return {network(), training_, settings_, fit_.position, is_automatic, choices_};
}

Trainer::State::Contents Trainer::State::checkpoint_of(const Sources& whole,
                                                       bool is_automatic) const {
  return [this, &whole, is_automatic](const ByteWriter& to) {
    CheckpointWriter(fit_record(is_automatic), engine_->read_optimizer_state(), *whole[0], whole[1])
        .write_common(to);
  };
}

void Trainer::State::write_checkpoint(const FitSetup& setup, CheckpointFile& file) {
  file.name();
  if (file.is_automatic()) automatic_checkpoint_ = file.path();
  if (is_first_rank(group_) && settings_.empty()) settings_ = settings(setup);
  constexpr double kLargeTable = 8e6;  // bytes of weights
  const Tensor table = network().tensors().front();
  const int owners = engine_->share().owners;
  if (owners > 1 && table.rows >= owners && table.bytes() >= kLargeTable &&
      file.save_shares({fit_record(file.is_automatic()), engine_->read_optimizer_state(), *engine_,
                        engine_->kept_weights(), owners}))
    return;
  gather(engine_state(),
         [&](const Sources& whole) { file.save(checkpoint_of(whole, file.is_automatic())); });
}

Trainer::Trainer(const Schema& schema, const TrainerOptions& options) {
  run_collectively(process_group_of(options.hardware),
                   [&] { state_ = std::make_unique<State>(schema, options); });
}

Trainer::~Trainer() = default;
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;

Schema Trainer::schema() const { return state_->network().schema(); }

const std::vector<std::string>& Trainer::warnings() const { return state_->hardware().warnings(); }

History Trainer::fit(const Dataset& data, const FitOptions& options) {
  History history;
  run_collectively(state_->group(), [&] { history = State::fit_in_stages(state_, data, options); });
  return history;
}

void Trainer::require_room_at(const std::filesystem::path& path) const {
  run_collectively(state_->group(), [&] { state_->require_room_at(path); });
}

void Trainer::end_fit() { state_->end_fit(); }

Scores Trainer::update(const Dataset& data, Index batch_size,
                       const std::function<bool()>& should_interrupt) {
  return state_->update(data, batch_size, should_interrupt);
}

Predictions Trainer::predict(const Dataset& data, const PredictOptions& options) {
  Predictions predictions;
  run_collectively(state_->group(), [&] { predictions = state_->predict(data, options); });
  return predictions;
}

Model Trainer::model(const HardwareOptions& hardware) const {
  return Model(std::make_unique<Model::State>(Hardware(hardware), state_->network(),
                                              state_->whole_weights()));
}

Predictor Trainer::predictor() const {
  const Network& network = state_->network();
  return Predictor(std::make_shared<Predictor::State>(
      "the model", network,
      serve::ServedWeights(network, InUserUnits(network, state_->whole_weights()))));
}

void Trainer::save(const std::filesystem::path& path) const {
  run_collectively(state_->group(), [&] {
    state_->save_model([&](const State::Contents& contents) { save_file(path, contents); });
    state_->remove_automatic_checkpoint();
  });
}

void Trainer::save_checkpoint(const std::filesystem::path& path) const {
  run_collectively(state_->group(), [&] {
    state_->save_checkpoint([&](const State::Contents& contents) { save_file(path, contents); });
  });
}

void Trainer::write(const ByteWriter& to) const {
  run_collectively(state_->group(), [&] {
    state_->save_model([&](const State::Contents& contents) { contents(to); });
  });
}

void Trainer::write_checkpoint(const ByteWriter& to) const {
  run_collectively(state_->group(), [&] {
    state_->save_checkpoint([&](const State::Contents& contents) { contents(to); });
  });
}

}  // namespace sparsetrain
