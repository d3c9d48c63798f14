#include "sparsetrain/model.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "api/model_state.hpp"
#include "base/errors.hpp"
#include "distributed/agreement.hpp"
#include "explain/explanation.hpp"
#include "fit/evaluation.hpp"
#include "fit/fit_task.hpp"
#include "fit/prediction.hpp"
#include "model/model_file.hpp"

namespace sparsetrain {

Model Model::open(const std::filesystem::path& path, const HardwareOptions& hardware) {
  std::unique_ptr<State> state;
  run_collectively(process_group_of(hardware), [&] {
    const Hardware chosen(hardware);
    const ModelFile file(path);
    require_model(file.file());
    require_agreement(chosen.group(), [&] {
      Settings all = option_texts({.trainer = {.hardware = hardware}}, Option::Scope::kRanks);
      all.insert({{"--device", chosen.has_gpus() ? "cuda" : "cpu"},
                  {"model", fingerprint_of(file.file())}});
      return all;
    });
    state = std::make_unique<State>(chosen, file.network(), file);
  });
  return Model(std::move(state));
}

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::~Model() = default;
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;

Schema Model::schema() const { return state_->engine->network().schema(); }

const std::string& Model::hardware() const { return state_->hardware.description(); }

const std::vector<std::string>& Model::warnings() const { return state_->hardware.warnings(); }

Evaluation Model::evaluate(const Dataset& data, const EvaluateOptions& options) {
  Evaluation scores;
  run_collectively(state_->hardware.group(), [&] {
    const Network& network = state_->engine->network();
    const Metrics metrics(options.metrics, network, data.contents().grouping());
    bool excludes_seen = network.excludes_seen(options.exclude_seen, options.include_seen);
    if (options.exclude_seen) metrics.require_ranking();
    const EncodedData rows(data, network.input(), true);
    std::vector<std::string> warnings;
    if (excludes_seen && !options.exclude_seen && rows.targets_are_features()) {
      excludes_seen = false;
      warnings.emplace_back(
          "The labels are the data, so these scores show only how well the model repeats what it "
          "is shown. Give --labels the items that the users met later.");
    }
    rows.require_mostly_known();
    require_agreement(state_->hardware.group(), [&] {
      return settings_of_rows(*rows.rows(),
                              {{"--metrics", fmt::format("{}", fmt::join(options.metrics, ","))},
                               {"--exclude-seen", fmt::to_string(excludes_seen)}});
    });
    scores = {evaluate_rows(evaluator_of(*state_->engine), *rows.rows(), metrics, excludes_seen),
              rows.ignored(),
              metrics.ranks_outputs() ? std::optional(labelled_rows(*rows.rows())) : std::nullopt,
              warnings};
  });
  return scores;
}

Explanation Model::explain(const Dataset& data, const ExplainOptions& options) const {
  if (state_->hardware.group() != nullptr)
    refuse("explain runs in one process. Start it without a launcher.");
  const Network& network = state_->engine->network();
  const EncodedData rows(data, network.input(), false);
  rows.require_mostly_known();
  return explain_rows(network, *state_->engine, rows, options);
}

Predictions Model::predict(const Dataset& data, const PredictOptions& options) {
  Predictions predictions;
  ProcessGroup* const group = state_->hardware.group();
  run_collectively(group,
                   [&] { predictions = predict_rows(*state_->engine, group, data, options); });
  return predictions;
}

}  // namespace sparsetrain
