#include "dataset/training_data.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/errors.hpp"
#include "dataset/class_weights.hpp"
#include "dataset/history_splits.hpp"
#include "dataset/splits.hpp"
#include "sparsetrain/names.hpp"

namespace sparsetrain {
namespace {

constexpr double kHeldOutItems = 0.2;

bool has_items_to_hold_out(const EncodedData& given) {
  return given.model().schema.task == Task::kMultilabel || given.model().stated_only;
}

double share_of(Index users, Index all) {
  return std::min(static_cast<double>(users) / static_cast<double>(all), 1.0);
}

/// An item with few ratings is drawn towards the mean of all.
std::vector<float> stated_means(const std::vector<double>& sums,
                                const std::vector<double>& counts) {
  constexpr double kPriorCount = 5;
  const double count = std::accumulate(counts.begin(), counts.end(), 0.0);
  const double mean = count == 0 ? 0 : std::accumulate(sums.begin(), sums.end(), 0.0) / count;
  std::vector<float> means(sums.size());
  std::ranges::transform(sums, counts, means.begin(), [&](double sum, double own) {
    return static_cast<float>((sum + kPriorCount * mean) / (own + kPriorCount));
  });
  return means;
}

/// For rows of one file that were split. Empty if nothing is amiss.
std::string split_warning(const std::vector<std::string>& classes, const FitRows& rows,
                          Split split) {
  if (classes.empty()) return "";
  Index runs = 0;  // of one class, which under Split::kTail are seen in the file's order
  std::int32_t last = -1;
  const auto for_each_class = [&](const RowSource& side, const auto& visit) {
    side.for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
      for (const std::int32_t row : *chunk.order) {
        const std::int32_t found = class_of(*chunk.targets, row);
        runs += std::exchange(last, found) != found ? 1 : 0;
        visit(found);
      }
    });
  };
  std::vector<char> is_trained(classes.size());
  for_each_class(*rows.training, [&](std::int32_t found) { is_trained[found] = 1; });
  std::set<std::int32_t> untrained;
  for_each_class(*rows.validation, [&](std::int32_t found) {
    if (is_trained[found] == 0) untrained.insert(found);
  });
  if (split == Split::kTail && runs > 1 &&
      runs == std::ranges::count(is_trained, 1) + std::ssize(untrained)) {
    return "The rows are sorted by class, so --split tail validates on the last classes alone, "
           "and takes them from training. Use --split random.";
  }
  if (untrained.empty()) return "";
  return fmt::format(
      "Class {}{} only among the rows held out for validation, and cannot be learned. Use {}, or "
      "more rows.",
      shown_name(classes[*untrained.begin()]),
      untrained.size() == 1 ? " occurs" : fmt::format(" and {} more occur", untrained.size() - 1),
      split == Split::kTail || split == Split::kRandom ? "--split stratified"
                                                       : "--validation-split 0");
}

}  // namespace

bool validates(const FitOptions& options, Index rows) {
  return options.validation_data ||
         options.validation_split.value_or(rows >= kFewestRowsToSplit ? 1 : 0) > 0;
}

bool splits_histories(const FitOptions& options, const EncodedData& given) {
  if (options.split == Split::kHistory && !has_items_to_hold_out(given)) {
    refuse(
        "--split history holds out some of each row's labels, so it needs a multi-label task. Use "
        "--split random.");
  }
  if (options.split == Split::kHistory && options.validation_data) {
    refuse("--split history and --validation-data both choose what to validate on. Give one.");
  }
  if (options.validation_data || options.validation_split == 0) return false;
  const bool is_own_labels = has_items_to_hold_out(given) && given.targets_are_features();
  return options.split == Split::kHistory ||
         (is_own_labels && (options.split == Split::kAuto || options.split == Split::kTime));
}

// What is held out is not learnt, so no more is taken than a steady score needs.
Index users_to_validate(const FitOptions& options, Index users) {
  const Index wanted = options.validation_users.value_or(std::clamp<Index>(users / 20, 200, 2000));
  return wanted == 0 ? users : std::min(wanted, users);
}

