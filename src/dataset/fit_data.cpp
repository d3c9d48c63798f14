#include "dataset/fit_data.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/checksum.hpp"
#include "base/errors.hpp"
#include "base/machine.hpp"
#include "dataset/class_weights.hpp"
#include "dataset/targets.hpp"
#include "metrics/metrics.hpp"

namespace sparsetrain {
namespace {

bool splits_history(const FitOptions& options, const Network& network, const ModelRows& given) {
  const bool multilabel = network.task == Task::kMultilabel;
  if (options.split == Split::kHistory && !multilabel) {
    refuse(
        "--split history holds out some of each row's labels, so it needs a multi-label task. Use "
        "--split random.");
  }
  if (options.split == Split::kHistory && options.validation_data) {
    refuse("--split history and --validation-data both choose what to validate on. Give one.");
  }
  if (options.validation_data || options.validation_split == 0) return false;
  return options.split == Split::kHistory ||
         (options.split == Split::kAuto && multilabel && given.targets_are_features());
}

/// For rows of one file that were split. Empty if nothing is amiss.
std::string split_warning(const Network& network, const Rows& training, const Rows& validation,
                          Split split) {
  if (!network.has_classes() || validation.count() == 0) return "";
  Index runs = 0;  // of one class, which under Split::kTail are seen in the file's order
  std::int32_t last = -1;
  const auto for_each_class = [&](const Rows& side, const auto& visit) {
    side.for_each(Need::kLabels, [&](const Rows& rows) {
      for (const std::int32_t row : rows.order) {
        const std::int32_t found = class_of(*rows.examples.targets, row);
        runs += std::exchange(last, found) != found ? 1 : 0;
        visit(found);
      }
    });
  };
  std::vector<char> is_trained(network.classes.size());
  for_each_class(training, [&](std::int32_t found) { is_trained[found] = 1; });
  std::set<std::int32_t> untrained;
  for_each_class(validation, [&](std::int32_t found) {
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
      shown_name(network.classes[*untrained.begin()]),
      untrained.size() == 1 ? " occurs" : fmt::format(" and {} more occur", untrained.size() - 1),
      split == Split::kTail ? "--split random" : "--validation-split 0");
}

}  // namespace

FitData::FitData(const Dataset& data, const FitOptions& options, const Network& network,
                 std::uint64_t seed)
    : given_(data, network, true), training_(given_.rows()) {
  holds_out_history_ = splits_history(options, network, given_);
  if (holds_out_history_) {
    hold_out_history(data, options, network, seed);
  } else if (options.validation_data) {
    const Dataset& other = *options.validation_data;
    if (!other.contents().labels) {
      refuse_file(
          other.contents().file,
          "this --validation-data holds no labels. Give their file with --validation-labels.");
    }
    validation_ = given_for_validation_.emplace(other, network, true).rows();
  } else {
    hold_out_rows(data, options, seed);
    split_warning_ = split_warning(network, training_, validation_, options.split);
  }
  batch_size_ = std::min(options.batch_size, training_.count());

  if (options.exclude_seen && !holds_out_history_) {
    require_items_in_and_out(network);
    if (options.monitor.find('@') == std::string::npos) {
      Metrics(options.metrics, network).require_ranking();
    }
    excludes_seen_ = true;
  }
  if (options.balance_classes || !options.class_weights.empty()) {
    weigh_classes(class_weights_for(options, network, training_));
  }
  if (training_.stream != nullptr) draw_sample(data);
}

FitRows FitData::for_task() const {
  const Rows& held = training_.stream != nullptr ? sample_.rows() : training_;
  return {{held.examples, held.order, batch_size_},
          training_.stream,
          validation_,
          excludes_seen_,
          holds_out_history_};
}

Rows FitData::keep(RowStream stream) {
  return {.stream = &streams_.emplace_back(std::move(stream))};
}

void FitData::weigh_classes(const std::vector<double>& of_class) {
  if (training_.stream == nullptr) {
    class_weights_ = weigh_by_class(training_, of_class);
    training_.examples.weights = class_weights_;
    return;
  }
  RowStream weighed = training_.stream->through([of_class](Index, Rows rows, const auto& visit) {
    const Array<float> weights = weigh_by_class(rows, of_class);
    rows.examples.weights = weights;
    visit(rows);
  });
  weighed.checksums.weights = Checksum().add(of_class).text();
  training_ = keep(std::move(weighed));
}

void FitData::draw_sample(const Dataset& data) {
  const RowStream& stream = *training_.stream;
  double bytes = 0;
  for (const RowStream::Chunk& chunk : stream.chunks) bytes += static_cast<double>(chunk.bytes);
  const double batch_bytes =
      bytes / static_cast<double>(data.rows()) * static_cast<double>(batch_size_);
  const auto room = static_cast<double>(stream.memory_limit) / 8;
  if (batch_bytes > room) {
    refuse_file(data.contents().file,
                "it is streamed, and a batch of {} rows takes {}. Lower --batch-size, or raise "
                "--memory-limit at least {:.1f}-fold.",
                batch_size_, readable_bytes(batch_bytes), batch_bytes / room + 0.05);
  }
  sample_.fill({stream, stream.scoring_window_bytes() / 2, batch_size_, 0}, 0);
}

void FitData::require_known_validation(const Network& network) const {
  if (given_for_validation_) given_for_validation_->require_mostly_known(network);
}

void FitData::describe(FitPlan& plan) const {
  const auto add_remarks = [&](const ModelRows& rows) {
    std::ranges::copy(rows.dataset().notes(), std::back_inserter(plan.notes));
    std::ranges::copy(rows.dataset().warnings(), std::back_inserter(plan.warnings));
    if (!rows.ignored().message.empty()) plan.warnings.push_back(rows.ignored().message);
  };
  add_remarks(given_);
  if (given_for_validation_) add_remarks(*given_for_validation_);
  plan.training_rows = training_.count();
  plan.validation_rows = validation_.count();
  plan.ignored = given_.ignored();
  if (given_for_validation_) plan.validation_ignored = given_for_validation_->ignored();
  if (!split_warning_.empty()) plan.warnings.push_back(split_warning_);
}

void FitData::take(StreamSplit split) {
  training_ = keep(std::move(split.training));
  validation_ = keep(std::move(split.validation));
}

void FitData::hold_out_rows(const Dataset& data, const FitOptions& options, std::uint64_t seed) {
  const double fraction = options.validation_split.value_or(data.rows() >= 10 ? 0.1 : 0);
  if (fraction == 0) return;
  const bool at_random = options.split != Split::kTail;
  if (training_.stream != nullptr) {
    take(split_stream(*training_.stream, fraction, at_random, seed));
  } else {
    rows_ = split_rows(data.rows(), fraction, at_random, seed);
    validation_ = {training_.examples, rows_.validation};
    training_.order = rows_.training;
  }
  if (training_.count() == 0 || validation_.count() == 0) {
    refuse_file(data.contents().file,
                "--validation-split {} leaves none of its {} rows to {} on. Use another fraction, "
                "or 0 for no validation.",
                fraction, data.rows(), training_.count() == 0 ? "train" : "validate");
  }
}

void FitData::hold_out_history(const Dataset& data, const FitOptions& options,
                               const Network& network, std::uint64_t seed) {
  // HistorySplit tells by their number whether features and labels are the same items.
  const Encoding& encoding = network.encoding;
  const bool could_mislead =
      encoding.hashing != Hashing::kNone
          ? encoding.output_ids != nullptr
          : encoding.feature_ids != encoding.output_ids && network.features == network.outputs();
  if (could_mislead) {
    refuse(
        "--split history cannot tell which of the features are the held-out items, since they "
        "are hashed or have other ids. Use --split random.");
  }
  const double fraction = options.validation_split.value_or(0.2);
  if (training_.stream != nullptr) {
    take(split_streamed_histories(*training_.stream, fraction, seed, network.normalize_rows));
  } else {
    history_.emplace(training_.examples, fraction, seed, network.normalize_rows);
    training_ = history_->training();
    validation_ = history_->validation();
  }
  if (validation_.count() == 0) {
    refuse_file(data.contents().required_labels().file,
                "its rows have too few labels for --split history to hold out {} of them. Use "
                "--split random, or another --validation-split.",
                fraction);
  }
}

std::vector<float> starting_output_bias(const Network& network, const FitRows& rows) {
  if (network.has_classes()) return {};
  const Rows training = rows.all_training();
  std::vector<double> sums(network.outputs());
  double all_weight = 0;
  training.for_each(Need::kLabels, [&](const Rows& some) {
    const Examples& examples = some.examples;
    const SparseMatrix& targets = *examples.targets;
    for (const std::int32_t row : some.order) {
      const double weight = examples.weights.empty() ? 1 : examples.weights[row];
      all_weight += weight;
      for (Index k = targets.offsets[row]; k < targets.offsets[row + 1]; ++k) {
        sums[targets.indices[k]] += weight * targets.values[k];
      }
    }
  });
  if (all_weight == 0) return {};

  // Half an average row of each outcome keeps the bias of a label that no row has finite. Where
  // most labels are such, less is added, or they would outweigh the rest.
  const auto outputs = static_cast<double>(sums.size());
  const double given = std::accumulate(sums.begin(), sums.end(), 0.0);
  double half = all_weight / static_cast<double>(training.count()) / 2;
  if (given > 0) half = std::min(half, given / outputs / 10);
  const double all_labels = given + half * outputs;
  std::vector<float> bias(sums.size());
  std::ranges::transform(sums, bias.begin(), [&](double sum) {
    if (network.task == Task::kRegression) return static_cast<float>(sum / all_weight);
    const double against = network.loss == Loss::kSigmoid ? all_weight - sum + half : all_labels;
    return static_cast<float>(std::log((sum + half) / against));
  });
  return bias;
}

}  // namespace sparsetrain
