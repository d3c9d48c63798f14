#include "fit/evaluation.hpp"

#include <algorithm>
#include <cmath>

#include "metrics/auc.hpp"
#include "metrics/output_errors.hpp"
#include "metrics/row_tally.hpp"

namespace sparsetrain {
namespace {

using Kind = Metrics::Kind;

/// Works out the metrics that a LossStats lacks.
class RowMetrics {
 public:
  RowMetrics(const Evaluator& evaluator, std::vector<Metrics::Metric> metrics, bool excludes_seen)
      : evaluator_(evaluator),
        network_(evaluator.network),
        metrics_(std::move(metrics)),
        excludes_seen_(excludes_seen) {
    for (const Metrics::Metric& metric : metrics_) {
      if (metric.kind == Kind::kAuc || metric.kind == Kind::kPrAuc) {
        auc_ = std::make_unique<Auc>(network_.outputs(), network_.has_classes(), is_softmax());
        query_.sums = true;
      } else if (metric.kind == Kind::kRmse || metric.kind == Kind::kMae ||
                 metric.kind == Kind::kR2) {
        errors_ = std::make_unique<OutputErrors>(network_.outputs(), network_.encoding.target_units,
                                                 network_.stated_only);
        query_.outputs = true;
      } else {
        const RowTally& tally = tallies_.emplace_back(metric, network_);
        query_.sums = query_.sums || tally.needs_sums();
        query_.outputs = query_.outputs || tally.needs_logits();
        query_.top_k = std::max(query_.top_k, std::min(tally.ranked(), network_.outputs()));
      }
    }
    query_.visit = [this](const ScoredRows& scored) { look(scored); };
  }

  /// Adds the metrics to `scores`.
  LossStats run(const RowSource& all, std::map<std::string, double>& scores) {
    // One logit for each row is little to keep, and saves the AUC's second pass.
    if (auc_ && network_.outputs() == 1 && !is_softmax() &&
        bytes_of<float>(all.rows()) <= all.spare_bytes()) {
      only_logits_ = Array<float>(all.rows());
    }
    if (wants(Kind::kGauc) || wants(Kind::kGroupNdcg)) {
      all.for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
        for (const std::int32_t row : *chunk.order) groups_.push_back((*chunk.groups)[row]);
      });
    }
    LossStats stats;
    all.for_each_window([&](const Rows& rows) { stats += score(rows); });
    if (auc_) look_again(all);
    if (errors_) all_reduce(errors_->errors());
    for (RowTally& tally : tallies_) {
      if (!tally.listed().empty()) all_reduce(tally.listed());
      double& value = scores[tally.name()];
      value = std::move(tally).value();
    }
    for (const auto& [name, kind, k] : metrics_) {
      if (kind == Kind::kAuc) scores[name] = auc_->mean();
      if (kind == Kind::kPrAuc) scores[name] = auc_->mean_average_precision();
      if (kind == Kind::kRmse) scores[name] = errors_->rmse();
      if (kind == Kind::kMae) scores[name] = errors_->mae();
      if (kind == Kind::kR2) scores[name] = errors_->r2();
    }
    return stats;
  }

 private:
  bool is_softmax() const { return Objective{network_.loss}.is_softmax(); }
  bool wants(Kind kind) const {
    return std::ranges::count(metrics_, kind, &Metrics::Metric::kind) > 0;
  }

  template <class T>
  void all_reduce(std::span<T> values) const {
    sparsetrain::all_reduce(evaluator_.group, values);
  }

  RowLabels labels_at(Index place) const {
    const SparseMatrix& targets = *rows_.examples.targets;
    const std::int32_t row = rows_.order[place];
    return {.columns = targets.columns_of(row),
            .values = targets.values_of(row),
            .missed =
                rows_.missed != nullptr ? rows_.missed->values_of(row) : std::span<const float>()};
  }

  std::span<const float> outputs_of(const ScoredRows& scored, Index i) const {
    return scored.outputs.subspan(i * network_.outputs(), network_.outputs());
  }

  LossStats score(const Rows& rows) {
    rows_ = rows;
    parts_ = Array<double>(2 * rows.count() * std::ssize(tallies_));
    if (auc_) auc_->turn_to(*rows.examples.targets, rows.order);
    query_.excluded = excludes_seen_ ? rows.seen_items() : nullptr;
    const LossStats stats = evaluator_.evaluate(rows, query_);
    all_reduce<double>(parts_);
    if (auc_) {
      all_reduce(auc_->positive_scores());
      auc_->collect_positives();
    }
    const double* part = parts_.data();
    for (Index place = 0; place < rows.count(); ++place) {
      if (errors_) errors_->add_targets(labels_at(place));
      for (RowTally& tally : tallies_) {
        tally.add({part[0], part[1]}, groups_.empty() ? 0 : groups_[rows_before_ + place]);
        part += 2;
      }
    }
    rows_before_ += rows.count();
    return stats;
  }