TrainingData::TrainingData(EncodedData given, const FitOptions& options, const SplitTerms& terms)
    : given_(std::move(given)), rows_{given_.rows()} {
  const InputSpec& model = given_.model();
  rows_.holds_out_history = splits_histories(options, given_);
  if (rows_.holds_out_history) {
    hold_out_history(options, terms);
  } else if (options.validation_data) {
    const Dataset& other = *options.validation_data;
    if (!other.contents().labels) {
      refuse_file(
          other.contents().file,
          "this --validation-data holds no labels. Give their file with --validation-labels.");
    }
    rows_.validation = given_for_validation_.emplace(other, model, true).rows();
  } else {
    hold_out_rows(options, terms.seed);
  }
  if (terms.hides_own_labels && rows_.validation && !rows_.holds_out_history)
    hide_own_labels(options);
  if (options.balance_classes || !options.class_weights.empty()) {
    const std::vector<double> weights =
        class_weights(*rows_.training, options, model.schema.classes);
    rows_.training = weigh_classes(*rows_.training, weights);
    if (rows_.validation && options.weigh_validation)
      rows_.validation = weigh_classes(*rows_.validation, weights);
  }
  rows_.data = &given_.info();
  rows_.are_own_labels = given_.targets_are_features();
  rows_.grouping = (given_for_validation_ ? *given_for_validation_ : given_).info().grouping();
  const Index batch_size = std::min(options.batch_size, rows_.training->rows());
  const Rows sample =
      rows_.training->plan(WindowPlan::Use::kSample, batch_size, {})->read(0, sample_);
  rows_.sample = {sample.examples, sample.order, batch_size};
}

void TrainingData::require_known_validation() const {
  if (given_for_validation_) given_for_validation_->require_mostly_known();
}

void TrainingData::describe(FitPlan& plan) const {
  const auto add_remarks = [&](const EncodedData& data) {
    std::ranges::copy(data.info().notes, std::back_inserter(plan.notes));
    std::ranges::copy(data.info().warnings, std::back_inserter(plan.warnings));
    if (!data.ignored().message.empty()) plan.warnings.push_back(data.ignored().message);
    return data.ignored();
  };
  plan.ignored = add_remarks(given_);
  if (given_for_validation_) plan.validation_ignored = add_remarks(*given_for_validation_);
  plan.split = split_;
  plan.training_rows = rows_.training->rows();
  plan.validation_rows = rows_.validation ? rows_.validation->rows() : 0;
  if (!split_warning_.empty()) plan.warnings.push_back(split_warning_);
}

void TrainingData::hold_out_rows(const FitOptions& options, std::uint64_t seed) {
  const DatasetInfo& data = given_.info();
  if (!validates(options, data.rows)) return;
  const double fraction = options.validation_split.value_or(0.1);
  using enum Split;
  for (const Split split : options.split == kAuto ? std::vector{kTime, kGroup, kStratified, kRandom}
                                                  : std::vector{options.split}) {
    split_ = split;
    rows_.training = split_as(split, fraction, seed);
    if (rows_.training) break;
  }
  if (!rows_.training) {
    refuse_file(data.file, "--split {} needs {}. Give that, or use --split random.",
                name_of(split_, kSplitNames),
                split_ == kTime ? "a table's --time column, with two times or more"
                : split_ == kGroup
                    ? "a table's --group column or LIBSVM's qid, with two groups or more"
                    : "classes that have several rows each");
  }
  rows_.validation = rows_.training->held_out();
  if (rows_.training->rows() == 0 || rows_.validation->rows() == 0) {
    refuse_file(data.file,
                "--validation-split {} leaves none of its {} rows to {} on. Use another fraction, "
                "or 0 for no validation.",
                fraction, data.rows, rows_.training->rows() == 0 ? "train" : "validate");
  }
  split_warning_ = split_warning(given_.model().schema.classes, rows_, split_);
}

Source TrainingData::split_as(Split split, double fraction, std::uint64_t seed) const {
  const RowSource& all = *given_.rows();
  const DatasetInfo& data = given_.info();
  const Index classes = std::ssize(given_.model().schema.classes);
  if (split == Split::kTime)
    return data.times() != nullptr ? split_times(all, data.keys, fraction) : nullptr;
  if (split == Split::kGroup)
    return data.groups() != nullptr ? split_groups(all, fraction, seed) : nullptr;
  if (split == Split::kStratified)
    return classes > 0 ? split_classes(all, classes, fraction, seed) : nullptr;
  return split_rows(all, fraction, split != Split::kTail, seed);
}

