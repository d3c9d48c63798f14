#include "fit/fit_setup.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "base/errors.hpp"
#include "dataset/replay.hpp"
#include "fit/recommender_defaults.hpp"

namespace sparsetrain {
namespace {

bool have_same_units(const Encoding& a, const Encoding& b) {
  return a.feature_units == b.feature_units && a.target_units == b.target_units;
}

bool is_recommender(const EncodedData& rows) {
  return rows.targets_are_features() &&
         (rows.model().schema.task == Task::kMultilabel || rows.model().stated_only);
}

DataShape shape_of(const ColumnSums& features, const Units& counted_in, const Units& units) {
  DataShape shape{.rows = features.rows};
  double squares = 0;
  Index nonzeros = 0;
  Index rare = 0;
  for (const std::int32_t i : features.seen) {
    squares += std::ldexp(features.columns[i].squares,
                          2 * (counted_in.exponent_of(i) - units.exponent_of(i)));
    nonzeros += features.columns[i].count;
    if (features.columns[i].count < DataShape::kFewestOfACommonFeature)
      rare += features.columns[i].count;
  }
  if (nonzeros == 0) return shape;
  shape.mean_square = squares / static_cast<double>(nonzeros);
  shape.rare_share = static_cast<double>(rare) / static_cast<double>(nonzeros);
  shape.row_length = static_cast<double>(nonzeros) / static_cast<double>(features.rows);
  shape.length_variance = features.squared_lengths / static_cast<double>(features.rows) -
                          shape.row_length * shape.row_length;
  return shape;
}

}  // namespace

FitSetup::FitSetup(const Dataset& data, AllOptions given, const StartingPoint& start,
                   const Inherited& inherited)
    : options_(std::move(given)),
      choices_(inherited.choices),
      network_(start.network),
      data_(split(settle(data, start, inherited), start)),
      task_(rows_to_fit(), options_.fit, network_, options_.trainer.optimizer) {
  // A model that has learnt the held-out items hands that on to all that start from it.
  double& validated = network_.encoding.validated_users;
  validated = start.is_fresh() || validated > 0 ? data_.validated_users() : 0;
}

TrainingData FitSetup::split(EncodedData rows, const StartingPoint& start) const {
  const double validated = network_.encoding.validated_users;
  return {std::move(rows),
          options_.fit,
          {options_.trainer.seed, choices_.contains(kDrawnHistories),
           start.is_fresh() || validated == 0 ? 1 : validated, network_.tied}};
}

const FitRows& FitSetup::rows_to_fit() {
  if (!data_.rows().validation && choices_.erase("--validate-every") > 0)
    options_.fit.validate_every = 0;
  return data_.rows();
}

void FitSetup::apply_choices(const StartingPoint& start) {
  Settings open = choices_;
  for (const std::string& flag : options_.fit.untuned) open.erase(flag);
  open.erase("--split");
  set_open_options(options_, open);
  Network layers = start.network_for(options_.trainer);
  layers.encoding = std::move(network_.encoding);
  layers.recommends = network_.recommends;
  network_ = std::move(layers);
  network_.validate();
}

// What the options say needs no choosing, and is not shown as chosen.
void FitSetup::add_choices(Settings more) {
  for (const Option& option : option_table()) {
    if (option.text(options_) != option.text({}) ||
        std::ranges::count(options_.fit.untuned, option.flag) > 0)
      more.erase(option.flag);
  }
  choices_.merge(more);
}

EncodedData FitSetup::settle(const Dataset& data, const StartingPoint& start,
                             const Inherited& inherited) {
  if (start.is_fresh() && (inherited.chooses_more || options_.trainer.network.tied == true))
    add_choices(choose_layers(options_, network_, data.contents()));
  apply_choices(start);
  Encoding& encoding = network_.encoding;
  // A fit that failed to start may have left units for weights that are still fresh.
  std::erase_if(encoding.feature_units.columns,
                [&](Index feature) { return feature >= start.trained_features; });
  encoding.feature_units.exponents.resize(encoding.feature_units.columns.size());
  if (start.is_fresh()) encoding.feature_units = encoding.target_units = {};
  const Network* earlier = inherited.network;
  if (earlier != nullptr && earlier->features == network_.features &&
      earlier->task == network_.task) {
    encoding.feature_units = earlier->encoding.feature_units;
    encoding.target_units = earlier->encoding.target_units;
  }
  EncodedData rows(data, network_.input(), true, true);
  std::optional<ColumnSums> sums;
  const auto features = [&]() -> const ColumnSums& {
    return sums ? *sums : sums.emplace(*rows.rows(), network_.features, sharers_of(rows.info()));
  };
  const Encoding& counted_in = encoding_of(rows.model().schema);
  network_.recommends = is_recommender(rows) || (!start.is_fresh() && network_.recommends);

  if (earlier == nullptr && options_.trainer.network.scale == Scale::kAuto &&
      !rows.targets_are_features() && !network_.tied) {
    if (start.trained_features < network_.features && !network_.normalize_rows) {
      encoding.feature_units =
          choose_feature_units(features(), encoding.feature_units, start.trained_features);
      with_outliers_ = features_with_outliers(features(), start.trained_features);
    }
    if (start.is_fresh() && network_.task == Task::kRegression && !network_.stated_only)
      encoding.target_units = choose_target_units(*rows.rows(), network_.outputs());
  }
  if (inherited.chooses_more)
    choose(rows, start,
           [&] { return shape_of(features(), counted_in.feature_units, encoding.feature_units); });
  apply_choices(start);
  // The checkpoints of version 1 stand for a random split of rows, or a drawn one of histories.
  if (!is_recommender(rows) && choices_.contains("--split"))
    set_open_options(options_, {{"--split", choices_.at("--split")}});
  set_open_options(options_, {{"--schedule", "constant"}, {"--l2", "0"}, {"--penalize", "all"}});
  check_options(options_);
  require_suited(rows);
  const bool is_same =
      have_same_units(encoding, counted_in) && network_.log_counts == rows.model().log_counts;
  return is_same ? rows : EncodedData(data, network_.input(), true, true);
}

void FitSetup::require_suited(const EncodedData& rows) const {
  const TrainerOptions& options = options_.trainer;
  if (network_.tied && rows.targets_are_features() && network_.input_dropout == 0)
    refuse("--tied learns from the items that --input-dropout hides. Give a share above 0.");
  if (!network_.tied && (options.network.temperature ||
                         options.objective.negatives != ObjectiveOptions().negatives)) {
    refuse("{} has no effect without --tied. Give that, or leave it out.",
           options.network.temperature ? "--temperature" : "--negatives");
  }
  TrainConfig{options.optimizer, options.seed, options.objective}.validate(network_);
}

// A penalty would make a model forget the rows that it is not shown again.
void FitSetup::choose(const EncodedData& rows, const StartingPoint& start,
                      const std::function<DataShape()>& shape) {
  const ObjectiveOptions& objective = options_.trainer.objective;
  const bool ranks_items = is_recommender(rows) || objective.sampled_softmax > 0 ||
                           options_.fit.split == Split::kHistory;
  const auto starts_anew = [&] {
    return start.is_fresh() ||
           (start.may_shrink && shrink_for(network_.encoding.sketch, sketch_of(rows)) > 0);
  };
  if (network_.tied || choices_.contains("--activation")) {
    add_choices(choose_recommender_run(options_, rows.info(), !start.is_fresh()));
  } else if (options_.fit.tune > 0 ||
             (!ranks_items && leaves_optimizer_open(options_) && starts_anew())) {
    choices_.merge(choose_optimizer(options_, network_, shape()));
  } else if (objective.penalize == Penalize::kScaled && !objective.l2) {
    choices_.merge(choose_penalty(options_, network_, shape()));
  }
  choices_.merge(choose_patience(options_, rows.info().rows));

  if (start.is_fresh() && is_recommender(rows) && network_.task == Task::kMultilabel &&
      has_heavy_tail(*rows.rows()))
    add_choices({{"--log-counts", "true"}});
  apply_choices(start);
  const FitOptions& fit = options_.fit;
  if (splits_histories(fit, rows)) {
    add_choices(choose_validation_period(options_, network_, rows.info()));
  } else if (fit.validation_data && !fit.validation_data->contents().labels_are_features &&
             network_.excludes_seen(false, fit.include_seen) &&
             Metrics(fit.metrics, network_).ranks_outputs()) {
    add_choices({{"--exclude-seen", "true"}});
  }
}

void FitSetup::describe(FitPlan& plan) const {
  data_.describe(plan);
  const Units& features = network_.encoding.feature_units;
  std::vector<std::string> scaled;
  if (!features.are_ones())
    scaled.push_back(features.common != 0 ? "the features"
                                          : with_count(std::ssize(features.columns), "feature"));
  if (!network_.encoding.target_units.are_ones())
    scaled.emplace_back(network_.outputs() == 1 ? "the target" : "the targets");
  if (!scaled.empty()) {
    plan.treatment.push_back(
        fmt::format("Training brings {} near unit scale. The model takes and gives your own units.",
                    fmt::join(scaled, " and ")));
  }
  if (!with_outliers_.empty()) {
    plan.warnings.push_back(fmt::format(
        "A few values of {} are thousands of times the usual ones, which the model then hardly "
        "sees: first of all, those of {}. Correct them, or take logarithms.",
        with_count(std::ssize(with_outliers_), "feature"),
        feature_name(network_.encoding, with_outliers_.front())));
  }
  if (plan.split == Split::kGroup)
    plan.treatment.emplace_back("Validation holds out whole groups.");
  if (plan.split == Split::kTime) {
    plan.treatment.push_back(fmt::format(
        "Validation holds out the latest {}.{}", plan.holds_out_history ? "events" : "rows",
        options_.fit.refit ? "" : " With --refit the model learns from them too."));
  }
  std::ranges::copy(plan.treatment, std::back_inserter(plan.notes));
}

bool FitSetup::follows(const FitRecord& record) const {
  return choices_ == record.choices && have_same_units(network_.encoding, record.network.encoding);
}

const ColumnSums& FitSetup::training_sums() {
  return training_sums_ ? *training_sums_
                        : training_sums_.emplace(*task_.rows.training, network_.features,
                                                 task_.rows.sharers());
}

std::vector<bool> FitSetup::trained_features() {
  const ColumnSums& sums = training_sums();
  std::vector<bool> trained(network_.features);
  for (const std::int32_t feature : sums.seen) trained[feature] = true;
  return trained;
}

std::vector<float> FitSetup::penalty_scales() {
  const ColumnSums& sums = training_sums();
  const auto scale_of = [&](Index count) {
    const double share = static_cast<double>(count) / static_cast<double>(sums.rows);
    return static_cast<float>(
        -1 / std::expm1(static_cast<double>(task_.rows.sample.batch_size) * std::log1p(-share)));
  };
  std::vector<float> scales(network_.features, scale_of(1));
  for (const std::int32_t i : sums.seen) {
    if (sums.columns[i].count > 1) scales[i] = scale_of(sums.columns[i].count);
  }
  training_sums_.reset();
  return scales;
}

}  // namespace sparsetrain