  void look(const ScoredRows& scored) {
    std::span<const float> target_logits = scored.target_logits;
    for (Index i = 0; i < scored.count; ++i) {
      const Index place = scored.first + i;
      ScoredRow row{.labels = labels_at(place),
                    .ranking = scored.best.subspan(i * query_.top_k, query_.top_k)};
      if (network_.has_classes())
        row.label_class = class_of(*rows_.examples.targets, rows_.order[place]);
      if (query_.outputs) row.logits = outputs_of(scored, i);
      if (query_.sums) {
        row.sums = scored.sums[i];
        row.labels.logits = target_logits.first(row.labels.columns.size());
        target_logits = target_logits.subspan(row.labels.columns.size());
      }
      if (auc_) auc_->keep_positives(place, row.sums, row.labels);
      if (errors_) errors_->add_errors(row.logits, row.labels);
      if (!only_logits_.empty()) only_logits_[rows_before_ + place] = row.sums.largest;

      // Rows whose negatives were down-sampled are scored as they are.
      const float logit = row.sums.largest + evaluator_.logit_offset;
      if (evaluator_.logit_offset != 0) {
        row.sums = {logit, logit > 0 ? 1 : 0, total_term(false, logit, 0)};
        row.labels.logits = {&logit, row.labels.columns.size()};
      }
      double* part = parts_.data() + 2 * place * std::ssize(tallies_);
      for (RowTally& tally : tallies_) part = std::ranges::copy(tally.part_of(row), part).out;
    }
  }

  void look_again(const RowSource& all) {
    const SparseMatrix& positives = auc_->sort_positives();
    const bool counts_rivals = wants(Kind::kPrAuc);
    if (!only_logits_.empty()) {
      all_reduce<float>(only_logits_);
      for (const float& logit : only_logits_) {
        auc_->half_wins()[0] += half_wins_of(positives.values.data(), positives.nonzeros(), logit);
        if (counts_rivals) auc_->count_rivals({}, {&logit, 1});
      }
      return;
    }
    Query query{.outputs = counts_rivals,
                .sums = counts_rivals,
                .rivals = &positives,
                .add_half_wins = [this](auto counts) { auc_->add_half_wins(counts); }};
    if (counts_rivals) {
      query.visit = [this](const ScoredRows& scored) {
        for (Index i = 0; i < scored.count; ++i)
          auc_->count_rivals(scored.sums[i], outputs_of(scored, i));
      };
    }
    all.for_each_window([&](const Rows& rows) { evaluator_.evaluate(rows, query); });
    all_reduce(auc_->half_wins());
    if (counts_rivals) all_reduce(auc_->rival_counts());
  }

  const Evaluator& evaluator_;
  const Network& network_;
  std::vector<Metrics::Metric> metrics_;
  bool excludes_seen_;
  Query query_;

  std::vector<RowTally> tallies_;
  std::unique_ptr<OutputErrors> errors_;
  std::unique_ptr<Auc> auc_;
  Array<float> only_logits_;  ///< [rows] of a network with one output
  std::vector<std::uint64_t> groups_;

  // Of the rows that are being scored.
  Index rows_before_ = 0;
  Rows rows_;
  Array<double> parts_;  ///< [rows, tallies, 2]
};

}  // namespace

Evaluator evaluator_of(DataParallelEngine& engine, Interrupt interrupt) {
  const auto evaluate = [&engine, interrupt = std::move(interrupt)](
                            const Rows& rows, const std::optional<Query>& query) {
    return engine.evaluate(rows.examples, rows.order, query, interrupt);
  };
  return {engine.network(), evaluate, engine.group(),
          engine.replica(0).memory().view().objective.logit_offset};
}

Index labelled_rows(const RowSource& rows) {
  Index count = 0;
  rows.for_each_chunk(Need::kLabels, [&](const Chunk& chunk) {
    const SparseMatrix* missed = chunk.dropped_labels.matrix.get();
    count += std::ranges::count_if(*chunk.order, [&](std::int32_t row) {
      return chunk.targets->row(row).size() > 0 ||
             (missed != nullptr && missed->row(row).size() > 0);
    });
  });
  return count;
}

Scores evaluate_rows(const Evaluator& evaluator, const RowSource& rows, const Metrics& metrics,
                     bool excludes_seen) {
  if (metrics.beyond_stats().empty()) {
    LossStats stats;
    rows.for_each_window(
        [&](const Rows& some) { stats += evaluator.evaluate(some, std::nullopt); });
    return metrics.of(stats);
  }
  std::map<std::string, double> found;
  Scores scores =
      metrics.of(RowMetrics(evaluator, metrics.beyond_stats(), excludes_seen).run(rows, found));
  scores.metrics.merge(found);
  return scores;
}

}  // namespace sparsetrain
