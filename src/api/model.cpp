#include "sparsetrain/model.hpp"

#include <algorithm>
#include <cmath>

#include "api/agreement.hpp"
#include "api/dataset_contents.hpp"
#include "api/hardware.hpp"
#include "base/errors.hpp"
#include "base/machine.hpp"
#include "data/row_order.hpp"
#include "model/model_file.hpp"
#include "train/metrics.hpp"

namespace sparsetrain {
namespace {

void validate_for(const Network& network, const PredictOptions& options) {
  if (options.top_k < 0) refuse("--top-k must be 1 or more, not {}.", options.top_k);
  if (options.top_k > 0 && network.outputs() == 1) {
    refuse("--top-k ranks a row's outputs, and this model has only one. Leave it out.");
  }
  if (!options.exclude_seen) return;
  if (options.top_k == 0) refuse("--exclude-seen changes only rankings. Give --top-k too.");
  require_items_in_and_out(network);
}

// Probabilities near 0 or 1 can round to the same number where their logits differ. Rows with such
// a tie are ranked again by logit, as metrics rank them, which leaves the list of scores as it is.
void predict_best(Mirrored& engine, const Examples& examples, Purpose purpose, bool exclude_seen,
                  Index first_row, Predictions& predictions) {
  const Index k = predictions.outputs;
  const Index ranked = std::min(k + 1, engine.network().outputs());
  const Index count = examples.features->rows;
  Array<std::uint8_t> tied(count);
  const auto rank = [&](std::span<const std::int32_t> rows, Purpose by) {
    const auto visit = [&](const ScoredRows& scored) {
      for (Index i = 0; i < scored.count; ++i) {
        const Index row = rows[scored.first + i];
        const std::span<const Entry> best = scored.best.subspan(i * ranked, ranked);
        tied[row] = std::ranges::adjacent_find(best, {}, &Entry::value) != best.end() ? 1 : 0;
        for (Index place = 0; place < k; ++place) {
          const Entry entry = place < ranked ? best[place] : Entry{kNoOutput, NAN};
          predictions.items[(first_row + row) * k + place] = entry.index;
          if (by == purpose) predictions.values[(first_row + row) * k + place] = entry.value;
        }
      }
    };
    engine.predict(
        examples, rows,
        {.top_k = ranked, .excluded = exclude_seen ? examples.features : nullptr, .visit = visit},
        by);
  };

  Array<std::int32_t> rows = all_rows(count);
  rank(rows, purpose);
  if (purpose == Purpose::kLogits || engine.network().task == Task::kRegression) return;
  engine.sum_over_processes<std::uint8_t>(tied);
  const auto settled =
      std::ranges::remove_if(rows, [&](std::int32_t row) { return tied[row] == 0; });
  rows.truncate(count - std::ssize(settled));
  for (const Index row : rows) std::fill_n(&predictions.items[(first_row + row) * k], k, 0);
  if (!rows.empty()) rank(rows, Purpose::kLogits);
}

}  // namespace

struct Model::State {
  State(Hardware chosen, const ModelFile& file)
      : hardware(std::move(chosen)),
        running(hardware.start_engine({file.network(), hardware.placement(false)}, file)),
        engine(*running) {}

  Evaluation evaluate(const Dataset& data, const EvaluateOptions& options);
  Predictions predict(const Dataset& data, const PredictOptions& options);

  Hardware hardware;
  std::unique_ptr<Mirrored> running;
  Mirrored& engine;
};

Model Model::open(const std::filesystem::path& path, const HardwareOptions& hardware) {
  std::unique_ptr<State> state;
  together(team_of(hardware), [&] {
    const Hardware chosen(hardware);
    const ModelFile file(path);
    require_model(file.file());
    require_agreement(chosen.team(),
                      [&] { return settings_of_model(path, hardware, chosen.has_gpus()); });
    state = std::make_unique<State>(chosen, file);
  });
  return Model(std::move(state));
}

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::~Model() = default;
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;

Schema Model::schema() const { return state_->engine.network().schema(); }

const std::string& Model::hardware() const { return state_->hardware.description(); }

const std::vector<std::string>& Model::warnings() const { return state_->hardware.warnings(); }

Evaluation Model::evaluate(const Dataset& data, const EvaluateOptions& options) {
  Evaluation scores;
  together(state_->hardware.team(), [&] { scores = state_->evaluate(data, options); });
  return scores;
}

Predictions Model::predict(const Dataset& data, const PredictOptions& options) {
  Predictions predictions;
  together(state_->hardware.team(), [&] { predictions = state_->predict(data, options); });
  return predictions;
}

Evaluation Model::State::evaluate(const Dataset& data, const EvaluateOptions& options) {
  const Network& network = engine.network();
  const Metrics metrics(options.metrics, network);
  if (options.exclude_seen) {
    require_items_in_and_out(network);
    metrics.require_ranking();
  }
  const ModelRows rows(data, network, true);
  require_agreement(hardware.team(), [&] { return settings_of_scoring(rows.rows(), options); });
  return {metrics.evaluate(engine, rows.rows(), options.exclude_seen), rows.ignored()};
}

Predictions Model::State::predict(const Dataset& data, const PredictOptions& options) {
  validate_for(engine.network(), options);
  const ModelRows rows(data, engine.network(), false);
  require_agreement(hardware.team(), [&] { return settings_of_scoring(rows.rows(), options); });
  const bool ranked = options.top_k > 0;
  Predictions predictions{.rows = data.rows(),
                          .outputs = ranked ? options.top_k : engine.network().outputs(),
                          .schema = engine.network().schema(),
                          .logits = options.logits,
                          .ignored = rows.ignored()};
  if (const IdList* ids = data.contents().row_ids.get()) {
    for (Index row = 0; row < ids->size(); ++row) predictions.row_ids.emplace_back((*ids)[row]);
  }
  require_memory((ranked ? 12 : 4) * static_cast<double>(data.rows()) *
                     static_cast<double>(predictions.outputs),
                 data.contents().file + ": predicting all its rows",
                 "Predict fewer rows at a time, or keep a few outputs of each with --top-k.");
  predictions.values.resize(predictions.rows * predictions.outputs);
  const Purpose purpose = options.logits ? Purpose::kLogits : Purpose::kPredict;
  if (ranked) predictions.items.resize(predictions.values.size());
  Index done = 0;
  rows.rows().for_each(Need::kAll, [&](const Rows& some) {
    if (ranked) {
      predict_best(engine, some.examples, purpose, options.exclude_seen, done, predictions);
    } else {
      engine.predict(some.examples, some.order,
                     outputs_into(predictions.values.data() + done * predictions.outputs), purpose);
    }
    done += some.count();
  });
  // Each process has filled its own rows, and left zeros in the others.
  engine.sum_over_processes<float>(predictions.values);
  engine.sum_over_processes<Index>(predictions.items);
  return predictions;
}

}  // namespace sparsetrain