void TrainingData::hold_out_history(const FitOptions& options, const SplitTerms& terms) {
  // The split tells by their number whether features and labels are the same items.
  const InputSpec& model = given_.model();
  const Encoding& encoding = encoding_of(model.schema);
  const bool could_mislead = encoding.hashing != Hashing::kNone
                                 ? encoding.output_ids != nullptr
                                 : encoding.feature_ids != encoding.output_ids &&
                                       model.schema.features == model.schema.label_columns;
  if (could_mislead) {
    refuse(
        "--split history cannot tell which of the features are the held-out items, since they "
        "are hashed or have other ids. Use --split random.");
  }
  const DatasetInfo& data = given_.info();
  const bool by_time = options.split == Split::kTime;
  split_ = by_time ? Split::kTime : Split::kHistory;
  HistorySplit split{options.validation_split.value_or(by_time ? 0.1 : kHeldOutItems),
                     share_of(users_to_validate(options, data.rows), data.rows)};
  if (by_time) {
    rows_.training = data.events ? split_events(given_, split, options.include_seen) : nullptr;
    if (!rows_.training) {
      refuse_file(data.file,
                  "--split time needs a log with a --time column, and two times or more. Give "
                  "that, or use --split history.");
    }
  } else {
    if (terms.draws_histories) split.seed = terms.seed;
    split.users = std::min(split.users, terms.most_users);
    validated_users_ = split.seed ? 0 : split.users;
    rows_.training = split_histories(*given_.rows(), given_, split);
  }
  rows_.validation = rows_.training->held_out();
  if (rows_.validation->rows() > 0) return;
  if (by_time) {
    refuse_file(data.file,
                "none of its users has new items in the latest {} of its lines and others before. "
                "Raise --validation-split, or use --split history.",
                split.fraction);
  }
  if (options.split == Split::kHistory || options.validation_split) {
    refuse_file(data.required_labels().file,
                "its rows have too few labels for --split history to hold out {} of them. Use "
                "--split random, or another --validation-split.",
                split.fraction);
  }
  rows_ = {given_.rows()};
  validated_users_ = 0;
  split_warning_ = "The histories are too few or too short to validate on, so nothing is held out.";
}

// Or else validation would ask only for what it has just shown.
void TrainingData::hide_own_labels(const FitOptions& options) {
  const EncodedData& data = given_for_validation_ ? *given_for_validation_ : given_;
  if (!data.targets_are_features()) return;
  const Index users = rows_.validation->rows();
  const HistorySplit split{
      kHeldOutItems,
      share_of(users_to_validate(options, std::max(users, given_.info().rows)), users)};
  rows_.validation = split_histories(*rows_.validation, data, split)->held_out();
  rows_.holds_out_history = true;
  if (rows_.validation->rows() == 0)
    refuse_file(data.info().file, "the histories to validate on are too short. Give more of them.");
}

std::vector<float> constant_outputs(const InputSpec& model, const RowSource& training) {
  const Schema& schema = model.schema;
  std::vector<double> sums(schema.task == Task::kBinary
                               ? 1
                               : std::max(schema.label_columns, std::ssize(schema.classes)));
  std::vector<double> stated(model.stated_only ? sums.size() : 0);
  double all_weight = 0;
  training.for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
    const Rows some = chunk.rows();
    const Examples& examples = some.examples;
    const SparseMatrix& targets = *examples.targets;
    for (const std::int32_t row : some.order) {
      const double weight = examples.weights.empty() ? 1 : examples.weights[row];
      all_weight += weight;
      for (Index k = targets.offsets[row]; k < targets.offsets[row + 1]; ++k) {
        sums[targets.indices[k]] += weight * targets.values[k];
        if (model.stated_only) stated[targets.indices[k]] += weight;
      }
    }
  });
  if (all_weight == 0) return std::vector<float>(sums.size());

  if (model.stated_only) return stated_means(sums, stated);

  // Half an average row of each outcome keeps the bias of a label that no row has finite. Where
  // most labels are such, less is added, or they would outweigh the rest.
  const auto outputs = static_cast<double>(sums.size());
  const double given = std::accumulate(sums.begin(), sums.end(), 0.0);
  double half = all_weight / static_cast<double>(training.rows()) / 2;
  if (given > 0) half = std::min(half, given / outputs / 10);
  const double all_labels = given + half * outputs;
  std::vector<float> bias(sums.size());
  std::ranges::transform(sums, bias.begin(), [&](double sum) {
    if (model.schema.task == Task::kRegression) return static_cast<float>(sum / all_weight);
    const double against = model.loss == Loss::kSigmoid ? all_weight - sum + half : all_labels;
    return static_cast<float>(std::log((sum + half) / against));
  });
  return bias;
}

}  // namespace sparsetrain
